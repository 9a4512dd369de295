/**
 * A check or more for each family of programs. `run` gives a tensor or a list of them, and also runs on the cpu backend unless
 * the check has a `reference`. Sizes are odd as well as round, because each takes other shaders.
 */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {getMainHeaderString, nanMean, reduce, std, webgpu_util} from 'tfjs-backend-webgpu-custom';
import {random, randomIndices} from '../../../bench/seeded.js';

const integers = (shape, seed) => random(shape, seed, 'int32');
const negative = shape => tf.sub(random(shape), 3);

/** The result, and its gradient for each input. */
function withGradients(f, ...inputs) {
  const output = f(...inputs);
  return [output, ...tf.grads(f)(inputs, random(output.shape, 9))];
}

const product = (left, right, ...transposes) => tf.matMul(random(left), random(right, 1), ...transposes);

function customProgram(x) {
  const [dispatchLayout, workgroupSize] = [webgpu_util.flatDispatchLayout(x.shape), [64, 1, 1]];
  const program = {
    variableNames: ['x'], uniforms: 'factor: f32', outputShape: x.shape, dispatchLayout, workgroupSize,
    dispatch: webgpu_util.computeDispatch(dispatchLayout, x.shape, workgroupSize),
    getUserCode: () => `${getMainHeaderString('index')} {
      if (index < uniforms.size) { setOutputAtIndex(index, getXByOutputIndex(index) * uniforms.factor); }
    }`,
  };
  return tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, [x], 'float32', [{type: 'float32', data: [3]}]));
}

