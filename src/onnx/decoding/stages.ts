/**
 * From token to token, most steps of a decoder get the same shapes, and only those that see the text's length vary. Two calls are
 * watched to tell them apart. The steps are then sorted into stages, which are in turn varying and steady, and each steady stage
 * becomes a stretch. A stretch checks what it is given, so a wrong guess costs only time.
 */
import type {Item} from '../sequence';
import {NO_SLOT, type Step} from '../slots';
import {type Routine, routineOf} from '../steps';
import {OnnxValue} from '../value';
import {keyOf, Stretch} from './stretch';

/** A replay costs about as much as this many steps, and ends the fusion of the work before it. */
const FEWEST_STEPS_ON_TENSORS = 6;

interface Sighting {
  /** Null if the step can never be replayed. */
  readonly key: string|null;
  readonly makesTensor: boolean;
}

function isValue(item: Item|undefined): boolean {
  return item === undefined || item instanceof OnnxValue;
}

export class Stages {
  readonly stretches: Stretch[] = [];
  private staged: Routine|null = null;
  private readonly watched: Routine;
  /** By step, for the last call and the one before. */
  private latest: Sighting[] = [];
  private earlier: Sighting[] = [];

  /** `known` says of some steps whether they are steady. */
  constructor(
      private readonly routine: Routine, private readonly constants: readonly (OnnxValue|undefined)[],
      private readonly known: ReadonlyMap<Step, boolean> = new Map()) {
    this.watched = {...routine, steps: routine.steps.map((step, i) => 'control' in step ? step : this.watching(step, i))};
  }

  /** What to run in place of the routine, this time. */
  next(): Routine {
    if (this.staged !== null) return this.staged;
    const {routine: {steps}, known} = this;
    const isSteady = steps.map((step, i) =>
        known.get(step as Step) ?? (this.latest[i]?.key != null && this.latest[i].key === this.earlier[i]?.key));
    const knowsEnough = this.earlier.length > 0 || steps.every(step => known.has(step as Step));
    if (knowsEnough && isSteady.filter(Boolean).length * 3 >= isSteady.length) return this.staged = this.inStages(isSteady);
    this.earlier = this.latest;
    this.latest = [];
    return this.watched;
  }

  private watching(step: Step, index: number): Step {
    const run = (...inputs: OnnxValue[]): Item|Item[] => {
      const results = step.run(...inputs as never[]);
      const outputs = [results].flat();
      const canReplay = [...inputs, ...outputs].every(isValue) && !step.reads?.(inputs).some(value => value?.host === null);
      const variables = inputs.filter((_, i) => step.inputs[i] !== NO_SLOT && this.constants[step.inputs[i]] === undefined);
      this.latest[index] = {
        key: canReplay ? variables.map(keyOf).join('') : null,
        makesTensor: outputs.some(output => (output as OnnxValue|null)?.host === null),
      };
      return results;
    };
    return {...step, run};
  }

  private inStages(isSteady: readonly boolean[]): Routine {
    const {steps} = this.routine;
    // Each step goes into the first stage of its kind that its inputs allow. The odd ones are steady.
    const stageOf = new Map<number, number>();
    const stages: number[][] = [];
    const lastReader = new Map<number, number>(this.routine.outputs.map(slot => [slot, Infinity]));
    steps.forEach(({inputs, outputs}, i) => {
      const first = inputs.reduce((latest, slot) => Math.max(latest, stageOf.get(slot) ?? 0), 0);
      const stage = first % 2 === Number(isSteady[i]) ? first : first + 1;
      (stages[stage] ??= []).push(i);
      for (const slot of inputs) lastReader.set(slot, Math.max(lastReader.get(slot) ?? 0, stage));
      for (const slot of outputs) stageOf.set(slot, slot === NO_SLOT ? 0 : stage);
    });
    return routineOf(stages.flatMap((indices, stage) => {
      const own = indices.map(i => steps[i]);
      const isWorthIt = indices.filter(i => this.latest[i]?.makesTensor ?? true).length >= FEWEST_STEPS_ON_TENSORS;
      if (stage % 2 === 0 || !isWorthIt) return own;
      const inputs = [...new Set(own.flatMap(step => step.inputs))]
          .filter(slot => slot !== NO_SLOT && stageOf.get(slot) !== stage && this.constants[slot] === undefined);
      const outputs = own.flatMap(step => step.outputs).filter(slot => slot !== NO_SLOT && (lastReader.get(slot) ?? 0) > stage);
      const stretch = new Stretch(own as Step[], {inputs, outputs}, this.constants);
      this.stretches.push(stretch);
      return stretch.step;
    }), this.routine);
  }
}
