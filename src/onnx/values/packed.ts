/**
 * Weights that stay on the GPU as the file has them. They are ordinary tensors to every op, but any op's result has 32 bits an
 * element. The functions here keep a packed weight packed, and compose the same values of standard ops for any other tensor or backend.
 */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {range} from '../../arithmetic';
import {CODE_TABLES} from '../../loader_kernels';
import {isSymbolic} from '../../symbolic/derived';
import {ceilDivide, type Dim, type Dims, equal, least, multiply, productOf, sameDims} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {broadcastTo, gather, reshape, sliceAxis} from './rearrange';
import {dimsOf, reshapeTensor} from './tensor_ops';
import {OnnxValue, type Order, type Shape} from './value';

function runPacked(name: string, inputs: tf.NamedTensorMap, attrs: object = {}): tf.Tensor|undefined {
  // What follows a model's sizes is no weight.
  if (!(tf.backend() instanceof WebGPUCustomBackend) || Object.values(inputs).some(input => isSymbolic(dimsOf(input)))) return undefined;
  return [tf.engine().runKernel(name, inputs, attrs as tf.NamedAttrMap)].flat()[0];
}

/** `format` is the name of an element type. Undefined on other backends. The bytes are not kept. */
export function packedTensor(bytes: Uint8Array, format: string, shape: Shape): tf.Tensor|undefined {
  return runPacked('PackedFromBytes', {}, {bytes, format, shape});
}

/** On this backend only. It holds anything until `writeWeight` has filled it. */
export function unfilledTensor(format: string, shape: Shape): tf.Tensor {
  return runPacked('PackedUnfilled', {}, {format, shape}) as tf.Tensor;
}

/** On this backend only. The parts are seen as `rows` rows of whole words, which are put side by side. */
export function joinedTensor(parts: readonly tf.Tensor[], rows: number, format: string, shape: Shape): tf.Tensor {
  return runPacked('PackedConcat', Object.fromEntries(parts.entries()), {rows, format, shape}) as tf.Tensor;
}

/** As `x.tensor(order)`, for a weight that is rearranged once and then kept. */
export function transposedWeights(x: OnnxValue, order: Order): tf.Tensor {
  const perm = order.map(axis => x.order.indexOf(axis));
  const longAxes = perm.filter(position => x.dims[x.order[position]] !== 1);
  const moves = !x.isOnHost && longAxes.some((position, i, all) => position < all[i - 1]);
  return (moves ? runPacked('PackedTranspose', {x: x.tensor(x.order)}, {perm}) : undefined) ?? x.tensor(order);
}

/** The same weights. Where they are packed, a product with them may round its other operand to 8 bits. */
export function allowingRounding(weights: tf.Tensor): tf.Tensor {
  return runPacked('PackedAllowingRounding', {x: weights}) ?? weights;
}

/** Each byte's codes along a new last axis. `places` are their shifts, in codes. */
function composedCodes(bytes: tf.Tensor, bits: number, places: readonly number[]): tf.Tensor {
  const whole = (number: number): tf.Tensor => tf.scalar(number, 'int32');
  return tf.stack(places.map(place => tf.mod(tf.floorDiv(bytes, whole(2 ** (place * bits))), whole(2 ** bits))), bytes.rank);
}

/** From bytes to the unsigned integers of 2, 4 or 8 bits in them, low bits first, along the last axis. */
export function codesOfBytes(x: OnnxValue, bits: number): OnnxValue {
  if (bits === 8) return x;
  const [bytes, shape] = [x.tensor(), [...x.dims.slice(0, -1), multiply(x.dims[x.rank - 1], 8 / bits)]];
  return OnnxValue.of(runPacked('PackedCodesOfBytes', {x: bytes}, {format: `uint${bits}`, shape}) ??
      reshapeTensor(composedCodes(bytes, bits, range(8 / bits)), shape));
}

/** From bytes to a vector of the first `count` floats of four bits in them, high bits first. */
export function floatsOfBytes(x: OnnxValue, format: keyof typeof CODE_TABLES, count: number): OnnxValue {
  const bytes = x.tensor();
  const packed = runPacked('PackedCodesOfBytes', {x: bytes}, {format, shape: [count]});
  if (packed !== undefined) return OnnxValue.of(packed);
  const codes = reshape(OnnxValue.of(composedCodes(bytes, 4, [1, 0])), [multiply(x.count, 2)]);
  return gather(OnnxValue.of(tf.tensor1d(CODE_TABLES[format])), sliceAxis(codes, 0, 0, count), 0);
}

