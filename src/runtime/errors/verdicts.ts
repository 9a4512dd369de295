/**
 * Follows which data depends on which assertions. The dependencies within a plan are worked out once, so a run costs the host
 * nothing for each dispatch, and nothing at all unless it has assertions or takes data whose assertions have not reported yet.
 */
import {FAULT_RECORD_WORDS} from '../../wgsl/faults';
import type {Plan} from '../plan';

/** Words an error, from the number that an assertion found and the range that it allows. */
export type FaultMessage = (found: number, least: number, most: number) => string;

/** What a run needs to know of the value in a plan's leaf. */
export interface Leaf {
  readonly verdict: Verdict|null;
  /** Set in the leaf that stands for an assertion. */
  readonly faultMessage: FaultMessage|null;
}

/** Whether every assertion that some data depends on has passed. Data that depends on none has no verdict. */
export class Verdict {
  state: 'pending'|'passed'|'failed' = 'pending';
  private message = 'WebGPU could not read a tensor: the GPU has not told whether its indices were in range. Use await tensor.data().';

  /** `assertions` has a bit for each assertion of its own run. `earlier` are the verdicts of that run's inputs. */
  constructor(private readonly assertions: bigint, private earlier: readonly Verdict[]) {}

  throwUnlessPassed(): void {
    if (this.state !== 'passed') throw new Error(this.message);
  }

  /** The earlier verdicts must be settled. A fault of theirs comes first, since it may have caused the others. */
  settle(raised: readonly Fault[]): void {
    const cause = this.earlier.find(({state}) => state === 'failed')?.message ??
        raised.find(({assertion}) => (this.assertions >> BigInt(assertion) & 1n) === 1n)?.message;
    this.state = cause === undefined ? 'passed' : 'failed';
    this.message = cause ?? '';
    this.earlier = [];
  }
}

interface Fault {
  readonly assertion: number;
  readonly message: string;
}

/** Each record starts at a multiple of this, as a dynamic offset must. */
const FAULT_ALIGNMENT = 256;

export function faultBytesOf(assertions: number): number {
  return Math.ceil(assertions * FAULT_RECORD_WORDS * 4 / FAULT_ALIGNMENT) * FAULT_ALIGNMENT;
}

/** An assertion that was fused into several dispatches counts once for each. */
class Dependencies {
  /** In the order of the steps: the slot of each assertion's leaf, and the word at which its record starts. */
  readonly assertions: {readonly slot: number, readonly word: number}[] = [];
  readonly faultBytes: number = 0;
  private written: (readonly [slot: number, sources: bigint])[]|null = null;

  constructor(private readonly plan: Plan) {
    for (const {assertions} of plan.steps) {
      assertions.forEach(({slot}, i) => this.assertions.push({slot, word: this.faultBytes / 4 + i * FAULT_RECORD_WORDS}));
      this.faultBytes += faultBytesOf(assertions.length);
    }
  }

  /** The slots whose buffers outlast a run. Each has a bit for each assertion that it depends on, and above those for each input. */
  get results(): readonly (readonly [slot: number, sources: bigint])[] {
    if (this.written !== null) return this.written;
    const {steps, inputs, outputs, slotBytes} = this.plan;
    const sourcesOf = slotBytes.map(() => 0n);
    inputs.forEach((slot, i) => sourcesOf[slot] = 1n << BigInt(this.assertions.length + i));
    const lasting = new Set(outputs);
    const written: [number, bigint][] = [];
    let firstAssertion = 0;
    for (const {slots, readCount, sources, sharedBuffers, assertions} of steps) {
      slots.slice(readCount).forEach((slot, write) => {
        for (const read of sources?.[write].map(i => slots[i]) ?? slots.slice(0, readCount)) sourcesOf[slot] |= sourcesOf[read];
        for (const [, from] of sharedBuffers) sourcesOf[slot] |= sourcesOf[from];
        assertions.forEach(({writes}, i) => sourcesOf[slot] |= writes.includes(slot) ? 1n << BigInt(firstAssertion + i) : 0n);
        if (lasting.has(slot) || sharedBuffers.length > 0) written.push([slot, sourcesOf[slot]]);
      });
      firstAssertion += assertions.length;
    }
    return this.written = written;
  }
}

const dependenciesOfPlan = new WeakMap<Plan['structure'], Dependencies>();

/** One run of a plan whose results need verdicts. */
export class AssertedRun {
  /** By slot, in the order in which they are written. */
  readonly results: (readonly [slot: number, verdict: Verdict|null])[];
  private readonly messages: FaultMessage[];
  private readonly made = new Map<bigint, Verdict>();

  /** `inherited` has the bits of the inputs that have each verdict. */
  private constructor(private readonly dependencies: Dependencies, leaves: readonly Leaf[], inherited: ReadonlyMap<Verdict, bigint>) {
    const {assertions, results} = dependencies;
    this.messages = assertions.map(({slot}) => leaves[slot].faultMessage as FaultMessage);
    const allAssertions = (1n << BigInt(assertions.length)) - 1n;
    this.results = results.map(([slot, sources]) => {
      const own = sources & allAssertions;
      const earlier: Verdict[] = [];
      // Results with the same dependencies share a verdict, so that an optimizer's hundreds of variables have only a few.
      let key = own;
      for (const [verdict, bits] of inherited) {
        if ((sources & bits) === 0n) continue;
        earlier.push(verdict);
        key |= bits;
      }
      if (own === 0n && earlier.length <= 1) return [slot, earlier[0] ?? null];
      if (!this.made.has(key)) this.made.set(key, new Verdict(own, earlier));
      return [slot, this.made.get(key) as Verdict];
    });
  }

  /** Null if nothing that the plan computes can be at fault. `leaves` are by slot. */
  static of(plan: Plan, leaves: readonly Leaf[]): AssertedRun|null {
    let dependencies = dependenciesOfPlan.get(plan.structure);
    if (dependencies === undefined) dependenciesOfPlan.set(plan.structure, dependencies = new Dependencies(plan));
    const {length: assertions} = dependencies.assertions;
    let inherited: Map<Verdict, bigint>|undefined;
    for (let i = 0; i < plan.inputs.length; i++) {
      const {verdict} = leaves[plan.inputs[i]];
      if (verdict === null || verdict.state === 'passed') continue;
      inherited ??= new Map();
      inherited.set(verdict, (inherited.get(verdict) ?? 0n) | 1n << BigInt(assertions + i));
    }
    return assertions === 0 && inherited === undefined ? null : new AssertedRun(dependencies, leaves, inherited ?? new Map());
  }

  get faultBytes(): number {
    return this.dependencies.faultBytes;
  }

  /** Whether it does more than pass its inputs' verdicts on. */
  get needsSettling(): boolean {
    return this.faultBytes > 0 || this.made.size > 0;
  }

  /** From its part of the fault buffer, once all earlier runs are settled. Returns whether any assertion raised its flag. */
  settle(words: Int32Array): boolean {
    const {assertions} = this.dependencies;
    const raised: Fault[] = [];
    assertions.forEach(({word}, assertion) => {
      if (words[word] !== 0) raised.push({assertion, message: this.messages[assertion](words[word + 1], words[word + 2], words[word + 3])});
    });
    // Slots rise with the order of the ops, and the first fault may have caused the others.
    raised.sort((a, b) => assertions[a.assertion].slot - assertions[b.assertion].slot);
    for (const verdict of this.made.values()) verdict.settle(raised);
    return raised.length > 0;
  }
}
