/** What the planner hands the runtime: dispatches over numbered slots, with no buffer or scalar bound yet. */
import type {Rounds} from '../programs/program';
import type {Tunable} from '../tuning/choices';
import type {ScalarPatch} from '../wgsl/uniform_block';

/** An assertion that is fused into a step. */
export interface StepAssertion {
  /** The leaf that has its message. */
  readonly slot: number;
  /** Those of the step's results that depend on it. */
  readonly writes: readonly number[];
}

/** A node of an ONNX model. One that has no name goes by that of its first output. */
export interface OnnxNode {
  readonly name: string;
  readonly opType: string;
}

export interface PlanStep {
  /** The kernels whose work it does, and their names joined by '+'. */
  readonly kernels: readonly string[];
  readonly label: string;
  /** The slots whose values it computes, whether it stores them or not. */
  readonly computed: readonly number[];
  readonly code: string;
  /** The grid of one slice. */
  readonly workgroups: readonly [number, number, number];
  /** More than one where it would run too long. Each is submitted alone, and their uniform blocks follow each other. */
  readonly slices: number;
  readonly rounds?: Rounds;
  /** Of all its slices: the threads, and an estimate of the multiply-adds. */
  readonly threads: number;
  readonly work: number;
  /** In binding order: `readCount` that it reads, then those that it writes. */
  readonly slots: readonly number[];
  readonly readCount: number;
  /** An earlier step has filled its output, which it only updates. */
  readonly isAtomic: boolean;
  /** The results that get no new buffer, each with the slot whose buffer it takes over. */
  readonly sharedBuffers: readonly (readonly [slot: number, from: number])[];
  /** For each slot that it writes, the indices in `slots` of those it is computed from. Null where there is one, which needs them all. */
  readonly sources: readonly (readonly number[])[]|null;
  /** In the order of their records. A step that has any also binds the fault buffer. */
  readonly assertions: readonly StepAssertion[];
  /** Slots that nothing needs after this step. */
  readonly releases: readonly number[];
  readonly uniformOffset: number;
  readonly uniformBytes: number;
}

/** A large op of a plan, whose variants can be timed. */
export interface TunedOp {
  readonly tunable: Tunable<unknown>;
  /** Its class key. */
  readonly key: string;
  /** The multiply-adds of one, and how many the plan has. */
  readonly work: number;
  readonly count: number;
  /** Whether the plan has the variant that tuning found in the background. */
  readonly wasImproved: boolean;
  /** A plan of this op alone. */
  planWith(config: unknown): Plan;
}

export interface Plan {
  /** Plans that differ only in their sizes share this, and with it what the runtime has learnt of them. */
  readonly structure: object;
  readonly steps: readonly PlanStep[];
  readonly slotBytes: readonly number[];
  /** Whether it is bound to other sizes from call to call. */
  readonly mayGrow?: boolean;
  /** Slots that need a buffer beforehand, and those that have one afterwards. */
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  /** Of each output's elements, without the room that its buffer may have to spare. */
  readonly outputBytes: readonly number[];
  readonly tunedOps: readonly TunedOp[];
  /** Every step's uniform block. */
  readonly uniformWords: Int32Array<ArrayBuffer>;
  readonly scalarPatches: readonly ScalarPatch[];
}
