/**
 * Finds attention on a cache among standard operators, as exporters write it: Concat of the past and a token, the repeats of grouped
 * heads, a product, scales, masks, Softmax and a product. It goes by the steps and by the values that they had for one token.
 */
import {product, range, sameNumbers} from '../../arithmetic';
import {LARGEST_HEAD} from '../operators/causal_attention';
import type {Step} from '../slots';
import type {Routine} from '../steps';
import type {OnnxValue} from '../value';
import type {AnyStep, CachedLayer} from './stores';

/** A mask that selects a logit this low is as good as one that adds it. */
const HIGHEST_FILL = -1e30;
const RESHAPES = ['Reshape', 'Unsqueeze', 'Squeeze', 'Identity'];

/** What a step was given and gave. Their tensors are gone. */
export interface Seen {
  readonly inputs: readonly OnnxValue[];
  readonly outputs: readonly OnnxValue[];
}

/** A value inside an attention. */
export interface Inner {
  readonly shape: readonly number[];
  /** The axis that has the text's length. */
  readonly axis: number;
}

export interface CachedAttention extends CachedLayer {
  /** The product that ends it. */
  readonly last: Step;
  readonly steps: ReadonlySet<AnyStep>;
  readonly inner: ReadonlyMap<number, Inner>;
  /** The slots of the token's query, key and value, and their shapes. */
  readonly qkv: readonly number[];
  readonly shapes: readonly (readonly number[])[];
  readonly resultShape: readonly number[];
  /** The slots of the scalars that multiply the scores, and of those that divide them. */
  readonly factors: readonly number[];
  readonly divisors: readonly number[];
  /** In their order, each with the position of the scores among its inputs. */
  readonly masks: readonly (readonly [Step, number])[];
  readonly zeroesNaN: boolean;
}

/** The keys or the values, as a product takes them. */
interface Cache {
  readonly concat: Step;
  /** The slot of the Concat's result, or of the cast or Identity that passes it on unchanged as an output. */
  readonly present: number;
  /** Its rows of heads, after any repeats. */
  readonly rows: number;
  readonly isTransposed: boolean;
}

function isNumber(value: OnnxValue): boolean {
  return value.host?.length === 1;
}

/** Follows values back from one product. Each method returns null where the steps are anything else. */
class Matcher {
  private readonly steps = new Set<AnyStep>();
  private readonly inner = new Map<number, Inner>();
  private readonly factors: number[] = [];
  private readonly divisors: number[] = [];
  private readonly masks: [Step, number][] = [];

  constructor(
      private readonly producers: ReadonlyMap<number, Step>, private readonly seen: ReadonlyMap<AnyStep, Seen>,
      private readonly constants: readonly (OnnxValue|undefined)[], private readonly outputs: readonly number[]) {}

  match(last: Step): CachedAttention|null {
    const values = this.cache(last.inputs[1], false);
    const softmax = values && this.softmax(last.inputs[0]);
    const scores = softmax && this.scores(softmax.step.inputs[0], true);
    const keys = scores && this.cache(scores.inputs[1], true);
    if (!keys?.isTransposed || !scores || !softmax || !values || values.isTransposed || keys.concat === values.concat) return null;
    const [[query, turned], [weights, mixed]] = [scores, last].map(step => this.of(step).inputs.map(({shape}) => shape));
    const [[past, key], [pastValues, value]] = [keys, values].map(({concat}) => this.of(concat).inputs.map(({shape}) => shape));
    const [texts, , , headSize] = past;
    const heads = keys.rows / texts;
    const haveOneRow = (a: readonly number[], b: readonly number[]): boolean => sameNumbers(a.slice(0, -1), [...b.slice(0, -2), 1]);
    const fits = sameNumbers(past, pastValues) && keys.rows === values.rows && haveOneRow(query, turned) && haveOneRow(weights, mixed) &&
        this.masks.every(([mask]) => sameNumbers(this.of(mask).outputs[0].shape, [texts, heads, 1, past[2] + 1]));
    if (!fits || headSize % 4 !== 0 || headSize > LARGEST_HEAD) return null;
    const concats = [keys.concat, values.concat];
    return {
      heads, pasts: concats.map(({inputs}) => inputs[0]), presents: [keys.present, values.present], last,
      steps: this.steps.add(last), inner: this.inner, qkv: [scores.inputs[0], ...concats.map(({inputs}) => inputs[1])],
      shapes: [query, key, value], resultShape: this.of(last).outputs[0].shape, factors: this.factors, divisors: this.divisors,
      masks: this.masks, zeroesNaN: softmax.zeroesNaN,
    };
  }

