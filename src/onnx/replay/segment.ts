/**
 * A segment is a run of steps between two reads. It is recorded once, with its sizes as symbols, and replayed at any that its guards
 * allow.
 */
import {type Tensor, tidy} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {product} from '../../arithmetic';
import {madeUpTensor, type Patience, SymbolicRecorder, type SymbolicRecording} from '../../loader_kernels';
import {readerOf, type Scope} from '../../symbolic/derived';
import {MOST_RECORDED_STEPS_IN_LOOPS, MOST_SYNCHRONOUS_TRIPS} from '../limits';
import {NO_SLOT, Slots} from '../running/slots';
import {type AnyStep, Pass, type PassLimits, type Routine, routineOf} from '../running/steps';
import {isAtHand} from '../values/own_kernel';
import {type Item, Sequence} from '../values/sequence';
import {type Element, OnnxValue} from '../values/value';
import {Matcher, type Pattern, type Sample} from './symbols';

/** A recording holds every op of every trip, so it gives up on a long loop. */
const SHORT_LOOPS: PassLimits = {trips: MOST_SYNCHRONOUS_TRIPS, stepsInLoops: MOST_RECORDED_STEPS_IN_LOOPS};

/** A result with so few elements may hold sizes, such as the length of the speech to come. */
const MOST_PRETENDED_SIZES = 4;
const PRETENDED_SIZE = 200;

/** Makes a result again, at the present sizes and from the tensors of a replay. */
type Maker = (tensors: readonly Tensor[]) => Item;

/** What a recording needs to know of its model, and what it tells it. */
export interface RecordingContext {
  readonly backend: WebGPUCustomBackend;
  readonly constants: readonly (OnnxValue|undefined)[];
  /** What is known to run outside recordings. A recording adds to it. */
  readonly eagerSteps: Set<AnyStep>;
  /** The slots of inputs that look like caches, and are none. */
  readonly plainInputs: Set<number>;
  patternsFor(scope: Scope, samples: ReadonlyMap<number, Sample>): Pattern[];
  /** The step needed these values of symbols as plain numbers. */
  notePins(step: AnyStep, values: readonly unknown[]): void;
  noteResult(slot: number, value: OnnxValue): void;
}

export class Segment {
  /** `end` is the place of the step after it, and `dead` has the slots that it is the last to read. */
  constructor(
      readonly recording: SymbolicRecording, readonly matcher: Matcher, readonly end: number,
      private readonly results: readonly (readonly [slot: number, make: Maker])[], private readonly dead: readonly number[]) {}

  /** Sets its symbols to the sizes in these slots. Returns whether it is right for them. */
  serves({values}: Slots): boolean {
    return this.matcher.match(values) && this.recording.serves(slot => (values[slot] as OnnxValue).stored);
  }

  /** To follow `serves`. */
  replay(slots: Slots, patience: Patience): void {
    const plan = this.recording.plans.planFor(patience);
    this.fill(slots, () => this.recording.replay(plan, slot => {
      const value = slots.values[slot] as OnnxValue;
      return value.stored ?? value.tensor();
    }));
  }

  /** In place of `replay`, it makes up results of the right shapes. Returns false if one of them could be a condition. */
  pretend(backend: WebGPUCustomBackend, slots: Slots): boolean {
    const types = this.recording.resultTypes;
    if (types.some(({shape, dtype}) => dtype === 'bool' && product(shape) === 1)) return false;
    this.fill(slots, () => types.map(({shape, dtype}) =>
        madeUpTensor(backend, shape, dtype, dtype === 'bool' ? 1 : product(shape) <= MOST_PRETENDED_SIZES ? PRETENDED_SIZE : 0)));
    return true;
  }

  private fill(slots: Slots, makeTensors: () => Tensor[]): void {
    tidy(() => {
      const tensors = makeTensors();
      for (const [slot, make] of this.results) slots.set(slot, make(tensors));
    });
    for (const slot of this.dead) slots.clear(slot);
  }
}

/** Adds the item's tensors to `tensors`. */
function makerOf(item: Item, tensors: Tensor[]): Maker {
  if (item === null) return () => null;
  if (item instanceof Sequence) {
    const makers = item.values().map(value => makerOf(value, tensors));
    return replayed => new Sequence(makers.map(make => make(replayed) as OnnxValue));
  }
  const {entries, dims, dtype, order, stored} = item;
  if (entries === null) {
    const index = tensors.push(stored as Tensor) - 1;
    return replayed => OnnxValue.of(replayed[index], order);
  }
  const present = readerOf<readonly Element[]>(entries);
  return () => OnnxValue.onHost(present(), dims, dtype);
}

