/** Between real numbers and the steps of a scale, rounded as onnxruntime rounds them. Parameters broadcast. */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../../api';
import {clamp} from '../../../arithmetic';
import {type ElementType, limitsOf} from '../../file/element_types';
import {ownKernel} from '../../values/own_kernel';
import {clipTensor, where} from '../../values/tensor_ops';
import {OnnxValue} from '../../values/value';
import {roundHalfToEven} from '../conversion';
import {cast, elementwise} from '../elementwise';

export const ONE = OnnxValue.onHost([1], [], 'float32');
const ZERO = OnnxValue.onHost([0], [], 'int32');

export function times(a: OnnxValue, b: OnnxValue): OnnxValue {
  return elementwise({tensors: tf.mul, numbers: (x, y) => Math.fround(x * y)}, a, b);
}

export function over(dividend: OnnxValue, divisor: OnnxValue): OnnxValue {
  return elementwise({tensors: (a, b) => ownKernel('ExactDiv', {a, b}) ?? tf.div(a, b), numbers: (a, b) => Math.fround(a / b)},
      dividend, divisor);
}

export function floats(x: OnnxValue): OnnxValue {
  if (x.isOnHost) return OnnxValue.onHost(x.numbers().map(Math.fround), x.shape, 'float32');
  // The cpu backend's cast leaves an integer past 2^24 unrounded.
  return x.dtype === 'float32' || tf.backend() instanceof WebGPUCustomBackend ? cast(x, 'float32') : times(cast(x, 'float32'), ONE);
}

/** The same integers, as the operand of a product. One that is large can then multiply them as bytes. */
export function knownBytes(x: OnnxValue, type: ElementType): OnnxValue {
  return x.isOnHost ? x : x.map(stored => ownKernel('KnownBytes', {x: stored}, {isSigned: limitsOf(type)[0] < 0}) ?? stored);
}

/** The steps from the zero point. */
export function centered(x: OnnxValue, zeroPoint = ZERO): OnnxValue {
  return zeroPoint.host?.every(each => each === 0) ? x : elementwise({tensors: tf.sub, numbers: (a, b) => a - b}, x, zeroPoint);
}

export function dequantize(x: OnnxValue, scale: OnnxValue, zeroPoint?: OnnxValue): OnnxValue {
  return times(floats(centered(x, zeroPoint)), scale);
}

export function quantize(real: OnnxValue, type: ElementType, step: OnnxValue, offset = ZERO): OnnxValue {
  const [least, most] = limitsOf(type);
  const composed = (x: tf.Tensor, scale: tf.Tensor, zeroPoint: tf.Tensor): tf.Tensor => {
    const steps = clipTensor(tf.add(tf.round(tf.div(x, scale)), zeroPoint), least, most);
    return tf.cast(where(tf.isNaN(steps), least, steps), 'int32');
  };
  return elementwise({
    tensors: (x, scale, zeroPoint) => ownKernel('Quantize', {x, scale, zeroPoint}, {least, most}) ?? composed(x, scale, zeroPoint),
    numbers: (x, scale, zeroPoint) =>
        Number.isNaN(x / scale) ? least : clamp(roundHalfToEven(Math.fround(x / scale)) + zeroPoint, least, most),
    dtype: 'int32',
  }, floats(real), step, offset);
}

function composedByteScale(x: tf.Tensor): tf.Tensor {
  const below = tf.maximum(tf.neg(tf.min(x)), 0);
  const span = tf.add(below, tf.maximum(tf.max(x), 0));
  const scale = where(tf.equal(span, 0), 1, tf.div(span, 255));
  return tf.stack([scale, tf.round(clipTensor(tf.div(below, scale), 0, 255))]);
}

/** The scale and the zero point that spread a value's elements, and zero, over a uint8. */
export function byteScaleOf(value: OnnxValue): [OnnxValue, OnnxValue] {
  if (value.isEmpty) return [ONE, ZERO];
  const x = value.tensor(value.order);
  const both = ownKernel('ByteScale', {x}) ?? composedByteScale(x);
  const [scale, zeroPoint] = [0, 1].map(i => tf.reshape(tf.slice(both, i, 1), []));
  return [OnnxValue.of(scale), OnnxValue.of(tf.cast(zeroPoint, 'int32'))];
}