  private of(step: Step): Seen {
    return this.seen.get(step) as Seen;
  }

  /** `fromEnd` says where the text's length is in its result. */
  private take(step: Step, fromEnd: number): void {
    const [{shape}] = this.of(step).outputs;
    this.steps.add(step);
    this.inner.set(step.outputs[0], {shape, axis: shape.length - fromEnd});
  }

  /** Whether the step gives its first input's elements, with the same last two axes. */
  private keepsMatrices(step: Step): boolean {
    const {inputs: [x], outputs: [y]} = this.of(step);
    const isIdle = step.opType === 'Cast' && x.stored !== null && x.stored.dataId === y.stored?.dataId;
    return (isIdle || RESHAPES.includes(step.opType as string)) && y.rank > 1 && sameNumbers(x.shape.slice(-2), y.shape.slice(-2));
  }

  /** The position of what a step scales by a number, or -1. */
  private scaledBy(step: Step): number {
    const {inputs, outputs} = this.of(step);
    const at = step.opType === 'Mul' ? inputs.findIndex(isNumber) : step.opType === 'Div' && isNumber(inputs[1]) ? 1 : -1;
    if (at < 0 || inputs[1 - at].rank !== outputs[0].rank) return -1;
    (step.opType === 'Mul' ? this.factors : this.divisors).push(step.inputs[at]);
    return 1 - at;
  }

  private cache(slot: number, mayBeScaled: boolean): Cache|null {
    const step = this.producers.get(slot);
    if (step === undefined) return null;
    const {inputs: [x, added], outputs: [y]} = this.of(step);
    if (step.opType === 'Concat') {
      const withRows = (rows: number): number[] => [x.shape[0], x.shape[1], rows, x.shape[3]];
      const isAppend = step.inputs.length === 2 && y.dtype === 'float32' && sameNumbers(y.shape, withRows(x.shape[2] + 1)) &&
          x.size > 0 && sameNumbers(added.shape, withRows(1));
      this.take(step, 2);
      return isAppend ? {concat: step, present: slot, rows: x.shape[0] * x.shape[1], isTransposed: false} : null;
    }
    const scaled = mayBeScaled ? this.scaledBy(step) : -1;
    const swapped = (axis: number): number => axis < x.rank - 2 ? axis : 2 * x.rank - 3 - axis;
    const transposes = step.opType === 'Transpose' && sameNumbers(y.order, x.order.map(swapped));
    // Only the axis before the matrices may grow, so that the repeats of a head follow each other.
    const repeats = step.opType === 'Expand' && x.rank === y.rank && x.rank > 4 &&
        range(x.rank).every(axis => x.shape[axis] === (axis === x.rank - 3 && axis > 1 ? 1 : y.shape[axis]));
    if (scaled < 0 && !transposes && !repeats && !this.keepsMatrices(step)) return null;
    const source = this.cache(step.inputs[Math.max(scaled, 0)], mayBeScaled);
    if (source === null || (repeats && x.shape[0] !== this.of(source.concat).inputs[0].shape[0])) return null;
    const isTransposed = source.isTransposed !== transposes;
    this.take(step, isTransposed ? 1 : 2);
    const passesOn = step.inputs[0] === source.present && (step.opType === 'Cast' || step.opType === 'Identity');
    const present = passesOn && !this.outputs.includes(source.present) ? slot : source.present;
    return {concat: source.concat, present, rows: product(y.shape.slice(0, -2)), isTransposed};
  }

