/**
 * From token to token, most steps of a decoder get the same shapes, and only those that see the text's length vary. Two calls are
 * watched to tell them apart. The steps are then sorted into stages, which are in turn varying and steady, and each steady stage
 * becomes a stretch. A stretch checks what it is given, so a wrong guess costs only time.
 */
import type {Item} from '../sequence';
import {NO_SLOT, type Step} from '../slots';
import {type Routine, routineOf} from '../steps';
import {OnnxValue} from '../value';
import {findCachedAttentions, type Seen} from './cached_attention';
import {cachedRoutineOf} from './cached_steps';
import type {AnyStep, TokenRoutine} from './stores';
import {keyOf, Stretch} from './stretch';

/** A replay costs about as much as this many steps, and ends the fusion of the work before it. */
const FEWEST_STEPS_IN_STRETCH = 6;

interface Sighting extends Seen {
  readonly key: string;
}

function isValue(item: Item|undefined): boolean {
  return item === undefined || item instanceof OnnxValue;
}

export class Stages {
  readonly stretches: Stretch[] = [];
  private staged: Routine|null = null;
  private readonly watched: Routine;
  /** For the last call, and for the one before it that had another length. A step that can never be replayed is left out. */
  private latest = new Map<AnyStep, Sighting>();
  private earlier = new Map<AnyStep, Sighting>();
  private latestLength = NaN;

  /** With `known`, which says of some steps whether they are steady, the routine's attentions are on stores already. */
  constructor(
      private readonly routine: Routine, private readonly constants: readonly (OnnxValue|undefined)[],
      private readonly newSlot: () => number, private readonly known?: ReadonlyMap<AnyStep, boolean>) {
    this.watched = {...routine, steps: routine.steps.map(step => 'control' in step ? step : this.watching(step))};
  }

  /** What to run in place of the routine, for a text of this length. */
  next(length: number): Routine {
    if (this.staged !== null) return this.staged;
    const {routine, constants, known, latest, earlier} = this;
    const isSteady = new Map(routine.steps.map(step =>
        [step, known?.get(step) ?? (latest.has(step) && latest.get(step)?.key === earlier.get(step)?.key)]));
    const knowsEnough = earlier.size > 0 || routine.steps.every(step => known?.has(step));
    this.latest = new Map();
    if (!knowsEnough || [...isSteady.values()].filter(Boolean).length * 4 < isSteady.size) {
      // Between two texts of one length nothing varies.
      if (length !== this.latestLength) this.earlier = latest;
      this.latestLength = length;
      return this.watched;
    }
    this.earlier = new Map();
    const attentions = known === undefined ? findCachedAttentions(routine, latest, constants).filter(({last}) => !isSteady.get(last)) : [];
    return this.staged = this.inStages(
        attentions.length === 0 ? {routine, isSteady} : cachedRoutineOf(routine, attentions, latest, isSteady, constants, this.newSlot));
  }

  private watching(step: Step): Step {
    const run = (...inputs: OnnxValue[]): Item|Item[] => {
      const results = step.run(...inputs as never[]);
      const outputs = [results].flat() as OnnxValue[];
      if ([...inputs, ...outputs].every(isValue) && !step.reads?.(inputs).some(value => value?.host === null)) {
        const variables = inputs.filter((_, i) => step.inputs[i] !== NO_SLOT && this.constants[step.inputs[i]] === undefined);
        this.latest.set(step, {key: variables.map(keyOf).join(''), inputs, outputs});
      }
      return results;
    };
    return {...step, run};
  }

  private inStages({routine, isSteady}: TokenRoutine): Routine {
    // Each step goes into the first stage of its kind that its inputs allow. The odd ones are steady.
    const stageOf = new Map<number, number>();
    const stages: AnyStep[][] = [];
    const lastReader = new Map<number, number>(routine.outputs.map(slot => [slot, Infinity]));
    for (const step of routine.steps) {
      const first = step.inputs.reduce((latest, slot) => Math.max(latest, stageOf.get(slot) ?? 0), 0);
      const stage = first % 2 === Number(isSteady.get(step)) ? first : first + 1;
      (stages[stage] ??= []).push(step);
      for (const slot of step.inputs) lastReader.set(slot, Math.max(lastReader.get(slot) ?? 0, stage));
      for (const slot of step.outputs) stageOf.set(slot, slot === NO_SLOT ? 0 : stage);
    }
    return routineOf(stages.flatMap((own, stage) => {
      if (stage % 2 === 0 || own.length < FEWEST_STEPS_IN_STRETCH) return own;
      const inputs = [...new Set(own.flatMap(step => step.inputs))]
          .filter(slot => slot !== NO_SLOT && stageOf.get(slot) !== stage && this.constants[slot] === undefined);
      const outputs = own.flatMap(step => step.outputs).filter(slot => slot !== NO_SLOT && (lastReader.get(slot) ?? 0) > stage);
      const stretch = new Stretch(own as Step[], {inputs, outputs}, this.constants);
      this.stretches.push(stretch);
      return stretch.step;
    }), routine);
  }
}
