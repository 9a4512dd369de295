/** Resize and its forerunner Upsample, one axis at a time, or on a faster path where one gives the same. */
import * as tf from '@tensorflow/tfjs-core';
import {clamp, range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {check, shapeText} from '../errors';
import {type ElementType, limitsOf} from '../file/element_types';
import {assertAtMost, assertBuildable, assertRank, MOST_ENTRIES} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {indexList, sizesIn} from '../values/host';
import {gather, withoutAxes, withRank} from '../values/rearrange';
import {where} from '../values/tensor_ops';
import {checkedAxes, OnnxValue, type Shape} from '../values/value';
import {cast, elementwise, fromFloats, scalarLike} from './elementwise';
import type {Operators, Run} from './operator';
import {interpolationTaps, nearestIndices, positionsOf, type ResizedAxis, ROUNDINGS, type Sampling, TRANSFORMS} from './resize_taps';
import {channelsLast} from './windows';

/** Whole repeats are a view, which the next kernel reads through. */
function nearestAlong(x: OnnxValue, axis: number, indices: Int32Array): OnnxValue {
  const repeats = indices.length / x.shape[axis];
  if (!Number.isInteger(repeats) || indices.some((source, i) => source !== Math.floor(i / repeats))) {
    return gather(x, indexList(indices), axis);
  }
  const position = x.positionOf(axis);
  return x.map(stored => {
    const repeated = tf.tile(tf.expandDims(stored, position + 1), range(x.rank + 1).map(i => i === position + 1 ? repeats : 1));
    return tf.reshape(repeated, stored.shape.map((size, i) => i === position ? indices.length : size));
  });
}

function interpolatedAlong(x: OnnxValue, axis: number, resized: ResizedAxis, sampling: Sampling): OnnxValue {
  const {indices, weights} = interpolationTaps(resized, sampling);
  const shape = [indices.length / resized.to, resized.to];
  const taps = gather(x, OnnxValue.of(tf.tensor(indices, shape, 'int32')), axis);
  const weighted = elementwise({tensors: tf.mul}, taps, withRank(OnnxValue.of(tf.tensor(weights, shape)), taps.rank - axis, 'after'));
  return withoutAxes(weighted.map(stored => tf.sum(stored, weighted.positionOf(axis), true)), [axis]);
}

function isUnchanged({from, to, exactTo, start, end}: ResizedAxis): boolean {
  return from === to && from === exactTo && start === 0 && end === 1;
}

/** Null where TF.js's own bilinear resize would give something else. */
function bilinear(x: OnnxValue, axes: readonly ResizedAxis[], {mode, transform, antialias}: Sampling): OnnxValue|null {
  const halfPixel = transform.includes('half_pixel') && transform !== 'tf_half_pixel_for_nn';
  if (mode !== 'linear' || x.rank !== 4 || !(halfPixel || transform === 'asymmetric' || transform === 'align_corners')) return null;
  const order = [channelsLast(4), range(4)].find(([batch, , , channels]) => isUnchanged(axes[batch]) && isUnchanged(axes[channels]));
  const planar = order?.slice(1, 3).map(axis => axes[axis]);
  if (!planar?.every(({from, to, exactTo}) => to > 1 && to === exactTo && (!antialias || to >= from))) return null;
  const image = x.tensor(order) as tf.Tensor4D;
  return OnnxValue.of(tf.image.resizeBilinear(image, [planar[0].to, planar[1].to], transform === 'align_corners', halfPixel), order);
}

function roundHalfAway(x: tf.Tensor): tf.Tensor {
  const isTie = tf.equal(tf.sub(x, tf.floor(x)), 0.5);
  return where(isTie, tf.add(x, tf.mul(tf.sign(x), 0.5)), tf.round(x));
}

function resized(x: OnnxValue, type: ElementType, axes: readonly ResizedAxis[], sampling: Sampling): OnnxValue {
  const shape = axes.map(({to}) => to);
  assertBuildable(shape);
  if (shape.includes(0)) return OnnxValue.of(tf.zeros(shape, x.dtype));
  check(x.size > 0, () => `the empty shape ${shapeText(x.shape)} cannot be resized`);
  // Shrinking first keeps every step small.
  const changed = range(x.rank).filter(axis => !isUnchanged(axes[axis])).sort((a, b) => shape[a] / x.shape[a] - shape[b] / x.shape[b]);
  for (const axis of changed) assertAtMost(shape[axis], MOST_ENTRIES, 'positions along one axis');
  if (sampling.mode === 'nearest') return changed.reduce((y, axis) => nearestAlong(y, axis, nearestIndices(axes[axis], sampling)), x);
  if (changed.length === 0) return x;
  const floats = cast(x, 'float32');
  if (sampling.antialias && x.dtype !== 'float32') {
    // As in Pillow and onnxruntime, each pass ends in integers, and the last axis goes first.
    const pass = (y: OnnxValue, axis: number): OnnxValue =>
        interpolatedAlong(y, axis, axes[axis], sampling).map(stored => tf.clipByValue(roundHalfAway(stored), ...limitsOf(type)));
    return cast(changed.sort((a, b) => b - a).reduce(pass, floats), x.dtype);
  }
  const result = bilinear(floats, axes, sampling) ?? changed.reduce((y, axis) => interpolatedAlong(y, axis, axes[axis], sampling), floats);
  // A cubic overshoots.
  return x.dtype === 'float32' ? result : result.map(stored => fromFloats(tf.clipByValue(stored, ...limitsOf(type)), x.dtype));
}

/** Outputs whose region of interest lies outside the input get `outside`. */
function extrapolated(x: OnnxValue, axes: readonly ResizedAxis[], sampling: Sampling, outside: number): OnnxValue {
  return axes.reduce((y, resizedAxis, axis) => {
    if (y.size === 0 || isUnchanged(resizedAxis)) return y;
    const inside = positionsOf(resizedAxis, sampling).map(position => Number(position >= 0 && position <= resizedAxis.from - 1));
    if (!inside.includes(0)) return y;
    const mask = withRank(OnnxValue.of(tf.tensor(new Uint8Array(inside), [inside.length], 'bool')), x.rank - axis, 'after');
    return elementwise({tensors: (isInside, a) => where(isInside, a, scalarLike(a, outside))}, mask, y);
  }, x);
}

type Lengths = Pick<ResizedAxis, 'to'|'exactTo'>;

/** The product is rounded to float32 first, so that 10 * 0.7 is 7. */
function scaledLength(from: number, scale: number): Lengths {
  check(scale > 0 && Number.isFinite(scale), () => `a scale is ${scale}`);
  const to = Math.floor(Math.fround(from * scale));
  return {to, exactTo: Math.fround(from * scale) === to ? to : from * scale};
}

function fittedLengths(from: Shape, sizes: Shape, policy: 'stretch'|'not_larger'|'not_smaller'): Lengths[] {
  if (policy === 'stretch') return sizes.map(to => ({to, exactTo: to}));
  const scale = (policy === 'not_larger' ? Math.min : Math.max)(...sizes.map((size, i) => size / from[i]));
  return from.map(size => ({to: Math.round(size * scale), exactTo: size * scale}));
}

function axesOf(x: OnnxValue, named: Shape, lengths: readonly Lengths[], region: Shape = []): ResizedAxis[] {
  check(lengths.length === named.length, () => `it has ${lengths.length} scales or sizes for ${named.length} axes`);
  return x.shape.map((from, axis) => {
    const i = named.indexOf(axis);
    if (i < 0) return {from, to: from, exactTo: from, start: 0, end: 1};
    return {from, ...lengths[i], start: region[i] ?? 0, end: region[i + named.length] ?? 1};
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
    const scales = required(scalesInput?.numbers() ?? fixedScales, 'scales');
    assertRank(scales.length);
    check(!onlyGrows || scales.every(scale => scale >= 1), () => `its scales ${shapeText(scales)} must be at least 1`);
    return resized(x, type, axesOf(x, range(x.rank), scales.map((scale, axis) => scaledLength(x.shape[axis], scale))), sampling);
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
  const spansWholeSize = ({from, to}: ResizedAxis): boolean =>
      crops || (sampling.transform === 'align_corners' && (to >= from || roundsFirst));
  return (x, roi?: OnnxValue, scales?: OnnxValue, sizes?: OnnxValue) => {
    const named = checkedAxes(givenAxes ?? range(x.rank), x.rank);
    const from = named.map(axis => x.shape[axis]);
    check(!scales?.size || !sizes?.size, () => 'it has both scales and sizes');
    assertRank(scales?.size ?? 0);
    const lengths = sizes !== undefined && sizes.size > 0 ?
        fittedLengths(from, pinned(sizesIn(sizes)), policy) :
        required(scales, 'scales').numbers().map((scale, i) => scaledLength(from[i], scale));
    const region = crops ? required(roi, 'roi').numbers() : undefined;
    check(region === undefined || (region.length === 2 * named.length && region.every(Number.isFinite)), () =>
        `its roi does not suit ${named.length} axes`);
    const axes = axesOf(x, named, lengths, region).map(axis => spansWholeSize(axis) ? {...axis, exactTo: axis.to} : axis);
    const result = resized(x, type, axes, sampling);
    return crops ? extrapolated(result, axes, sampling, clamp(outside, ...limitsOf(type))) : result;
  };
}

export const RESIZES: Operators = {Resize: node => (node.opset < 11 ? upsample : resize)(node), Upsample: upsample};
