/** A small network of MobileNetV2's kind, from ops and with seeded weights. It takes any batch and any size of image. */
import * as tf from '@tensorflow/tfjs-core';
import {weightMaker} from './weights.js';

const STEM = 16;
/** The output channels and the stride of each block. */
const BLOCKS = [[16, 2], [16, 1], [24, 2], [24, 1], [32, 2], [32, 1], [64, 2], [64, 1]];
const EXPANSION = 4;
const CLASSES = 100;

/** Gives a function from NHWC images to logits. Call it in `tidy`. */
export function makeMobileNet() {
  const weight = weightMaker();
  const conv = (side, inputs, outputs, strides, activation) => {
    const [filter, bias] = [weight([side, side, inputs, outputs], Math.sqrt(4 / side ** 2 / inputs)), weight([outputs], 0.1)];
    return x => tf.fused.conv2d({x, filter, bias, strides, pad: 'same', activation});
  };
  const depthwise = (channels, strides) => {
    const [filter, bias] = [weight([3, 3, channels, 1], 0.8), weight([channels], 0.1)];
    return x => tf.fused.depthwiseConv2d({x, filter, bias, strides, pad: 'same', activation: 'relu6'});
  };
  const stem = conv(3, 3, STEM, 2, 'relu6');
  const blocks = BLOCKS.map(([outputs, stride], i) => {
    const inputs = BLOCKS[i - 1]?.[0] ?? STEM;
    const wide = inputs * EXPANSION;
    const [expand, filter, project] = [conv(1, inputs, wide, 1, 'relu6'), depthwise(wide, stride), conv(1, wide, outputs, 1, 'linear')];
    return x => stride === 1 ? tf.add(x, project(filter(expand(x)))) : project(filter(expand(x)));
  });
  const head = weight([2 * BLOCKS.at(-1)[0], CLASSES], 0.2);

  return images => {
    const features = blocks.reduce((x, block) => block(x), stem(images));
    return tf.matMul(tf.concat([tf.mean(features, [1, 2]), tf.max(features, [1, 2])], 1), head);
  };
}