/** Scales or zero points, and which elements share one. */
interface Parameter {
  readonly values: OnnxValue;
  readonly by: 'tensor'|'axis'|'block';
  readonly axis: number;
  readonly block: Dim;
}

function parameterOf(x: OnnxValue, values: OnnxValue, name: string, givenAxis: number, block: number, padded: number): Parameter {
  if (equal(values.count, 1) && (values.rank <= 1 || block === 0)) return {values, by: 'tensor', axis: 0, block: 1};
  const axis = x.axis(givenAxis);
  const withBlocks = (count: Dim): Dims => x.dims.map((size, i) => i === axis ? count : size);
  const blocks = ceilDivide(x.dims[axis], Math.max(block, 1));
  const needed = block === 0 ? [blocks] : withBlocks(blocks);
  check(sameDims(values.dims, needed) || (block > 0 && sameDims(values.dims, withBlocks(multiply(ceilDivide(blocks, padded), padded)))),
      () => `its ${name} has the shape ${shapeText(values.dims)}, and data of shape ${shapeText(x.dims)} needs ${shapeText(needed)}`);
  return {values, by: block === 0 ? 'axis' : 'block', axis, block: block === 0 ? 1 : least(block, x.dims[axis]) || 1};
}

/** The parameter as the kernel takes it, in the order in which x is stored. */
function spreadOver(x: OnnxValue, {values, by, axis, block}: Parameter): [tf.Tensor, object] {
  if (by === 'tensor') return [values.tensor(), {by, length: 1, inner: 1, block, blocks: 1}];
  const inner = productOf(x.inStoredOrder(x.dims).slice(x.positionOf(axis) + 1));
  const [tensor, blocks] = by === 'axis' ? [values.tensor(), values.count] : [values.tensor(x.order), values.dims[axis]];
  return [tensor, {by, length: x.dims[axis], inner, block, blocks}];
}

/** The parameter as a tensor that broadcasts to x's own. */
function repeatedOver(x: OnnxValue, {values, by, axis, block}: Parameter): tf.Tensor {
  if (by === 'tensor') return reshape(values, []).tensor();
  if (by === 'axis') return reshape(values, x.dims.map((size, i) => i === axis ? size : 1)).tensor(x.order);
  const along = (...sizes: Dim[]): Dims => [...x.dims.slice(0, axis), ...sizes, ...x.dims.slice(axis + 1)];
  const blocks = values.dims[axis];
  const repeated = reshape(broadcastTo(reshape(values, along(blocks, 1)), along(blocks, block)), along(multiply(blocks, block)));
  return sliceAxis(repeated, axis, 0, x.dims[axis]).tensor(x.order);
}

/**
 * (x - zeroPoint) * scale, or with no scale the difference in x's dtype. Each is one number, a vector along `axis` if `blockSize`
 * is 0, or else has x's shape with a place for each block along `axis`. The blocks of the zero point may be padded to whole `padded`.
 */
export function dequantize(
    x: OnnxValue, scale: OnnxValue|undefined, zeroPoint: OnnxValue|undefined, axis: number, blockSize: number, padded = 1): OnnxValue {
  check(blockSize >= 0, () => `its block_size is ${blockSize}`);
  const scales = scale && parameterOf(x, scale, 'scale', axis, blockSize, 1);
  const zeroPoints = zeroPoint && parameterOf(x, zeroPoint, 'zero point', axis, blockSize, padded);
  if (x.isEmpty) return OnnxValue.onHost([], x.dims, scales === undefined ? x.dtype : 'float32');
  return x.map(stored => {
    const inputs: tf.NamedTensorMap = {x: stored};
    const spreads: Record<string, object> = {};
    if (scales !== undefined) [inputs.scales, spreads.scales] = spreadOver(x, scales);
    if (zeroPoints !== undefined) [inputs.zeroPoints, spreads.zeroPoints] = spreadOver(x, zeroPoints);
    const packed = runPacked('PackedScaled', inputs, spreads);
    if (packed !== undefined) return packed;
    const centred = zeroPoints === undefined ? stored : tf.sub(stored, repeatedOver(x, zeroPoints));
    return scales === undefined ? centred : tf.mul(tf.cast(centred, 'float32'), repeatedOver(x, scales));
  });
}
