/** The words from which an ONNX node with a seed draws: another for each run, and the same ones whether runs are eager or replayed. */

/** The draws of one trace. A replay takes them all, even those that its plan has no use for, as an eager call would. */
interface Reserved {
  count: number;
  /** The position in the series of the current replay's first draw, and the draws that this replay has asked for. */
  first: number;
  readonly asked: Set<number>;
}

export class SeedSeries {
  private position = 0;
  private readonly reserved = new WeakMap<object, Reserved>();

  /** `start` is the word of the node's seed. */
  constructor(readonly start: number) {}

  next(): number {
    return this.wordAt(this.position++);
  }

  /** In place of `next` during a trace. Returns what gives that draw's word in each replay, which may ask for its words in any order. */
  reserve(trace: object): () => number {
    const draws = this.reserved.get(trace) ?? {count: 0, first: 0, asked: new Set<number>()};
    this.reserved.set(trace, draws);
    const offset = draws.count++;
    return () => {
      const startsReplay = draws.asked.size === 0 || draws.asked.has(offset);
      if (startsReplay) {
        draws.asked.clear();
        draws.first = this.position;
        this.position += draws.count;
      }
      draws.asked.add(offset);
      return this.wordAt(draws.first + offset);
    };
  }

  private wordAt(position: number): number {
    return this.start ^ Math.imul(position, 0x9e3779b1);
  }
}
