/** Resize and its forerunner Upsample, one axis at a time, or on a faster path where one gives the same. */
import * as tf from '@tensorflow/tfjs-core';
import {clamp, range} from '../../arithmetic';
import {decide, derive, fieldOf, isSymbolic, now, pinned} from '../../symbolic/derived';
import {atMost, type Dim, type Dims, equal, exactQuotient, multiply, productOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {type ElementType, limitsOf} from '../file/element_types';
import {assertAtMost, assertBuildable, assertRank, MOST_ENTRIES} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {indexTable, sizesIn} from '../values/host';
import {ownKernel} from '../values/own_kernel';
import {gather, withoutAxes, withRank} from '../values/rearrange';
import {clipTensor, dimsOf, fillTensor, reshapeTensor, tableTensor, tileTensor, where} from '../values/tensor_ops';
import {checkedAxes, OnnxValue, type Shape} from '../values/value';
import {cast, elementwise, fromFloats, scalarLike} from './elementwise';
import type {Operators, Run} from './operator';
import {
  interpolationTaps, isUnchanged, lineOf, nearestIndices, positionsOf, type ResizedAxis, ROUNDINGS, type Sampling, tapCountOf,
  TRANSFORMS,
} from './resize_taps';
import {channelsLast} from './windows';

type Axis = ResizedAxis<Dim>;

/** What a cubic needs for the longest axis. */
const MOST_WEIGHTS = 4 * MOST_ENTRIES;

/** Resizing an axis is right even where its length stays, so only leaving it alone needs a guard. */
function staysAsItIs(axis: Axis): boolean {
  const {from, to, exactTo, start, end} = axis;
  return (from === to && from === exactTo && start === 0 && end === 1) || (isUnchanged(now(axis)) && decide(isUnchanged, axis));
}

/** How often a nearest resize repeats each element, if that is all it does at every size. */
function repeatsOf(axis: Axis, sampling: Sampling): Dim|null {
  if (axis.from === 1) return axis.to;
  const repeats = exactQuotient(axis.to, axis.from);
  if (typeof repeats !== 'number') return null;
  // The other transforms place the outputs of every element alike, so a short axis stands for all.
  const isPeriodic = axis.to === axis.exactTo && !['align_corners', 'tf_crop_and_resize'].includes(sampling.transform);
  if (isSymbolic(axis) && !isPeriodic) return null;
  const sample = isSymbolic(axis) ? {from: 3, to: 3 * repeats, exactTo: 3 * repeats, start: 0, end: 1} : axis as ResizedAxis;
  return nearestIndices(sample, sampling).every((source, i) => source === Math.floor(i / repeats)) ? repeats : null;
}

/** A view, which the next kernel reads through. */
function repeatedAlong(x: OnnxValue, axis: number, repeats: Dim): OnnxValue {
  const position = x.positionOf(axis);
  return x.map(stored => {
    const repeated = tileTensor(tf.expandDims(stored, position + 1), range(x.rank + 1).map(i => i === position + 1 ? repeats : 1));
    return reshapeTensor(repeated, dimsOf(stored).map((size, i) => i === position ? multiply(size, repeats) : size));
  });
}

function interpolatedAlong(x: OnnxValue, axis: number, resized: Axis, sampling: Sampling): OnnxValue {
  const shape = [tapCountOf(resized, sampling), resized.to];
  assertAtMost(productOf(shape), MOST_WEIGHTS, 'weights along one axis');
  const tables = derive(interpolationTaps, resized, sampling);
  const taps = gather(x, OnnxValue.of(tableTensor(fieldOf(tables, 'indices'), shape, 'int32')), axis);
  const weights = OnnxValue.of(tableTensor(fieldOf(tables, 'weights'), shape, 'float32'));
  const weighted = elementwise({tensors: tf.mul}, taps, withRank(weights, taps.rank - axis, 'after'));
  return withoutAxes(weighted.map(stored => tf.sum(stored, weighted.positionOf(axis), true)), [axis]);
}

const isGrowing = (from: number, exactTo: number): boolean => exactTo >= from;

/** `image` gives [batch, rows, columns, channels]. Undefined where this backend's own kernel cannot be used. */
function onOwnKernel(image: () => tf.Tensor, axes: readonly Axis[], sampling: Sampling): tf.Tensor|undefined {
  const {mode, antialias} = sampling;
  const lines = axes.map(axis => lineOf(axis, sampling));
  const suits = ({from, exactTo}: Axis): boolean =>
      atMost(from, MOST_ENTRIES) && (mode === 'nearest' || !antialias || decide(isGrowing, from, exactTo));
  if (mode === 'cubic' || lines.includes(null) || !axes.every(suits)) return undefined;
  const [from, to] = [axes.map(axis => axis.from), axes.map(axis => axis.to)];
  const resize = {interpolation: mode === 'linear' ? 'bilinear' : mode, from, to, lines};
  return ownKernel('Resize', {x: image()}, {resize} as unknown as tf.NamedAttrMap);
}

function resizedAlong(x: OnnxValue, axis: number, resized: Axis, sampling: Sampling): OnnxValue {
  const repeats = sampling.mode === 'nearest' ? repeatsOf(resized, sampling) : null;
  if (repeats !== null) return repeatedAlong(x, axis, repeats);
  const [dims, position] = [x.inStoredOrder(x.dims), x.positionOf(axis)];
  const [outer, inner] = [dims.slice(0, position), dims.slice(position + 1)];
  const image = (): tf.Tensor => reshapeTensor(x.tensor(x.order), [productOf(outer), 1, resized.from, productOf(inner)]);
  const result = x.isOnHost ? undefined : onOwnKernel(image, [unchangedAxis(1), resized], sampling);
  if (result !== undefined) return OnnxValue.of(reshapeTensor(result, [...outer, resized.to, ...inner]), x.order);
  if (sampling.mode !== 'nearest') return interpolatedAlong(x, axis, resized, sampling);
  return gather(x, indexTable(derive(nearestIndices, resized, sampling), resized.to), axis);
}

/** Undefined where TF.js's own bilinear resize would give something else. */
function onCoreKernel(image: () => tf.Tensor, axes: readonly Axis[], {mode, transform, antialias}: Sampling): tf.Tensor|undefined {
  const halfPixel = transform.includes('half_pixel') && transform !== 'tf_half_pixel_for_nn';
  if (mode !== 'linear' || !(halfPixel || transform === 'asymmetric' || transform === 'align_corners')) return undefined;
  const planar = isSymbolic(axes) ? null : pinned(axes);
  if (!planar?.every(({from, to, exactTo}) => to > 1 && to === exactTo && (!antialias || to >= from))) return undefined;
  return tf.image.resizeBilinear(image() as tf.Tensor4D, [planar[0].to, planar[1].to], transform === 'align_corners', halfPixel);
}

/** Both axes of an image in one kernel. Null where there is none for them, or where views or one axis alone do as well. */
function resizedAsImage(x: OnnxValue, axes: readonly Axis[], changed: Shape, sampling: Sampling): OnnxValue|null {
  const order = [channelsLast(4), range(4)].find(([batch, , , last]) => !changed.includes(batch) && !changed.includes(last));
  if (x.rank !== 4 || order === undefined) return null;
  const onlyRepeats = (): boolean => changed.every(axis => repeatsOf(axes[axis], sampling) !== null);
  if (sampling.mode === 'nearest' && (x.isOnHost || changed.length < 2 || onlyRepeats())) return null;
  const [image, planar] = [() => x.tensor(order), order.slice(1, 3).map(axis => axes[axis])];
  const result = onOwnKernel(image, planar, sampling) ?? onCoreKernel(image, planar, sampling);
  return result === undefined ? null : OnnxValue.of(result, order);
}

function roundHalfAway(x: tf.Tensor): tf.Tensor {
  const isTie = tf.equal(tf.sub(x, tf.floor(x)), 0.5);
  return where(isTie, tf.add(x, tf.mul(tf.sign(x), 0.5)), tf.round(x));
}

function resized(x: OnnxValue, type: ElementType, axes: readonly Axis[], sampling: Sampling): OnnxValue {
  const shape = axes.map(({to}) => to);
  assertBuildable(shape);
  if (equal(productOf(shape), 0)) return OnnxValue.of(fillTensor(shape, 0, x.dtype));
  check(!x.isEmpty, () => `the empty shape ${shapeText(x.dims)} cannot be resized`);
  // Shrinking first keeps every step small.
  const growthOf = (axis: number): number => now(shape[axis]) / now(x.dims[axis]);
  const changed = range(x.rank).filter(axis => !staysAsItIs(axes[axis])).sort((a, b) => growthOf(a) - growthOf(b));
  if (changed.length === 0) return x;
  for (const axis of changed) assertAtMost(shape[axis], MOST_ENTRIES, 'positions along one axis');
  const sampled = (input: OnnxValue): OnnxValue =>
      resizedAsImage(input, axes, changed, sampling) ?? changed.reduce((y, axis) => resizedAlong(y, axis, axes[axis], sampling), input);
  if (sampling.mode === 'nearest') return sampled(x);
  const floats = cast(x, 'float32');
  if (sampling.antialias && x.dtype !== 'float32') {
    // As in Pillow and onnxruntime, each pass ends in integers, and the last axis goes first.
    const pass = (y: OnnxValue, axis: number): OnnxValue =>
        interpolatedAlong(y, axis, axes[axis], sampling).map(stored => clipTensor(roundHalfAway(stored), ...limitsOf(type)));
    return cast(changed.sort((a, b) => b - a).reduce(pass, floats), x.dtype);
  }
  const result = sampled(floats);
  // A cubic overshoots.
  return x.dtype === 'float32' ? result : result.map(stored => fromFloats(clipTensor(stored, ...limitsOf(type)), x.dtype));
}

function insideOf(axis: ResizedAxis, sampling: Sampling): Uint8Array {
  return new Uint8Array(positionsOf(axis, sampling).map(position => Number(position >= 0 && position <= axis.from - 1)));
}

const hasZero = (mask: Uint8Array): boolean => mask.includes(0);

/** Outputs whose region of interest lies outside the input get `outside`. */
function extrapolated(x: OnnxValue, axes: readonly Axis[], sampling: Sampling, outside: number): OnnxValue {
  return axes.reduce((y, resizedAxis, axis) => {
    if (y.isEmpty || staysAsItIs(resizedAxis)) return y;
    const inside = derive(insideOf, resizedAxis, sampling);
    const staysWithin = [resizedAxis.start, resizedAxis.end].every(share => atMost(0, share) && atMost(share, 1));
    if ((staysWithin || !isSymbolic(inside)) && !decide(hasZero, inside)) return y;
    const mask = withRank(OnnxValue.of(tableTensor(inside, [resizedAxis.to], 'bool')), x.rank - axis, 'after');
    return elementwise({tensors: (isInside, a) => where(isInside, a, scalarLike(a, outside))}, mask, y);
  }, x);
}

type Lengths = Pick<Axis, 'to'|'exactTo'|'scale'>;

const isScale = (scale: number): boolean => scale > 0 && Number.isFinite(scale);
/** The product is rounded to float32 first, so that 10 * 0.7 is 7. */
const roundedLength = (from: number, scale: number): number => Math.floor(Math.fround(from * scale));
const exactLength = (from: number, scale: number, to: number): number => Math.fround(from * scale) === to ? to : from * scale;

function scaledLength(from: Dim, scale: Dim): Lengths {
  check(decide(isScale, scale), () => `a scale is ${scale}`);
  if (Number.isInteger(scale)) return {to: multiply(from, scale), exactTo: multiply(from, scale)};
  const to = derive(roundedLength, from, scale);
  return {to, exactTo: derive(exactLength, from, scale, to), scale};
}

type Policy = 'stretch'|'not_larger'|'not_smaller';

function fittedLength(from: Shape, sizes: Shape, policy: Policy, axis: number): number {
  return from[axis] * (policy === 'not_larger' ? Math.min : Math.max)(...sizes.map((size, i) => size / from[i]));
}

function fittedLengths(from: Dims, sizes: Dims, policy: Policy): Lengths[] {
  if (policy === 'stretch') return sizes.map(to => ({to, exactTo: to}));
  return from.map((_, axis) => derive(fittedLength, from, sizes, policy, axis))
      .map(exactTo => ({to: derive(Math.round, exactTo), exactTo}));
}

function unchangedAxis(from: Dim): Axis {
  return {from, to: from, exactTo: from, start: 0, end: 1};
}

function axesOf(x: OnnxValue, named: Shape, lengths: readonly Lengths[], region: Dims = []): Axis[] {
  check(lengths.length === named.length, () => `it has ${lengths.length} scales or sizes for ${named.length} axes`);
  return x.dims.map((from, axis) => {
    const i = named.indexOf(axis);
    return i < 0 ? unchangedAxis(from) : {from, ...lengths[i], start: region[i] ?? 0, end: region[i + named.length] ?? 1};
  });
}

function keysOf<Key extends string>(table: Readonly<Record<Key, unknown>>): Key[] {
  return Object.keys(table) as Key[];
}

function upsample(node: GraphNode): Run {
  const mode = node.choice('mode', ['nearest', 'linear', 'bilinear']) === 'nearest' ? 'nearest' : 'linear';
  const sampling = {mode, transform: 'asymmetric', rounding: null, cubicCoefficient: 0, excludesOutside: false, antialias: false} as const;
  const [fixedScales, type, onlyGrows] = [node.floats('scales'), node.resultType, node.opType === 'Upsample'];
  return (x, scalesInput?: OnnxValue) => {
    const scales = required(scalesInput?.symbolicNumbers() ?? fixedScales, 'scales');
    assertRank(scales.length);
    check(!onlyGrows || scales.every(scale => atMost(1, scale)), () => `its scales ${shapeText(scales)} must be at least 1`);
    return resized(x, type, axesOf(x, range(x.rank), scales.map((scale, axis) => scaledLength(x.dims[axis] ?? 0, scale))), sampling);
  };
}

function resize(node: GraphNode): Run {
  const sampling: Sampling = {
    mode: node.choice('mode', ['nearest', 'linear', 'cubic']),
    transform: node.choice('coordinate_transformation_mode', keysOf(TRANSFORMS)),
    rounding: node.choice('nearest_mode', keysOf(ROUNDINGS)),
    cubicCoefficient: node.float('cubic_coeff_a') ?? -0.75,
    excludesOutside: node.flag('exclude_outside'),
    antialias: node.flag('antialias'),
  };
  const [givenAxes, outside] = [node.ints('axes'), node.float('extrapolation_value') ?? 0];
  const policy = node.choice('keep_aspect_ratio_policy', ['stretch', 'not_larger', 'not_smaller']);
  const [crops, roundsFirst] = [sampling.transform === 'tf_crop_and_resize', node.producer === 'pytorch' || node.opset >= 19];
  const type = node.resultType;
  // A span from corner to corner has the output's whole size, as in PyTorch and onnxruntime. Yet ONNX's own tests
  // of older opsets shrink with align_corners over the size before rounding.
  const spansWholeSize = ({from, to, exactTo}: Axis): boolean =>
      to === exactTo || crops || (sampling.transform === 'align_corners' && (roundsFirst || atMost(from, to)));
  return (x, roi?: OnnxValue, scales?: OnnxValue, sizes?: OnnxValue) => {
    const named = checkedAxes(givenAxes ?? range(x.rank), x.rank);
    const from = named.map(axis => x.dims[axis]);
    check(!scales?.size || !sizes?.size, () => 'it has both scales and sizes');
    assertRank(scales?.size ?? 0);
    const lengths = sizes !== undefined && sizes.size > 0 ?
        fittedLengths(from, sizesIn(sizes), policy) :
        required(scales, 'scales').symbolicNumbers().map((scale, i) => scaledLength(from[i] ?? 0, scale));
    const region = crops ? required(roi, 'roi').symbolicNumbers() : undefined;
    check(region === undefined || (region.length === 2 * named.length && region.every(share => decide(Number.isFinite, share))), () =>
        `its roi does not suit ${named.length} axes`);
    const axes = axesOf(x, named, lengths, region).map(axis => spansWholeSize(axis) ? {...axis, exactTo: axis.to} : axis);
    const result = resized(x, type, axes, sampling);
    return crops ? extrapolated(result, axes, sampling, clamp(outside, ...limitsOf(type))) : result;
  };
}

export const RESIZES: Operators = {Resize: node => (node.opset < 11 ? upsample : resize)(node), Upsample: upsample};
