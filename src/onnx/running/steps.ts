/**
 * Runs lists of steps. A run is a generator, which yields the values that it is about to read, so one piece of code
 * serves both a caller that waits for the GPU and one that awaits it.
 */
import type {Origin} from '../../loader_kernels';
import {check, inContext, within} from '../errors';
import {MOST_HOST_ELEMENTS} from '../values/host';
import type {Item} from '../values/sequence';
import type {OnnxValue} from '../values/value';
import {lastUses, NO_SLOT, type Slots, type Step, type Wired} from './slots';

/** It yields an empty list where it only offers to pause. */
export type Running<Result> = Generator<readonly OnnxValue[], Result, void>;

/** The items that it returns are held, and the caller releases them. */
export type ControlRun = (pass: Pass, inputs: Item[]) => Running<Item[]>;

/** Its inputs end with the slots that its bodies read from outside. */
export interface ControlStep extends Wired, Origin {
  readonly control: ControlRun;
  readonly bodies: readonly Routine[];
}

export type AnyStep = Step|ControlStep;

/** A graph or a subgraph. All those of a model share one set of slots. */
export interface Routine extends Wired {
  readonly steps: readonly AnyStep[];
  /** For each step, the slots of the routine's own that are dead after it. */
  readonly releases: readonly (readonly number[])[];
  /** Those of its own that are left at its end. */
  readonly lastReleases: readonly number[];
  /** The slots that it reads and does not fill: constants, and the values of the routines around it. */
  readonly captures: readonly number[];
}

export function routineOf(steps: Routine['steps'], {inputs, outputs}: Wired): Routine {
  const own = new Set([...inputs, ...steps.flatMap(step => step.outputs)]);
  const read = new Set([...steps.flatMap(step => step.inputs), ...outputs]);
  return {
    inputs,
    outputs,
    steps,
    releases: lastUses(steps, outputs).map(slots => slots.filter(slot => own.has(slot))),
    lastReleases: [...outputs.filter(slot => own.has(slot)), ...inputs.filter(slot => !read.has(slot))],
    captures: [...read].filter(slot => slot !== NO_SLOT && !own.has(slot)),
  };
}

/** With those of its bodies. */
export function nodesOf({steps}: Routine): Origin['nodes'] {
  return steps.flatMap(step => [...step.nodes, ...'control' in step ? step.bodies.flatMap(nodesOf) : []]);
}

export interface PassLimits {
  /** Of all loops together. */
  readonly trips: number;
  /** Of the steps that the trips run. */
  readonly stepsInLoops: number;
}

/** Takes over runs of steps from a pass. */
export interface Replayer {
  /** Does the steps from `start` on, as far as it can without a read. Returns the place of the first that it has left. */
  replay(slots: Slots, routine: Routine, start: number): number;
}

/** One execution of a model. */
export class Pass {
  private trips = 0;
  private stepsInLoops = 0;
  private openTrips = 0;

  constructor(readonly slots: Slots, private readonly limits: PassLimits, private readonly replayer: Replayer|null = null) {}

  get isPastLimits(): boolean {
    return this.trips > this.limits.trips || this.stepsInLoops > this.limits.stepsInLoops;
  }

  /** Takes over the caller's hold on `inputs`, so that each can go after its last use. The results are held. */
  * run(routine: Routine, inputs: readonly Item[]): Running<Item[]> {
    const {slots, replayer} = this;
    const {steps} = routine;
    this.moveInto(routine.inputs, inputs);
    if (this.openTrips > 0) {
      check((this.stepsInLoops += steps.length) <= this.limits.stepsInLoops, () => `its loops run over ${this.limits.stepsInLoops} nodes`);
    }
    for (let i = 0; i < steps.length;) {
      const step = steps[i];
      const unread = 'control' in step ? [] : this.unreadBy(step);
      if (unread.length > 0) yield [...new Set([...unread, ...this.unreadAfter(steps, i)])];
      if (unread.length > 0 && replayer !== null) this.keepOnHost(step as Step, unread);
      const end = replayer?.replay(slots, routine, i) ?? i;
      if (end === i) yield* this.runStep(routine, i);
      i = Math.max(end, i + 1);
    }
    const results = slots.read<Item>(routine.outputs);
    for (const item of results) slots.hold(item);
    for (const slot of routine.lastReleases) slots.clear(slot);
    return results;
  }

  /** The inputs whose elements the step needs in JavaScript, and that are not on the host. */
  unreadBy(step: Step): OnnxValue[] {
    return step.reads?.(this.slots.read(step.inputs)).filter(value => value?.isOnHost === false) ?? [];
  }

  * runStep({steps, releases}: Routine, index: number): Running<void> {
    const step = steps[index];
    if ('control' in step) yield* this.runControl(step);
    else this.slots.run(step);
    for (const slot of releases[index]) this.slots.clear(slot);
  }

  /** Counts a trip against the limit, and offers to pause. */
  * countTrip(): Running<void> {
    check(++this.trips <= this.limits.trips, () =>
        `its loops make too many trips: the limit is ${this.limits.trips}. executeAsync has none, and can be aborted`);
    yield [];
  }

  /** Like `run`, for one trip of a loop. */
  * trip(body: Routine, inputs: readonly Item[]): Running<Item[]> {
    yield* this.countTrip();
    this.openTrips++;
    const results = yield* this.run(body, inputs);
    this.openTrips--;
    return results;
  }

  /** The one element of a condition or a count. */
  * number(value: OnnxValue): Running<number> {
    if (!value.isOnHost && value.size === 1) yield [value];
    return value.number();
  }

  /** What the steps that follow at once will read, and could have in the same round trip. */
  private unreadAfter(steps: readonly AnyStep[], index: number): OnnxValue[] {
    const unread: OnnxValue[] = [];
    for (let i = index + 1; (steps[i] as Step|undefined)?.readsData; i++) unread.push(...this.unreadBy(steps[i] as Step));
    return unread;
  }

  /** Sizes that were read become symbols of the recording that follows. */
  private keepOnHost({label, inputs, readsData}: Step, read: readonly OnnxValue[]): void {
    for (const slot of readsData ? [] : inputs) {
      const value = this.slots.values[slot] as OnnxValue;
      if (!read.includes(value) || value.size > MOST_HOST_ELEMENTS) continue;
      const onHost = within(label, () => value.readToHost());
      this.slots.clear(slot);
      this.slots.set(slot, onHost);
    }
  }

  private* runControl(step: ControlStep): Running<void> {
    const {label, control, inputs, outputs} = step;
    const outer = this.slots.control;
    this.slots.control = step;
    try {
      this.moveInto(outputs, yield* control(this, this.slots.read<Item>(inputs)));
    } catch (error) {
      throw inContext(label, error);
    } finally {
      this.slots.control = outer;
    }
  }

  private moveInto(targets: readonly number[], held: readonly Item[]): void {
    held.forEach((item, i) => {
      if ((targets[i] ?? NO_SLOT) !== NO_SLOT) this.slots.set(targets[i], item);
      this.slots.release(item);
    });
  }
}