  private softmax(slot: number): {step: Step, zeroesNaN: boolean}|null {
    const step = this.producers.get(slot);
    if (step === undefined) return null;
    const {inputs: [x], outputs: [y]} = this.of(step);
    this.take(step, 1);
    if (step.opType === 'Softmax') return step.axis === -1 || step.axis === x.rank - 1 ? {step, zeroesNaN: false} : null;
    // A cast to float16 only loses precision.
    if (this.keepsMatrices(step) || (step.opType === 'Cast' && y.dtype === x.dtype)) return this.softmax(step.inputs[0]);
    const test = step.opType === 'Where' ? this.producers.get(step.inputs[0]) : undefined;
    if (test?.opType !== 'IsNaN' || test.inputs[0] !== step.inputs[2] || this.constantIn(step.inputs[1]) !== 0) return null;
    this.take(test, 1);
    const source = this.softmax(step.inputs[2]);
    return source && {step: source.step, zeroesNaN: true};
  }

  /** The product behind the logits. A scale must come before the masks, which it would otherwise scale too. */
  private scores(slot: number, mayBeMasked: boolean): Step|null {
    const step = this.producers.get(slot);
    if (step === undefined) return null;
    this.take(step, 1);
    if (step.opType === 'MatMul') return step.inputs.length === 2 ? step : null;
    if (this.keepsMatrices(step)) return this.scores(step.inputs[0], mayBeMasked);
    const scaled = this.scaledBy(step);
    if (scaled >= 0) return this.scores(step.inputs[scaled], false);
    const {inputs, outputs} = this.of(step);
    const at = step.opType === 'Add' ? Number(inputs[1].size > inputs[0].size) :
        step.opType === 'Where' ? [2, 1].findIndex(fill => this.constantIn(step.inputs[fill]) <= HIGHEST_FILL) + 1 || -1 : -1;
    if (!mayBeMasked || at < 0 || !sameNumbers(inputs[at].shape, outputs[0].shape)) return null;
    this.masks.unshift([step, at]);
    return this.scores(step.inputs[at], true);
  }

  private constantIn(slot: number): number {
    const value = this.constants[slot];
    return value !== undefined && isNumber(value) ? value.number() : NaN;
  }
}

/** Those whose pasts come from outside the routine, whose presents leave it, and whose other values only Shape reads. */
export function findCachedAttentions(
    {steps, outputs}: Routine, seen: ReadonlyMap<AnyStep, Seen>, constants: readonly (OnnxValue|undefined)[]): CachedAttention[] {
  // A step without a recipe has prepared its weights, and has other inputs than its node.
  const plain = steps.filter(step => seen.has(step) && (step as Step).recipe !== undefined) as Step[];
  const producers = new Map(plain.map(step => [step.outputs[0], step]));
  const made = new Set(steps.flatMap(step => step.outputs));
  const readers = new Map<number, AnyStep[]>();
  for (const step of steps) {
    for (const slot of step.inputs) (readers.get(slot) ?? readers.set(slot, []).get(slot))?.push(step);
  }
  const isClosed = ({pasts, presents, inner, steps: own, qkv, masks}: CachedAttention): boolean =>
      !pasts.some(slot => made.has(slot)) && !qkv.some(slot => inner.has(slot)) &&
      masks.every(([{inputs}, at]) => inputs.every((slot, i) => i === at || !inner.has(slot))) &&
      [...inner.keys()].every(slot => outputs.includes(slot) === presents.includes(slot) &&
          (readers.get(slot) ?? []).every(reader => own.has(reader) || (reader as Step).opType === 'Shape'));
  return [...producers.values()].filter(({opType, inputs}) => opType === 'MatMul' && inputs.length === 2)
      .flatMap(last => new Matcher(producers, seen, constants, outputs).match(last) ?? []).filter(isClosed);
}
