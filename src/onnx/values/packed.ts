/**
 * Weights that stay on the GPU as the file has them. They are ordinary tensors to every op, but any op's result has 32 bits an
 * element. The functions here keep a packed weight packed, and compose the same values of standard ops for any other tensor or backend.
 */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {ceilDiv, product, sameNumbers} from '../../arithmetic';
import '../../loader_kernels';
import {check, shapeText} from '../errors';
import {broadcastTo, reshape, sliceAxis} from './rearrange';
import {OnnxValue, type Order, type Shape} from './value';

function runPacked(name: string, inputs: tf.NamedTensorMap, attrs: object = {}): tf.Tensor|undefined {
  if (!(tf.backend() instanceof WebGPUCustomBackend)) return undefined;
  return [tf.engine().runKernel(name, inputs, attrs as tf.NamedAttrMap)].flat()[0];
}

/** `format` is the name of an element type. Undefined on other backends. The bytes are not kept. */
export function packedTensor(bytes: Uint8Array, format: string, shape: Shape): tf.Tensor|undefined {
  return runPacked('PackedFromBytes', {}, {bytes, format, shape});
}

/** As `x.tensor(order)`, for a weight that is rearranged once and then kept. */
export function transposedWeights(x: OnnxValue, order: Order): tf.Tensor {
  const perm = order.map(axis => x.order.indexOf(axis));
  const longAxes = perm.filter(position => x.shape[x.order[position]] !== 1);
  const moves = x.host === null && longAxes.some((position, i, all) => position < all[i - 1]);
  return (moves ? runPacked('PackedTranspose', {x: x.tensor(x.order)}, {perm}) : undefined) ?? x.tensor(order);
}

/** From bytes to their low and high four bits, along the last axis. */
export function halvesOfBytes(x: OnnxValue): OnnxValue {
  const bytes = x.tensor();
  const composed = (): tf.Tensor => {
    const sixteen = tf.scalar(16, 'int32');
    const pairs = tf.stack([tf.mod(bytes, sixteen), tf.floorDiv(bytes, sixteen)], x.rank);
    return tf.reshape(pairs, [...x.shape.slice(0, -1), x.shape[x.rank - 1] * 2]);
  };
  return OnnxValue.of(runPacked('PackedHalvesOfBytes', {x: bytes}) ?? composed());
}

/** Scales or zero points, and which elements share one. */
interface Parameter {
  readonly values: OnnxValue;
  readonly by: 'tensor'|'axis'|'block';
  readonly axis: number;
  readonly block: number;
}

function parameterOf(x: OnnxValue, values: OnnxValue, name: string, givenAxis: number, block: number, padded: number): Parameter {
  if (values.size === 1 && (values.rank <= 1 || block === 0)) return {values, by: 'tensor', axis: 0, block: 1};
  const axis = x.axis(givenAxis);
  const withBlocks = (count: number): Shape => x.shape.map((size, i) => i === axis ? count : size);
  const blocks = ceilDiv(x.shape[axis], Math.max(block, 1));
  const needed = block === 0 ? [blocks] : withBlocks(blocks);
  check(sameNumbers(values.shape, needed) || (block > 0 && sameNumbers(values.shape, withBlocks(ceilDiv(blocks, padded) * padded))), () =>
      `its ${name} has the shape ${shapeText(values.shape)}, and data of shape ${shapeText(x.shape)} needs ${shapeText(needed)}`);
  return {values, by: block === 0 ? 'axis' : 'block', axis, block: Math.min(block, x.shape[axis]) || 1};
}

/** The parameter as the kernel takes it, in the order in which x is stored. */
function spreadOver(x: OnnxValue, {values, by, axis, block}: Parameter): [tf.Tensor, object] {
  if (by === 'tensor') return [values.tensor(), {by, length: 1, inner: 1, block, blocks: 1}];
  const inner = product(x.inStoredOrder(x.shape).slice(x.positionOf(axis) + 1));
  const [tensor, blocks] = by === 'axis' ? [values.tensor(), values.size] : [values.tensor(x.order), values.shape[axis]];
  return [tensor, {by, length: x.shape[axis], inner, block, blocks}];
}

/** The parameter as a tensor that broadcasts to x's own. */
function repeatedOver(x: OnnxValue, {values, by, axis, block}: Parameter): tf.Tensor {
  if (by === 'tensor') return reshape(values, []).tensor();
  if (by === 'axis') return reshape(values, x.shape.map((size, i) => i === axis ? size : 1)).tensor(x.order);
  const along = (...sizes: number[]): Shape => [...x.shape.slice(0, axis), ...sizes, ...x.shape.slice(axis + 1)];
  const blocks = values.shape[axis];
  const repeated = reshape(broadcastTo(reshape(values, along(blocks, 1)), along(blocks, block)), along(blocks * block));
  return sliceAxis(repeated, axis, 0, x.shape[axis]).tensor(x.order);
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
  if (x.size === 0) return OnnxValue.onHost([], x.shape, scales === undefined ? x.dtype : 'float32');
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
