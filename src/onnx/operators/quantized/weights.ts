/** Weights that stay packed on the GPU, where the loads of a product take off their zero points and apply their scales. */
import {dequantize} from '../../values/packed';
import {OnnxValue} from '../../values/value';
import type {Hold} from '../operator';
import {assertPaired, perAxis, perLine} from './parameters';
import {centered} from './steps';

/** Quantizers write a zero point for each channel even where all are equal, and each load of a weight would look its own up. */
function simplified(zeroPoint: OnnxValue|undefined): OnnxValue|undefined {
  const known = zeroPoint?.host ?? zeroPoint?.extremes ?? [];
  if (known.length === 0 || known.some(each => each !== known[0])) return zeroPoint;
  return known[0] === 0 ? undefined : OnnxValue.onHost([known[0]], [], 'int32');
}

/** The steps from the zero points, of a filter's output channels (axis 0) or of matrices' columns (axis -1). */
export function centeredWeights(weights: OnnxValue, given: OnnxValue|undefined, axis: 0|-1): OnnxValue {
  const broadcasting = axis === 0 ? perAxis(given, weights.dims, axis) : perLine(given, weights.dims, axis);
  const zeroPoint = simplified(given);
  if (zeroPoint === undefined) return weights;
  return zeroPoint.rank < 2 ? dequantize(weights, undefined, zeroPoint, axis, 0) : centered(weights, broadcasting);
}

export function dequantizedWeights(
    weights: OnnxValue, scale: OnnxValue, zeroPoint: OnnxValue|undefined, axis: number, blockSize: number): OnnxValue {
  assertPaired(scale, zeroPoint);
  return dequantize(weights, scale, simplified(zeroPoint), axis, blockSize);
}

export function held(hold: Hold, value: OnnxValue): OnnxValue {
  const kept = value.withTensor();
  if (kept.stored !== null) hold(kept.stored);
  return kept;
}
