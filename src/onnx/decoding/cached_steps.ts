/**
 * The steps of a routine for one token, with each attention that was found among its operators on a store. What is left to vary is
 * the masks, which every layer mostly builds alike, from shapes. They are built once, and before the layers.
 */
import {product, sameNumbers} from '../../arithmetic';
import {check} from '../errors';
import {integers} from '../host';
import {NO_WINDOW} from '../operators/causal_attention';
import {isRandom} from '../operators/random';
import {broadcastTo, withRank} from '../rearrange';
import {NO_SLOT, type Step} from '../slots';
import type {Routine} from '../steps';
import {OnnxValue} from '../value';
import type {CachedAttention, Inner, Seen} from './cached_attention';
import {type AnyStep, StoreSteps, type TokenRoutine} from './stores';
import {keyOf} from './stretch';

function assertShape(value: OnnxValue, shape: readonly number[]): OnnxValue {
  check(sameNumbers(value.shape, shape), () => 'a shape has changed since its steps were watched');
  return value;
}

/** The mask as `attend` takes it. */
function rowOfKeys(position: OnnxValue, bias: OnnxValue): OnnxValue {
  const ranked = withRank(bias, 4);
  const keys = position.number() + 1;
  check([1, keys].includes(ranked.shape[3]), () => 'its mask does not fit its keys');
  return broadcastTo(ranked, [...ranked.shape.slice(0, 3), keys]);
}

class Rewriter {
  private readonly steps: StoreSteps;
  private readonly position: number;
  /** For a slot whose step was dropped, the one that has its value. */
  private readonly standIns = new Map<number, number>();
  private readonly outputsByKey = new Map<string, readonly number[]>();

  constructor(
      private readonly attentions: readonly CachedAttention[], private readonly constants: readonly (OnnxValue|undefined)[],
      newSlot: () => number) {
    this.steps = new StoreSteps(attentions, newSlot);
    const rowsOf = (...pasts: OnnxValue[]): OnnxValue => {
      const rows = pasts[0].shape[2];
      pasts.forEach((past, i) => assertShape(past, attentions[i >> 1].shapes[1].map((size, axis) => axis === 2 ? rows : size)));
      check(rows > 0, () => 'its caches are empty');
      return integers([rows]);
    };
    this.position = this.steps.shared('position', attentions.flatMap(({pasts}) => pasts), rowsOf);
    this.steps.open(this.position);
  }

  rewrite(routine: Routine, seen: ReadonlyMap<AnyStep, Seen>, isSteady: ReadonlyMap<AnyStep, boolean>): TokenRoutine {
    const {attentions} = this;
    const inner = new Map(attentions.flatMap(attention => [...attention.inner]));
    const replaced = new Set(attentions.flatMap(({steps}) => [...steps]));
    const layers = new Map<AnyStep, number>(attentions.map(({last}, layer) => [last, layer]));
    for (const step of routine.steps) {
      const isShape = 'opType' in step && step.opType === 'Shape';
      if (layers.has(step)) this.attend(layers.get(step) as number);
      else if (isShape && inner.has(step.inputs[0])) this.addShapeOf(inner.get(step.inputs[0]) as Inner, step);
      else if (isShape && isSteady.get(step)) this.addSteadyShape(step, seen.get(step) as Seen);
      else if (!replaced.has(step)) this.add(step, isSteady.get(step) as boolean);
    }
    const length = this.steps.shared('length', [this.position], (at: OnnxValue) => integers([at.number() + 1]));
    return this.steps.close(length, {inputs: routine.inputs, outputs: routine.outputs.map(this.slotFor)});
  }

  private readonly slotFor = (slot: number): number => this.standIns.get(slot) ?? slot;

  /** Drops it if an earlier step does the same. */
  private add(step: AnyStep, isSteady: boolean, extraKey = ''): void {
    if ('control' in step) {
      // Its bodies name the slots that they read, so those must be filled.
      for (const slot of step.inputs.filter(each => this.standIns.has(each))) {
        this.steps.add({label: step.label, run: (item: OnnxValue) => item, inputs: [this.slotFor(slot)], outputs: [slot]}, false);
        this.standIns.delete(slot);
      }
      return this.steps.add(step, false);
    }
    const inputs = step.inputs.map(this.slotFor);
    if (step.recipe !== undefined && !isRandom(step.opType as string)) {
      const given = inputs.map(slot => this.constants[slot]?.host == null ? slot : keyOf(this.constants[slot]));
      const key = `${step.recipe} ${extraKey} ${given.join(' ')}`;
      const earlier = this.outputsByKey.get(key);
      if (earlier !== undefined) return step.outputs.forEach((slot, i) => this.standIns.set(slot, earlier[i]));
      this.outputsByKey.set(key, step.outputs);
    }
    this.steps.add({...step, inputs}, isSteady);
  }

  /** The value is no longer computed, but its shape is known. */
  private addShapeOf({shape, axis}: Inner, step: Step): void {
    const run = (at: OnnxValue): OnnxValue =>
        step.run(OnnxValue.onHost([], shape.map((size, i) => i === axis ? at.number() + 1 : size), 'float32') as never) as OnnxValue;
    this.add({...step, run, inputs: [this.position]}, false, `${shape.join()} ${axis}`);
  }

  /** As a constant, it lets a mask be built before the layer whose shape it is. That layer checks it when it is recorded. */
  private addSteadyShape(step: Step, {inputs: [{shape}], outputs: [result]}: Seen): void {
    const checked = this.steps.newSlot();
    this.add({label: step.label, run: (x: OnnxValue) => assertShape(x, shape), inputs: step.inputs, outputs: [checked]}, true);
    this.steps.keep(checked);
    this.add({...step, run: () => result, inputs: []}, true, keyOf(result));
  }

  private attend(layer: number): void {
    const {last, qkv, shapes, resultShape, factors, divisors, masks, zeroesNaN} = this.attentions[layer];
    // What the masks make of a score of zero is what they add to any other.
    let bias = this.steps.shared('zero', [], () => OnnxValue.onHost([0], [], 'float32'));
    for (const [mask, at] of masks) {
      const outputs = [this.steps.newSlot()];
      this.add({...mask, inputs: mask.inputs.map((slot, i) => i === at ? bias : slot), outputs}, false);
      bias = this.slotFor(outputs[0]);
    }
    bias = masks.length === 0 ? NO_SLOT : this.steps.shared('row', [this.position, bias], rowOfKeys);
    const inputs = [...qkv, ...factors, ...divisors].map(this.slotFor);
    this.steps.attend(layer, {...last, inputs}, bias, (...values) => {
      const numbers = values.slice(3).map(value => value.number());
      return {
        qkv: shapes.map((shape, i) => assertShape(values[i], shape)), headSize: shapes[1][3], shape: resultShape, zeroesNaN,
        scale: product(numbers.slice(0, factors.length)) / product(numbers.slice(factors.length)), softcap: 0, window: NO_WINDOW,
      };
    });
  }
}

/** It serves calls whose inputs differ from those that were `seen` only in the text's length, and throws if it finds otherwise. */
export function cachedRoutineOf(
    routine: Routine, attentions: readonly CachedAttention[], seen: ReadonlyMap<AnyStep, Seen>, isSteady: ReadonlyMap<AnyStep, boolean>,
    constants: readonly (OnnxValue|undefined)[], newSlot: () => number): TokenRoutine {
  return new Rewriter(attentions, constants, newSlot).rewrite(routine, seen, isSteady);
}
