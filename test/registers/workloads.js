/** TF.js ops at the sizes of real models, which between them reach each default variant of the programs that need many registers. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {capture} from 'tfjs-backend-webgpu-custom/node';
import {blank, settle} from './compiler.js';

const gelu = x => x.mul(tf.erf(x.mul(Math.SQRT1_2)).add(1)).mul(0.5);
const silu = x => x.mul(x.sigmoid());
const withBias = x => x.add(blank([x.shape.at(-1)]));

/** Intermediates are disposed, so that they fuse as in a model. */
const ops = (shapes, build) => () => {
  const inputs = shapes.map(shape => blank(shape));
  tf.tidy(() => build(...inputs));
};
const gradients = (shapes, build) => ops(shapes, (...inputs) => tf.grads(build)(inputs, blank(tf.tidy(() => build(...inputs).shape))));

const product = (rows, columns, depth) => ops([[rows, depth], [depth, columns]], tf.matMul);
const denseLayer = (rows, columns, depth) =>
  ops([[rows, depth], [depth, columns], [columns], [rows, columns]], (x, w, bias, rest) => gelu(tf.matMul(x, w).add(bias)).add(rest));

const convolve = stride => (x, w) => tf.conv2d(x, w, stride, 'same');
const convShapes = (batch, side, from, to, filter) => [[batch, side, side, from], [filter, filter, from, to]];
const convLayer = (stride, ...sizes) => {
  const shapes = convShapes(...sizes);
  return ops([...shapes, [shapes[1][3]]], (x, w, bias) => silu(convolve(stride)(x, w).add(bias)));
};

const spread = stride => (x, w) => tf.depthwiseConv2d(x, w, stride, 'same');
const depthwiseLayer = (filter, stride, batch, side, channels) =>
  ops([...convShapes(batch, side, channels, 1, filter), [channels]], (x, w, bias) => silu(spread(stride)(x, w).add(bias)));

const attention = (heads, queries, keys, size, isMasked) =>
  ops([[heads, queries, size], [heads, keys, size], [heads, keys, size], [queries, keys]], (q, k, v, mask) => {
    const scores = tf.matMul(q, k, false, true).mul(size ** -0.5);
    return tf.matMul(tf.softmax(isMasked ? scores.add(mask) : scores), v);
  });

/** A replay fuses more than eager code does. */
const replayed = (shapes, build) => async () => {
  const inputs = shapes.map(shape => blank(shape));
  const replay = capture(build);
  for (let call = 0; call < 3; call++) await settle(replay(...inputs));
  replay.dispose();
};

const each = (cases, name, work) => Object.fromEntries(cases.map(sizes => [name(...sizes), work(...sizes)]));

const PRODUCTS = [[2048, 2048, 2048], [1023, 1023, 1023], [16384, 256, 64], [4096, 512, 144], [256, 256, 16384], [8, 1000, 2048]];
const DENSE_LAYERS = [[64, 768, 768], [128, 768, 768], [197, 768, 768], [384, 768, 768], [197, 3072, 768], [4096, 3072, 768], [7, 99, 301]];
const CONVOLUTIONS = [
  [2, 1, 224, 3, 64, 7], [2, 1, 224, 3, 32, 3], [1, 1, 56, 64, 64, 3], [1, 16, 28, 128, 128, 3], [1, 1, 7, 512, 512, 3],
  [1, 1, 128, 16, 16, 3], [1, 1, 128, 32, 32, 3], [1, 4, 64, 30, 70, 3], [1, 1, 16, 6, 10, 5],
];
const DEPTHWISE = [[3, 1, 4, 56, 144], [3, 2, 4, 112, 96], [5, 1, 8, 28, 240], [5, 2, 8, 56, 144], [7, 1, 4, 56, 96], [7, 1, 1, 7, 768]];
const ATTENTION = [32, 64, 80, 128, 256].flatMap(size => [[12, 1024, 1024, size, true], [12, 197, 197, size, false]]);

