/**
 * A model that reads data halfway, as a detector does for NonMaxSuppression, cannot replay as a whole. Most of its work
 * needs no result of a read, though. Once a call has shown which steps read, that work goes first, and replays by itself.
 */
import {keyOf, Stretch} from './decoding/stretch';
import type {LoweredGraph} from './lower';
import type {Item} from './sequence';
import {NO_SLOT, type Step} from './slots';
import {type ControlStep, type Routine, routineOf, type Running} from './steps';
import {OnnxValue} from './value';

/** Fewer are not worth a recording. */
const FEWEST_STEPS = 6;
const MOST_KEYS = 256;

function* noticingReads<Result>(running: Running<Result>, onRead: () => void): Running<Result> {
  for (let next = running.next(); ; next = running.next()) {
    if (next.done) return next.value;
    if (next.value.length > 0) onRead();
    yield next.value;
  }
}

export class Prelude {
  private readonly reading = new Set<Step|ControlStep>();
  private current: LoweredGraph;
  private isSplit = false;
  private stretch: Stretch|null = null;

  constructor(private readonly whole: LoweredGraph) {
    this.current = this.withMain({...whole.main, steps: whole.main.steps.map(step => this.watching(step))});
  }

  /** What to run for a call that is not replayed as a whole. */
  graph(): LoweredGraph {
    if (!this.isSplit && this.reading.size > 0) {
      this.isSplit = true;
      this.current = this.withMain(this.split());
    }
    return this.current;
  }

  dispose(): void {
    this.stretch?.dispose();
  }

  /** It inherits the rest, and so sees when the graph is disposed. */
  private withMain(main: Routine): LoweredGraph {
    return Object.assign(Object.create(this.whole) as LoweredGraph, {main});
  }

  private watching(step: Step|ControlStep): Step|ControlStep {
    const onRead = (): void => void this.reading.add(step);
    if ('control' in step) return {...step, control: (pass, inputs) => noticingReads(step.control(pass, inputs), onRead)};
    const {reads} = step;
    return reads === undefined ? step : {...step, reads: inputs => {
      const values = reads(inputs);
      if (values.some(value => value?.host === null && value.size > 0)) onRead();
      return values;
    }};
  }

  private split(): Routine {
    const {main, constants} = this.whole;
    const [early, late]: [Step[], (Step|ControlStep)[]] = [[], []];
    const lateSlots = new Set<number>();
    for (const step of main.steps) {
      if ('control' in step || this.reading.has(step) || step.inputs.some(slot => slot !== NO_SLOT && lateSlots.has(slot))) {
        late.push(step);
        for (const slot of step.outputs) lateSlots.add(slot);
      } else {
        early.push(step);
      }
    }
    if (early.length < FEWEST_STEPS) return main;
    const wanted = new Set([...late.flatMap(step => step.inputs), ...main.outputs]);
    const outputs = early.flatMap(step => step.outputs).filter(slot => slot !== NO_SLOT && wanted.has(slot));
    const routine = routineOf(early, {inputs: [], outputs});
    const wired = {inputs: routine.captures.filter(slot => constants[slot] === undefined), outputs};
    const stretch = this.stretch = new Stretch(early, wired, constants);
    // Other inputs may make other steps read, which a stretch could not await. So each kind of call first runs step by step.
    const readless = new Set<string>();
    const control: ControlStep['control'] = function* (pass, inputs) {
      const key = (inputs as OnnxValue[]).map(keyOf).join('');
      if (readless.has(key)) return pass.slots.holdResults(() => stretch.execute(inputs as OnnxValue[]));
      let hasRead = false;
      const results: Item[] = yield* noticingReads(pass.run(routine, []), () => hasRead = true);
      if (readless.size === MOST_KEYS) readless.clear();
      if (!hasRead && results.every(item => item instanceof OnnxValue)) readless.add(key);
      return results;
    };
    return routineOf([{...wired, label: 'before its first read', control, bodies: [routine]}, ...late], main);
  }
}
