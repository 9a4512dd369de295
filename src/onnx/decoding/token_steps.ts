/**
 * The steps of a graph for one token, with each GroupQueryAttention on a store that has room to spare. A step before them opens the
 * stores and one after them makes the caches, so that nothing in between has a shape that depends on the text's length.
 */
import {engine, type NamedAttrMap, type NamedTensorMap, reshape as reshapeTensor, type Tensor} from '@tensorflow/tfjs-core';
import {ceilPowerOfTwo, range, sameNumbers} from '../../arithmetic';
import {check} from '../errors';
import {integers} from '../host';
import {assertHasAngles, checkedBias, type GroupQuery, Input, scoringOf, splitHeads} from '../operators/group_query_attention';
import {anglesAt, assertAnglesFit, positionsOfTokens} from '../operators/rotary';
import {padOrCrop} from '../rearrange';
import {NO_SLOT, type Step} from '../slots';
import {type Routine, routineOf} from '../steps';
import {OnnxValue} from '../value';

/** Up to this many keys, one workgroup for each head takes less time than a second dispatch. */
const MOST_UNSPLIT_KEYS = 512;
const LEAST_BIAS_KEYS = 512;

export type AttentionStep = Step&{readonly groupQuery: GroupQuery};

export function slotOf({inputs}: Step, input: Input): number {
  return inputs[input] ?? NO_SLOT;
}

export function pastsOf(step: Step): number[] {
  return [slotOf(step, Input.PastKey), slotOf(step, Input.PastValue)];
}

function run<Result = Tensor[]>(kernel: string, inputs: object, attrs: object): Result {
  return engine().runKernel(kernel, inputs as NamedTensorMap, attrs as NamedAttrMap) as Result;
}

/** Gives a room for each layer, then the sizes. */
function opening(heads: readonly number[]): Step['run'] {
  return (position: OnnxValue, ...pasts: OnnxValue[]) => {
    const opened = run('OpenCaches', pasts.map(past => past.tensor()), {heads, position: position.number()});
    check(opened.length > 0, () => 'its caches are too large for a store');
    const isLong = integers([Number(position.number() >= MOST_UNSPLIT_KEYS)]);
    const shapes = heads.map((_, i) => integers(pasts[2 * i].shape.filter((_, axis) => axis !== 2)));
    return [...opened.map(tensor => OnnxValue.of(tensor)), isLong, ...shapes];
  };
}

/** Zeros follow the keys, so that the shape changes only when the length doubles. */
function paddedBias(position: OnnxValue, bias: OnnxValue): OnnxValue {
  const keys = position.number() + 1;
  const own = checkedBias(bias, [bias.shape[0], bias.shape[1], 1, keys]);
  return padOrCrop(own, [0, 0, 0, 0], [0, 0, 0, Math.max(ceilPowerOfTwo(keys), LEAST_BIAS_KEYS) - keys]);
}

function attending(attributes: GroupQuery, hasOwnAngles: boolean): Step['run'] {
  const {heads, kvHeads, isInterleaved} = attributes;
  return (room: OnnxValue, sizes: OnnxValue, isLong: OnnxValue, cacheShape: OnnxValue, ...inputs: OnnxValue[]) => {
    const [query, key, value, cos, sin, bias] = inputs;
    const parts = splitHeads(attributes, query, key, value);
    const [texts, tokens, , headSize] = parts[0].shape;
    check(tokens === 1 && sameNumbers(cacheShape.numbers(), [texts, kvHeads, headSize]), () => 'it is not one token for its caches');
    const [q, k, v] = parts.map(part => reshapeTensor(part.tensor(), [texts, -1, headSize]));
    const tensors: NamedTensorMap = {q, k, v, sizes: sizes.tensor(), room: room.tensor()};
    if (cos !== undefined) {
      assertAnglesFit(cos, sin, headSize);
      Object.assign(tensors, {cos: cos.tensor(), sin: sin.tensor()});
    }
    if (bias !== undefined) tensors.bias = checkedBias(bias, [texts, heads, 1, bias.shape[3]]).tensor();
    const attrs = {...scoringOf(attributes, headSize), isInterleaved, hasOwnAngles, isLong: isLong.number() === 1};
    return OnnxValue.of(run<Tensor>('AttendToCache', tensors, attrs));
  };
}

/** The attentions' own results come last. They are inputs only so that they are computed. */
function closing(layers: number): Step['run'] {
  return (length: OnnxValue, ...inputs: OnnxValue[]) =>
      run('CloseCaches', inputs.slice(0, -layers).map(input => input.tensor()), {layers, length: length.number()})
          .map(tensor => OnnxValue.of(tensor));
}