export const WORKLOADS = {
  ...each(PRODUCTS, (...sizes) => `matMul ${sizes.join('x')}`, product),
  ...each(DENSE_LAYERS, (...sizes) => `dense layer with GELU ${sizes.join('x')}`, denseLayer),
  'gradients of matMul': gradients([[2048, 768], [768, 3072]], (a, b) => tf.matMul(a, b)),
  'gradients of matMul, odd sizes': gradients([[513, 767], [767, 1001]], (a, b) => tf.matMul(a, b)),
  'int32 matMul': () => tf.matMul(blank([1024, 1024], 'int32'), blank([1024, 1024], 'int32')),
  ...each(CONVOLUTIONS, (stride, ...sizes) => `conv2d ${sizes.join('x')}, stride ${stride}`, convLayer),
  'conv2d behind a gate': ops([...convShapes(16, 28, 240, 40, 1), [16, 1, 1, 240]], (x, w, gate) => withBias(convolve(1)(x.mul(gate), w))),
  'gradients of conv2d': gradients(convShapes(32, 28, 128, 128, 3), convolve(1)),
  'gradients of conv2d, stride 2': gradients(convShapes(32, 56, 64, 128, 3), convolve(2)),
  'gradients of conv2d, odd channels': gradients(convShapes(32, 32, 30, 70, 3), convolve(1)),
  'gradients of a small conv2d': gradients(convShapes(8, 14, 3, 10, 3), convolve(1)),
  'gradients of conv3d': gradients([[2, 16, 32, 32, 32], [3, 3, 3, 32, 64]], (x, w) => tf.conv3d(x, w, 1, 'same')),
  'conv3d, odd channels': ops([[2, 16, 32, 32, 3], [3, 3, 3, 3, 64]], (x, w) => tf.conv3d(x, w, 1, 'same')),
  ...each(DEPTHWISE, (filter, stride, ...sizes) => `depthwise ${filter}x${filter}, stride ${stride}, ${sizes.join('x')}`, depthwiseLayer),
  'depthwise 1x31': ops([[4, 1, 500, 256], [1, 31, 256, 1]], spread(1)),
  ...each([[3, 1], [5, 2], [7, 1]], filter => `gradients of depthwise ${filter}x${filter}`,
      (filter, stride) => gradients(convShapes(8, 56, 96, 1, filter), spread(stride))),
  ...each([[3], [5]], filter => `replayed separable ${filter}x${filter}`, filter => replayed(
      [...convShapes(1, 32, 48, 1, filter), [1, 1, 48, 48]], (x, w, mix) => convolve(1)(spread(1)(x, w).relu6(), mix).add(x).relu())),
  ...each(ATTENTION, (_, queries, keys, size) => `attention ${queries}x${keys}, heads of ${size}`, attention),
  ...each([[32], [64], [256]], size => `attention 1001x1001, heads of ${size}`, size => attention(12, 1001, 1001, size, true)),
  'attention 77x77, heads of 64': attention(2, 77, 77, 64, true),
  'attention 1x1024, heads of 256': attention(8, 1, 1024, 256, true),
  ...each([[768], [4096]], length => `layer norm and softmax of ${length}`, length => ops([[512, length]], x => {
    const {mean, variance} = tf.moments(x, -1, true);
    return [withBias(x.sub(mean).mul(variance.add(1e-5).rsqrt())), tf.softmax(x.neg())];
  })),
  'gradient of maxPool': gradients([[8, 112, 112, 64]], x => tf.maxPool(x, 3, 2, 'same')),
  'scan, top k and FFT': ops([[64, 4096]], x => [tf.cumsum(x, 1), tf.topk(x, 50).values, tf.spectral.rfft(x)]),
};

export const MIXED_PRECISION_WORKLOADS = {
  'f16 dense layer with GELU': denseLayer(4096, 3072, 768),
  'f16 gradients of matMul': gradients([[1024, 768], [768, 768]], (a, b) => tf.matMul(a, b)),
  'f16 matMul, odd sizes': product(1023, 1023, 1023),
  'f16 gradients of conv2d': gradients(convShapes(32, 14, 256, 256, 3), convolve(1)),
};
