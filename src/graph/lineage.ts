/** Which ONNX nodes a dispatch computes. Equal layers and models share their plans, so the names go with each run of one. */
import type {OnnxNode, Plan, PlanStep} from '../runtime/plan';
import type {Value} from './value';

/** What the ops that are being added belong to. */
export interface Origin {
  /** A fault that is found later has this before its message. */
  readonly label: string;
  /** Several where the loader has merged some. */
  readonly nodes: readonly OnnxNode[];
}

interface Source {
  readonly nodes: readonly OnnxNode[];
  readonly inputs: readonly number[];
  readonly isProgram: boolean;
}

/** The pending values of a snapshot, by slot. The compiler keeps those slots, and gives later ones to what it adds. */
export class Lineage {
  private constructor(private readonly sources: readonly Source[], private readonly firstAdded: number) {}

  /** Of the latest snapshot's values. Null if no node made any. */
  static of(values: readonly Value[]): Lineage|null {
    if (values.every(({nodes, operation}) => nodes === null || operation === null)) return null;
    return new Lineage(values.filter(({operation}) => operation !== null).map(({nodes, inputs, operation}) => ({
      nodes: nodes ?? [], inputs: inputs.map(({slot}) => slot), isProgram: operation?.kind === 'meaning' || operation?.kind === 'program',
    })), values.length);
  }

  /** For each step of a plan of that snapshot, in the order in which they ran in the model. */
  nodesIn({steps}: Plan): OnnxNode[][] {
    const own = this.slotsOf(steps);
    const planned = new Set(own.flat());
    return own.map(slots => {
      // What a rewrite has dropped is computed by the step that took it in.
      const computed = this.nodesBehind(slots, (_, input) => !planned.has(input));
      return computed.length > 0 ? computed : this.nodesBehind(slots, slot => this.sources[slot].nodes.length === 0);
    });
  }

  /** A step whose result the compiler has added, such as partial sums, works for the programs that read it. */
  private slotsOf(steps: readonly PlanStep[]): number[][] {
    const own: number[][] = [];
    const servedBy = new Map<number, number[]>();
    for (let i = steps.length - 1; i >= 0; i--) {
      const {computed, slots, readCount, sharedBuffers} = steps[i];
      const made = [...computed, ...slots.slice(readCount), ...sharedBuffers.map(([slot]) => slot)];
      own[i] = [...new Set(made.flatMap(slot => slot < this.sources.length ? slot : servedBy.get(slot) ?? []))];
      const programs = own[i].filter(slot => this.sources[slot].isProgram);
      for (const slot of [...slots.slice(0, readCount), ...sharedBuffers.map(([, from]) => from)]) {
        if (slot >= this.firstAdded) servedBy.set(slot, [...servedBy.get(slot) ?? [], ...programs.length > 0 ? programs : own[i]]);
      }
    }
    return own;
  }

  private nodesBehind(slots: readonly number[], follows: (slot: number, input: number) => boolean): OnnxNode[] {
    const {sources} = this;
    const reached = new Set(slots);
    for (const slot of reached) {
      for (const input of sources[slot].inputs) if (input < sources.length && follows(slot, input)) reached.add(input);
    }
    return [...new Set([...reached].sort((a, b) => a - b).flatMap(slot => sources[slot].nodes))];
  }
}
