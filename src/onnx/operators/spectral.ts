/** Fourier transforms. A signal's last axis has its real part, and perhaps then its imaginary one. */
import * as tf from '@tensorflow/tfjs-core';
import {ceilPowerOfTwo, range, sameNumbers} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {add, atMost, equal, floorDivide, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {concat, gather, padOrCrop, sliceAxis, withRank} from '../values/rearrange';
import {fillTensor, sliceTensor, where} from '../values/tensor_ops';
import {INT32_MAX, OnnxValue} from '../values/value';
import {elementwise, scalarLike} from './elementwise';
import {positionsAlong} from './indexing';
import type {Operator, Operators} from './operator';

/** Of a signal's peak. It is far below the rounding error of a transform. */
const TRACE = 2 ** -40;

function assertSignal({rank, dims}: OnnxValue): void {
  check(rank >= 2 && [1, 2].includes(pinned(dims[rank - 1])), () =>
      `the shape ${shapeText(dims)} does not end in a real or a complex number`);
}

function withLength(x: OnnxValue, axis: number, length: number): OnnxValue {
  return padOrCrop(x, x.dims.map(() => 0), x.dims.map((size, i) => i === axis ? subtract(length, size) : 0));
}

/** The spectrum of a real signal is symmetric, so these bins say all. */
function uniqueBins(length: number): number {
  return Math.floor(length / 2) + 1;
}

/**
 * Exporters write a phase as Atan(imaginary / real), which is NaN for a bin that cancels exactly, and -pi for a negative real one.
 * Unless the length is a power of two, onnxruntime's rounding leaves no exact zeros, and models such as Kokoro rely on that.
 * So a zero becomes a positive trace of its signal. The last two axes of `signals` are the points and their parts.
 */
function withoutExactZeros(parts: tf.Tensor[], signals: tf.Tensor): tf.Tensor[] {
  const trace = tf.mul(tf.expandDims(tf.max(tf.abs(signals), [-2, -1]), -1), TRACE);
  return parts.map(part => where(tf.equal(part, 0), trace, part));
}

/** Gives the first `bins` of the transform along `axis`. */
function transformed(x: OnnxValue, axis: number, bins: number, transform: typeof tf.spectral.fft): OnnxValue {
  const parts = x.rank - 1;
  const order = [...range(parts).filter(other => other !== axis), axis, parts];
  const shape = order.map(each => each === parts ? 2 : x.dims[each]);
  assertBuildable(shape);
  if (x.isEmpty) return sliceAxis(OnnxValue.of(fillTensor(shape, 0), order), axis, 0, bins);
  const signals = x.tensor(order);
  const [real, imaginary = tf.zerosLike(real)] = tf.unstack(signals, parts);
  const spectrum = transform(tf.complex(real, imaginary));
  const keptShape = [...shape.slice(0, -2), bins];
  const kept = [tf.real(spectrum), tf.imag(spectrum)].map(part => sliceTensor(part, keptShape.map(() => 0), keptShape));
  const length = pinned(x.dims[axis]);
  const keepsZeros = transform === tf.spectral.ifft || ceilPowerOfTwo(length) === length;
  return OnnxValue.of(tf.stack(keepsZeros ? kept : withoutExactZeros(kept, signals), parts), order);
}

/** The whole spectrum of a real signal of this length, from its first half. */
function mirrored(half: OnnxValue, axis: number, length: number): OnnxValue {
  const unique = withLength(half, axis, uniqueBins(length));
  const rest = length - uniqueBins(length);
  const conjugates = elementwise({tensors: tf.mul}, sliceAxis(unique, axis, rest, rest, -1), OnnxValue.onHost([1, -1], [2], 'float32'));
  return concat([unique, conjugates], axis);
}

const DFT: Operator = node => {
  const [isInverse, isOneSided, fixedAxis] = [node.flag('inverse'), node.flag('onesided'), node.opset < 20 ? node.int('axis') ?? 1 : -2];
  check(node.opset >= 20 || !node.hasInput(2), () => `it takes its axis as an attribute at opset ${node.opset}`);
  return (x, lengthInput?: OnnxValue, axisInput?: OnnxValue) => {
    assertSignal(x);
    const axis = x.axis(axisInput?.number() ?? fixedAxis);
    check(axis < x.rank - 1, () => 'its axis is the last, which holds the parts of a number');
    check(!isOneSided || equal(x.dims[x.rank - 1], isInverse ? 2 : 1), () =>
        `with onesided, its input must be ${isInverse ? 'complex' : 'real'}`);
    const length = lengthInput?.number() ?? (isInverse && isOneSided ? 2 * pinned(x.dims[axis]) - 2 : pinned(x.dims[axis]));
    check(length > 0, () => `its length is ${length}`);
    if (!isInverse) return transformed(withLength(x, axis, length), axis, isOneSided ? uniqueBins(length) : length, tf.spectral.fft);
    const signal = transformed((isOneSided ? mirrored : withLength)(x, axis, length), axis, length, tf.spectral.ifft);
    return isOneSided ? sliceAxis(signal, x.rank - 1, 0, 1) : signal;
  };
};

const STFT: Operator = node => {
  const isOneSided = node.flag('onesided', true);
  return (given, stepInput, window?: OnnxValue, lengthInput?: OnnxValue) => {
    // PyTorch leaves out the last axis of a real signal.
    const signal = given.rank === 2 ? withRank(given, 3, 'after') : given;
    check(signal.rank === 3, () => `its signal has the shape ${shapeText(given.dims)}`);
    assertSignal(signal);
    const [step, samples] = [stepInput.number(), signal.dims[1]];
    const length = lengthInput?.number() ?? window?.size ?? pinned(samples);
    check(step > 0 && length > 0 && atMost(length, samples), () =>
        `frames of ${length} at steps of ${step} do not suit a signal of ${samples}`);
    check(sameNumbers(window?.shape ?? [length], [length]), () =>
        `its window is ${shapeText(window?.shape ?? [])}, for frames of ${length}`);
    const places = elementwise(
        {tensors: (frame, offset) => tf.add(tf.mul(frame, scalarLike(frame, Math.min(step, INT32_MAX))), offset)},
        positionsAlong(0, add(floorDivide(subtract(samples, length), step), 1), 2), positionsAlong(1, length, 2));
    const frames = gather(signal, places, 1);
    const tapered = window === undefined ? frames : elementwise({tensors: tf.mul}, frames, withRank(window, 2, 'after'));
    return transformed(tapered, 2, isOneSided ? uniqueBins(length) : length, tf.spectral.fft);
  };
};

export const SPECTRAL: Operators = {DFT, STFT};
