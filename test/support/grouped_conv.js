import * as tf from '@tensorflow/tfjs-core';

/** On this backend as one kernel, and on cpu group by group. */
export function groupedConv(x, filter, strides = 1) {
  if (tf.getBackend() !== 'cpu') return tf.engine().runKernel(tf.Conv2D, {x, filter}, {strides, dilations: 1, pad: 'same'});
  const groups = x.shape[3] / filter.shape[2];
  const filters = tf.split(filter, groups, 3);
  return tf.concat(tf.split(x, groups, 3).map((part, i) => tf.conv2d(part, filters[i], strides, 'same')), 3);
}