export const PROGRAM_CHECKS = {
  'fused arithmetic': {run: () => tf.relu6(tf.div(tf.add(tf.mul(random([33, 64]), 9), random([64], 1)), tf.add(random([33, 1], 2), 2)))},
  'transcendental functions': {run() {
    const x = random([501]);
    const positive = tf.add(x, 1.5);
    const angles = [tf.atan2(x, positive), tf.sin(tf.mul(x, 64))];
    return tf.stack([tf.exp(x), tf.log(positive), tf.tanh(x), tf.erf(x), tf.pow(positive, x), ...angles]);
  }},
  'integers and booleans': {run() {
    const [a, b] = [integers([301]), tf.add(tf.abs(integers([301], 1)), tf.scalar(1, 'int32'))];
    const large = tf.mul(a, tf.scalar(123456789, 'int32'));
    return [tf.stack([tf.floorDiv(a, b), tf.mod(a, b), large]), tf.logicalXor(tf.greater(a, b), random([301], 2, 'bool'))];
  }},
  'infinity and NaN': {run() {
    const x = tf.tensor([NaN, Infinity, -Infinity, 0, -2, 3]);
    return [tf.stack([tf.isNaN(x), tf.isInf(x), tf.isFinite(x)]), tf.relu(x)];
  }},
  'finite values that overflow on the way': {run() {
    const x = tf.mul(random([5, 67]), 256);
    return [tf.sigmoid(x), tf.tanh(x), tf.softplus(x), tf.softmax(x)];
  }},
  'transposes': {run: () => [tf.transpose(random([130, 97])), tf.transpose(random([2, 32, 32, 64]), [0, 3, 1, 2])]},
  'slices, pads and joins': {run() {
    const x = random([6, 11, 8]);
    return [
      tf.reverse(tf.stridedSlice(x, [1, 0, 2], [5, 11, 8], [1, 2, 1]), 1), tf.pad(x, [[1, 0], [2, 3], [0, 1]], 7),
      tf.mirrorPad(x, [[0, 0], [2, 3], [1, 1]], 'reflect'), tf.concat([x, tf.tile(random([6, 1, 8], 1), [1, 3, 1])], 1),
    ];
  }},
  'sequences': {run: () => [tf.range(3, 2000, 7, 'int32'), tf.linspace(-1, 2, 100), tf.oneHot(randomIndices([40], 9), 9)]},
  'tiled matrix products': {run: () => [product([256, 128], [128, 256]), product([67, 131], [93, 67], true, true)]},
  'thin, deep and batched products': {run: () =>
    [product([1, 512], [512, 260]), product([5, 4099], [7, 4099], false, true), product([50, 3, 4], [50, 4, 5])]},
  'a product with bias and activation': {run: () => tf.relu(tf.add(product([48, 64], [64, 96]), random([96], 2)))},
  'convolution and its gradients': {run: () =>
    withGradients((x, filter) => tf.conv2d(x, filter, 1, 'same'), random([2, 16, 16, 16]), random([3, 3, 16, 32], 1))},
  'strided convolution of three channels': {run: () =>
    withGradients((x, filter) => tf.conv2d(x, filter, 2, 'same'), random([1, 33, 31, 3]), random([5, 5, 3, 7], 1))},
  '3D convolution': {run: () => tf.conv3d(random([1, 6, 7, 8, 4]), random([3, 3, 3, 4, 8], 1), 1, 'same')},
  'depthwise convolution and its gradients': {run: () =>
    withGradients((x, filter) => tf.depthwiseConv2d(x, filter, 1, 'same'), random([2, 19, 17, 16]), random([3, 3, 16, 1], 1))},
  'separable convolution': {run: () =>
    tf.separableConv2d(random([1, 24, 24, 16]), random([3, 3, 16, 1], 1), random([1, 1, 16, 24], 2), 2, 'same')},
  'max pool of negative values, and its gradient': {run: () => withGradients(x => tf.maxPool(x, 3, 2, 'same'), negative([2, 13, 12, 8]))},
  'average pool and its gradient': {run: () => withGradients(x => tf.avgPool(x, 3, 2, 'same'), random([2, 13, 12, 5]))},
  'dilation and response normalization': {run: () =>
    [tf.dilation2d(negative([1, 9, 9, 3]), random([3, 3, 3], 1), 1, 'same'), tf.localResponseNormalization(random([1, 5, 5, 12]), 2)]},
  'reductions of rows': {run: () =>
    [tf.sum(negative([100003])), tf.max(negative([37, 1024]), 1), tf.min(tf.neg(negative([300, 5])), 1), tf.sum(integers([7, 515]), 1)]},
  'reductions of columns': {run: () => [tf.mean(random([1000, 36]), 0), tf.max(negative([3, 129, 7]), 1)]},
  'argMax and argMin': {run: () => [tf.argMax(negative([9, 5001]), 1), tf.argMin(random([300, 20]), 0)]},
  'softmax and layer norm': {run() {
    const x = random([17, 384]);
    const {mean, variance} = tf.moments(x, 1, true);
    return [tf.softmax(x), tf.softmax(random([2, 20001])), tf.mul(tf.sub(x, mean), tf.rsqrt(variance))];
  }},
  'scans': {run: () => [tf.cumsum(integers([70001])), tf.cumsum(random([9, 300]), 1, true, true), tf.cumsum(random([200, 12]), 0)]},
  'topk': {run: () => [tf.topk(random([3, 5000]), 40), tf.topk(random([50, 30]), 3)].flatMap(({values, indices}) => [values, indices])},
  'gathers and searches': {run: () => [
    tf.gather(random([50, 12]), randomIndices([70], 50)), tf.gatherND(random([9, 9, 5]), randomIndices([20, 2], 9)),
    tf.searchSorted(tf.range(-8, 8), tf.mul(random([99]), 8)),
  ]},
  'scatters': {run: () => [
    tf.scatterND(randomIndices([600, 1], 20), random([600, 6]), [20, 6]),
    tf.unsortedSegmentSum(random([300, 4]), randomIndices([300], 7), 7),
    tf.bincount(randomIndices([2000], 31), tf.zeros([0]), 31),
    tf.tensorScatterUpdate(random([10, 4]), tf.tensor([[7], [2]], [2, 1], 'int32'), random([2, 4], 1)),
  ]},
  'resizing and its gradient': {run: () => [
    // The cpu backend's gradient needs a square image.
    ...withGradients(x => tf.image.resizeBilinear(x, [23, 9]), random([1, 13, 13, 3])),
    tf.image.resizeNearestNeighbor(random([1, 8, 8, 4]), [16, 32]),
  ]},
  'crops and warps': {run() {
    const image = random([1, 16, 16, 3]);
    return [
      tf.image.cropAndResize(image, [[0.1, 0.2, 0.8, 0.9]], [0], [7, 9]), tf.image.rotateWithOffset(image, Math.PI / 2),
      tf.image.transform(image, [[0.9, 0.1, 1.3, -0.1, 1.1, 0.4, 0, 0]], 'bilinear', 'reflect'),
    ];
  }},
  'Fourier transforms': {run: () =>
    [[3, 256], [2, 60]].map(shape => tf.spectral.rfft(random(shape))).flatMap(z => [tf.real(z), tf.imag(z)])},
  // The draws differ from the cpu backend's, so each row has one likely outcome.
  'multinomial': {
    run: () => tf.multinomial(tf.mul(tf.cast(tf.oneHot(randomIndices([12], 300), 300), 'float32'), 60), 2, 1),
    reference: () => tf.tile(randomIndices([12, 1], 300), [1, 2]),
  },
  'custom reductions': {
    run: () => [
      reduce(random([11, 700]), {identity: 0, map: 'x * x', combine: 'a + b', finish: 'sqrt(a)', axis: 1}),
      std(random([3000])), nanMean(tf.concat([negative([500]), tf.tensor([NaN])])),
    ],
    reference: () => [tf.norm(random([11, 700]), 2, 1), tf.sqrt(tf.moments(random([3000])).variance), tf.mean(negative([500]))],
  },
  'a custom program': {run: () => customProgram(random([7, 45])), reference: () => tf.mul(random([7, 45]), 3)},
};