export interface TokenRoutine {
  /** After the graph's own inputs it takes the token's position, and the rows of the new caches. */
  readonly routine: Routine;
  /** The attentions are steady, and the other steps that it adds must run for each token. The graph's own are listed if that is plain. */
  readonly isSteady: ReadonlyMap<Step, boolean>;
}

/** Each of `layers` has pasts that are inputs of the graph, and presents that only the caller gets. The `growing` inputs change shape. */
export function tokenRoutineOf(
    main: Routine, layers: readonly AttentionStep[], growing: ReadonlySet<number>, firstFreeSlot: number): TokenRoutine {
  let nextSlot = firstFreeSlot;
  const newSlots = (count: number): number[] => range(count).map(() => nextSlot++);
  const [position, length, sizes, isLong] = newSlots(4);
  const [rooms, shapes] = [newSlots(layers.length), newSlots(layers.length)];
  const label = 'its caches';
  const steps: Routine['steps'][number][] = [{
    label, run: opening(layers.map(({groupQuery}) => groupQuery.heads)), inputs: [position, ...layers.flatMap(pastsOf)],
    outputs: [...rooms, sizes, isLong, ...shapes],
  }];
  const sharedSlots = new Map<string, number>();
  /** Layers mostly have the same tables and the same bias. */
  const shared = (name: string, inputs: number[], derive: Step['run']): number => {
    const key = name + inputs.join();
    if (!sharedSlots.has(key)) {
      steps.push({label, run: derive, inputs, outputs: [nextSlot]});
      sharedSlots.set(key, nextSlot++);
    }
    return sharedSlots.get(key) as number;
  };
  const anglesFor = (layer: AttentionStep): number[] => {
    const tables = [slotOf(layer, Input.Cos), slotOf(layer, Input.Sin)];
    const ids = slotOf(layer, Input.PositionIds);
    if (!layer.groupQuery.rotates) return [NO_SLOT, NO_SLOT];
    if (ids !== NO_SLOT) {
      return tables.map(table => shared('rows', [table, ids, shapes[0]], (all: OnnxValue, given: OnnxValue, shape: OnnxValue) =>
          anglesAt(all, positionsOfTokens(given, shape.numbers()[0], 1))));
    }
    shared('check', [position, tables[0]], (at: OnnxValue, cos: OnnxValue) => {
      assertHasAngles(cos, at.number() + 1);
      return at;
    });
    return tables;
  };
  const attentions = new Set<Step>();
  const results: number[] = [];
  for (const step of main.steps) {
    const i = layers.indexOf(step as AttentionStep);
    if (i < 0) {
      steps.push(step);
      continue;
    }
    const layer = layers[i];
    const givenBias = slotOf(layer, Input.Bias);
    const bias = givenBias === NO_SLOT ? NO_SLOT : shared('bias', [position, givenBias], paddedBias);
    const attention = {
      label: layer.label,
      run: attending(layer.groupQuery, slotOf(layer, Input.PositionIds) !== NO_SLOT),
      inputs: [rooms[i], sizes, isLong, shapes[i], ...layer.inputs.slice(0, Input.PastKey), ...anglesFor(layer), bias],
      outputs: [results[i] = layer.outputs[0] === NO_SLOT ? nextSlot++ : layer.outputs[0]],
    };
    attentions.add(attention);
    steps.push(attention);
  }
  const presents = layers.flatMap(({outputs}) => outputs.slice(1, 3));
  const others = main.outputs.filter(slot => !presents.includes(slot));
  const copies = newSlots(others.length);
  steps.push({label, run: closing(layers.length), inputs: [length, ...rooms, ...others, ...results], outputs: [...presents, ...copies]});
  const outputs = main.outputs.map(slot => copies[others.indexOf(slot)] ?? slot);
  const needed = upstreamOf(steps, [...outputs, ...sharedSlots.values()]);
  const given = new Set(main.steps);
  const isSteady = new Map(steps.filter(step => !given.has(step)).map(step => [step as Step, attentions.has(step as Step)]));
  const own = needed.filter(step => given.has(step)) as Step[];
  // Then no call need be watched first. A control step has no opType, and nor has one on sequences.
  if (own.every(({opType, inputs}) => opType !== undefined && !inputs.some(slot => growing.has(slot)))) {
    for (const step of own) isSteady.set(step, true);
  }
  return {routine: routineOf(needed, {inputs: [...main.inputs, position, length], outputs}), isSteady};
}

/** The steps that these slots need, in their order. */
export function upstreamOf(steps: Routine['steps'], slots: readonly number[]): Routine['steps'] {
  const wanted = new Set(slots);
  return [...steps].reverse().filter(({inputs, outputs}) => {
    const isNeeded = outputs.some(slot => slot !== NO_SLOT && wanted.has(slot));
    if (isNeeded) inputs.forEach(slot => wanted.add(slot));
    return isNeeded;
  }).reverse();
}
