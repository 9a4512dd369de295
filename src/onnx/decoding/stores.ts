/**
 * Builds the steps of a routine for one token, with each attention on a store that has room to spare. A step before them opens the
 * stores and one after them makes the caches, so that nothing in between has a shape that depends on the text's length.
 */
import {engine, type NamedAttrMap, type NamedTensorMap, reshape, type Tensor} from '@tensorflow/tfjs-core';
import {ceilPowerOfTwo, range, sameNumbers} from '../../arithmetic';
import {check} from '../errors';
import {integers} from '../host';
import type {Scoring} from '../operators/causal_attention';
import {checkedBias} from '../operators/group_query_attention';
import {padOrCrop} from '../rearrange';
import {NO_SLOT, type Step} from '../slots';
import {type Routine, routineOf} from '../steps';
import {OnnxValue} from '../value';

/** Up to this many keys, one workgroup for each head takes less time than a second dispatch. */
const MOST_UNSPLIT_KEYS = 512;
const LEAST_BIAS_KEYS = 512;
const LABEL = 'its caches';

export type AnyStep = Routine['steps'][number];

export interface CachedLayer {
  /** Of the queries. */
  readonly heads: number;
  /** The slots of the keys and of the values. */
  readonly pasts: readonly number[];
  readonly presents: readonly number[];
}

export interface TokenAttention extends Scoring {
  /** Each has one token, and its heads follow its texts. */
  readonly qkv: readonly OnnxValue[];
  readonly headSize: number;
  readonly angles?: {readonly cos: OnnxValue, readonly sin: OnnxValue};
  readonly isInterleaved?: boolean;
  /** Whether the angles have a row for each text, and not one for each position. */
  readonly hasOwnAngles?: boolean;
  readonly zeroesNaN?: boolean;
  /** Of the result. */
  readonly shape: readonly number[];
}

export interface TokenRoutine {
  readonly routine: Routine;
  /** Of the steps for which that is known. */
  readonly isSteady: Map<AnyStep, boolean>;
}

/** The steps that these slots need, in their order. */
export function upstreamOf(steps: readonly AnyStep[], slots: readonly number[]): AnyStep[] {
  const wanted = new Set(slots);
  return [...steps].reverse().filter(({inputs, outputs}) => {
    const isNeeded = outputs.some(slot => slot !== NO_SLOT && wanted.has(slot));
    if (isNeeded) inputs.forEach(slot => wanted.add(slot));
    return isNeeded;
  }).reverse();
}

export function highestSlotIn({inputs, steps}: Routine): number {
  const highest = (slots: readonly number[]): number => slots.reduce((a, b) => Math.max(a, b), 0);
  return highest([...inputs, ...steps.map(step => highest([...step.outputs, ...'bodies' in step ? step.bodies.map(highestSlotIn) : []]))]);
}

function run<Result = Tensor[]>(kernel: string, inputs: object, attrs: object): Result {
  return engine().runKernel(kernel, inputs as NamedTensorMap, attrs as NamedAttrMap) as Result;
}

/** Zeros follow the keys, so that the shape changes only when the length doubles. */
function paddedBias(position: OnnxValue, bias: OnnxValue): OnnxValue {
  const keys = position.number() + 1;
  const own = checkedBias(bias, [bias.shape[0], bias.shape[1], 1, keys]);
  return padOrCrop(own, [0, 0, 0, 0], [0, 0, 0, Math.max(ceilPowerOfTwo(keys), LEAST_BIAS_KEYS) - keys]);
}

export class StoreSteps {
  private readonly steps: AnyStep[] = [];
  private readonly isSteady = new Map<AnyStep, boolean>();
  private readonly slotsByKey = new Map<string, number>();
  /** What must be computed though nothing reads it. */
  private readonly checks: number[] = [];
  private readonly results: number[] = [];
  private position = NO_SLOT;
  /** The slots of a room for each layer, then those of the sizes, of whether the text is long, and of the caches' shapes. */
  private opened: number[] = [];

  constructor(private readonly layers: readonly CachedLayer[], readonly newSlot: () => number) {}

  /** The slot of a list that starts with the count of texts. */
  get shapes(): number {
    return this.opened[this.layers.length + 2];
  }

  add(step: AnyStep, isSteady?: boolean): void {
    this.steps.push(step);
    if (isSteady !== undefined) this.isSteady.set(step, isSteady);
  }

  /** The slot of a value that is derived anew for each token. Layers mostly need the same ones, and `name` tells them apart. */
  shared(name: string, inputs: readonly number[], derive: Step['run']): number {
    const key = `${name} ${inputs.join()}`;
    if (!this.slotsByKey.has(key)) {
      this.slotsByKey.set(key, this.newSlot());
      this.add({label: LABEL, run: derive, inputs, outputs: [this.slotsByKey.get(key) as number]}, false);
    }
    return this.slotsByKey.get(key) as number;
  }