function valueFor({slot, dtype, order, dims, entries}: Pattern, recorder: SymbolicRecorder): OnnxValue {
  if (entries !== null) return OnnxValue.onHost(entries, dims, dtype);
  return OnnxValue.of(recorder.placeholder(slot, order.map(axis => dims[axis]), dtype), order);
}

/** The slots that some steps read, and that neither they nor the constants fill. */
export function inputsOf(steps: readonly AnyStep[], constants: RecordingContext['constants']): number[] {
  return routineOf(steps, {inputs: [], outputs: []}).captures.filter(slot => constants[slot] === undefined);
}

/** Stands for a recording that has learnt something, and must start again. */
const AGAIN = Symbol('again');

class SegmentRecorder {
  private readonly recorder: SymbolicRecorder;
  private readonly pass: Pass;

  constructor(private readonly context: RecordingContext, private readonly routine: Routine, private readonly start: number) {
    this.recorder = new SymbolicRecorder(context.backend, context.plainInputs);
    this.pass = new Pass(new Slots([...context.constants]), SHORT_LOOPS);
  }

  record(samples: ReadonlyMap<number, Sample>): Segment|null|typeof AGAIN {
    const {recorder, pass: {slots}} = this;
    return recorder.record(() => {
      try {
        const patterns = this.context.patternsFor(recorder.scope, samples);
        tidy(() => patterns.forEach(pattern => slots.set(pattern.slot, valueFor(pattern, recorder))));
        const end = this.runSteps();
        return end === AGAIN ? AGAIN : end === this.start ? null : this.finish(patterns, end);
      } finally {
        slots.dispose();
      }
    });
  }

  /** Returns the place of the first step that is not a part of the segment. */
  private runSteps(): number|typeof AGAIN {
    const {context, routine: {steps}, pass} = this;
    const isKnown = (slot: number): boolean => slot === NO_SLOT || pass.slots.values[slot] !== undefined;
    for (let index = this.start; index < steps.length; index++) {
      const step = steps[index];
      if (context.eagerSteps.has(step) || ('run' in step && step.isEager) || !step.inputs.every(isKnown)) return index;
      if ('run' in step && !pass.unreadBy(step).every(isAtHand)) return index;
      const pins: unknown[] = [];
      this.recorder.scope.onPin = value => pins.push(value);
      if (!this.tryStep(index)) {
        context.eagerSteps.add(step);
        return AGAIN;
      }
      if (pins.length > 0) context.notePins(step, pins);
    }
    return steps.length;
  }

  /** False where something inside the step must wait for the GPU, or makes too many trips. */
  private tryStep(index: number): boolean {
    try {
      for (const wanted of this.pass.runStep(this.routine, index)) {
        if (!wanted.every(isAtHand)) return false;
      }
    } catch (error) {
      if (this.recorder.refusal === null && !this.pass.isPastLimits) throw error;
    }
    return this.recorder.refusal === null && !this.pass.isPastLimits;
  }

  private finish(patterns: readonly Pattern[], end: number): Segment|typeof AGAIN {
    const {context, recorder, routine, start, pass: {slots}} = this;
    recorder.scope.onPin = null;
    const steps = routine.steps.slice(start, end);
    const made = steps.flatMap(({outputs}) => outputs).filter(slot => slots.values[slot] !== undefined);
    const tensors: Tensor[] = [];
    const results = made.map(slot => [slot, makerOf(slots.values[slot] as Item, tensors)] as const);
    const falseCaches = recorder.falseCaches(tensors);
    for (const slot of falseCaches) context.plainInputs.add(slot);
    if (falseCaches.length > 0) return AGAIN;
    for (const slot of made) {
      if (slots.values[slot] instanceof OnnxValue) context.noteResult(slot, slots.values[slot]);
    }
    const read = new Set(inputsOf(steps, context.constants));
    const dead = routine.releases.slice(start, end).flat().filter(slot => read.has(slot));
    return new Segment(recorder.finish(tensors), new Matcher(patterns.filter(({slot}) => read.has(slot))), end, results, dead);
  }
}

/** Null if the step at `start` cannot be recorded. It throws what running the steps would throw. */
export function recordSegment(
    context: RecordingContext, routine: Routine, start: number, samples: ReadonlyMap<number, Sample>): Segment|null {
  for (;;) {
    const outcome = new SegmentRecorder(context, routine, start).record(samples);
    if (outcome !== AGAIN) return outcome;
  }
}
