/** Keeps GPU work in order while the pipelines of some of it are still compiling. */
import type {Pipeline} from './pipeline_cache';

export interface Work {
  readonly pipelines?: readonly Pipeline[];
  run(): void;
}

/** A loop that never yields never sees an asynchronous compile end, so past this the queue stops waiting. */
const MAX_WAITING = 256;

export class WorkQueue {
  private readonly waiting: Work[] = [];

  /** `onDrained` is called after work has run, with whether any is left. */
  constructor(private readonly onDrained: (isEmpty: boolean) => void) {}

  get isEmpty(): boolean {
    return this.waiting.length === 0;
  }

  push(work: Work): void {
    this.waiting.push(work);
  }

  /** Runs everything, compiling on this thread what is missing. */
  drainNow(): void {
    for (let work = this.waiting.shift(); work !== undefined; work = this.waiting.shift()) work.run();
    this.onDrained(true);
  }

  /** Runs what is compiled, starts every missing compile at once, and runs the rest as they end. */
  drainWhenCompiled(): void {
    const {waiting} = this;
    if (waiting.length > MAX_WAITING) return this.drainNow();
    while (waiting.length > 0 && (waiting[0].pipelines?.every(pipeline => pipeline.isCompiled) ?? true)) waiting.shift()?.run();
    this.onDrained(this.isEmpty);
    if (this.isEmpty) return;
    const [first] = waiting.map(work => work.pipelines?.map(pipeline => pipeline.compile()) ?? []);
    const [head] = waiting;
    void Promise.all(first).then(() => {
      if (waiting[0] === head) this.drainWhenCompiled();
    });
  }
}