  keep(check: number): void {
    this.checks.push(check);
  }

  /** `position` is the slot of the row that the token gets. */
  open(position: number): void {
    const {layers} = this;
    const heads = layers.map(layer => layer.heads);
    const open = (at: OnnxValue, ...pasts: OnnxValue[]): OnnxValue[] => {
      const opened = run('OpenCaches', pasts.map(past => past.tensor()), {heads, position: at.number()});
      check(opened.length > 0, () => 'its caches are too large for a store');
      return [...opened.map(tensor => OnnxValue.of(tensor)), integers([Number(at.number() >= MOST_UNSPLIT_KEYS)]),
        integers(range(layers.length).flatMap(i => [pasts[2 * i].shape[0], pasts[2 * i].shape[1], pasts[2 * i].shape[3]]))];
    };
    this.position = position;
    this.opened = range(layers.length + 3).map(this.newSlot);
    this.add({label: LABEL, run: open, inputs: [position, ...layers.flatMap(({pasts}) => pasts)], outputs: this.opened}, false);
  }

  /** `bias` is the slot of a [texts or 1, heads or 1, 1, keys]. `describe` gets the values of the step's inputs. */
  attend(layer: number, step: Omit<Step, 'run'>, bias: number, describe: (...inputs: OnnxValue[]) => TokenAttention): void {
    const {heads} = this.layers[layer];
    const attend = (room: OnnxValue, sizes: OnnxValue, isLong: OnnxValue, shapes: OnnxValue, ...rest: OnnxValue[]): OnnxValue => {
      const [padded, ...inputs] = rest;
      const {qkv, headSize, angles, shape, isInterleaved = false, hasOwnAngles = false, zeroesNaN = false, ...scoring} =
          describe(...inputs);
      const [texts, kvHeads, storedSize] = shapes.numbers().slice(3 * layer);
      const counts = [heads, kvHeads, kvHeads];
      const hasOneToken = sameNumbers(qkv.map(({size}) => size), counts.map(count => texts * count * headSize));
      check(hasOneToken && headSize === storedSize && qkv[1].shape[0] === texts, () => 'it is not one token for its caches');
      const [q, k, v] = qkv.map((part, i) => reshape(part.tensor(), [texts, counts[i], headSize]));
      const tensors: NamedTensorMap = {q, k, v, sizes: sizes.tensor(), room: room.tensor()};
      if (angles !== undefined) Object.assign(tensors, {cos: angles.cos.tensor(), sin: angles.sin.tensor()});
      if (padded !== undefined) tensors.bias = checkedBias(padded, [texts, heads, 1, padded.shape[3]]).tensor();
      const attrs = {...scoring, isInterleaved, hasOwnAngles, zeroesNaN, isLong: isLong.number() === 1};
      return OnnxValue.of(reshape(run<Tensor>('AttendToCache', tensors, attrs), shape as number[]));
    };
    const padded = bias === NO_SLOT ? NO_SLOT : this.shared('padded', [this.position, bias], paddedBias);
    const result = step.outputs[0] === NO_SLOT ? this.newSlot() : step.outputs[0];
    this.results.push(result);
    const inputs = [this.opened[layer], ...this.opened.slice(this.layers.length), padded, ...step.inputs];
    this.add({label: step.label, run: attend, inputs, outputs: [result]}, true);
  }

  /** `length` is the slot of the rows of the new caches. */
  close(length: number, {inputs, outputs}: Pick<Routine, 'inputs'|'outputs'>): TokenRoutine {
    const layers = this.layers.length;
    const presents = this.layers.flatMap(layer => layer.presents);
    const others = outputs.filter(slot => !presents.includes(slot));
    const copies = others.map(this.newSlot);
    // The attentions' own results come last. They are inputs only so that they are computed.
    const close = (rows: OnnxValue, ...values: OnnxValue[]): OnnxValue[] =>
        run('CloseCaches', values.slice(0, -layers).map(value => value.tensor()), {layers, length: rows.number()})
            .map(tensor => OnnxValue.of(tensor));
    const read = [length, ...this.opened.slice(0, layers), ...others, ...this.results];
    this.add({label: LABEL, run: close, inputs: read, outputs: [...presents, ...copies]}, false);
    const given = outputs.map(slot => copies[others.indexOf(slot)] ?? slot);
    return {routine: routineOf(upstreamOf(this.steps, [...given, ...this.checks]), {inputs, outputs: given}), isSteady: this.isSteady};
  }
}
