/** The normalizations of transformers: by the root mean square, and after a skip connection. Each fuses into one dispatch. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {elementType, FLOAT} from '../file/element_types';
import {assertBroadcastsTo} from '../values/rearrange';
import {fillTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {elementwise} from './elementwise';
import type {Operator, Operators} from './operator';
import {mean} from './reduction';

function combined(combine: typeof tf.add, x: OnnxValue, other: OnnxValue|undefined, name: string): OnnxValue {
  if (other === undefined) return x;
  assertBroadcastsTo(other, x.dims, name);
  return elementwise({tensors: combine}, x, other);
}

/** Over every axis from `first` on. Returns the result and the inverse of the root mean square. */
export function normalized(x: OnnxValue, gain: OnnxValue, first: number, epsilon: number): OnnxValue[] {
  const stored = x.tensor(x.order);
  const inverse = tf.rsqrt(tf.add(mean(tf.square(stored), range(x.rank).slice(first).map(axis => x.positionOf(axis))), epsilon));
  return [combined(tf.mul, OnnxValue.of(tf.mul(stored, inverse), x.order), gain, 'scale'), OnnxValue.of(inverse, x.order)];
}

const rootMeanSquare: Operator = node => {
  const stashType = node.int('stash_type');
  node.resultType = node.inputTypes[1];
  node.laterResultType = stashType && node.outputs.length > 1 ? elementType(stashType) : FLOAT;
  const [axis, epsilon] = [node.int('axis') ?? -1, node.float('epsilon') ?? 1e-5];
  return (x, gain) => normalized(x, gain, x.axis(axis), epsilon);
};

function afterSkip(centres: boolean): Operator {
  return node => {
    const epsilon = node.float('epsilon') ?? 1e-12;
    node.resultTypes = [node.resultType, FLOAT, FLOAT];
    const hasMean = node.hasOutput(1);
    return (x, skip, gain, ...rest) => {
      const [shift, bias] = centres ? rest : [undefined, ...rest];
      const last = x.axis(-1);
      const sum = combined(tf.add, combined(tf.add, x, skip, 'skip'), bias, 'bias');
      const average = centres ? sum.map(stored => mean(stored, [sum.positionOf(last)])) : undefined;
      const [result, inverse] = normalized(combined(tf.sub, sum, average, 'mean'), gain, last, epsilon);
      // As in onnxruntime, a mean that is not taken off is given as 0.
      const taken = average ?? (hasMean ? OnnxValue.of(fillTensor(inverse.dims, 0)) : inverse);
      return [combined(tf.add, result, shift, 'beta'), taken, inverse, sum];
    };
  };
}

export const RMS_NORMALIZATIONS: Operators = {
  'RMSNormalization': rootMeanSquare,
  'SimplifiedLayerNormalization': rootMeanSquare,
  'com.microsoft.SkipLayerNormalization': afterSkip(true),
  'com.microsoft.SkipSimplifiedLayerNormalization': afterSkip(false),
};
