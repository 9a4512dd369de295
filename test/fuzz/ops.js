/**
 * The ops that programs are made of. `write(x, c)` gives the JavaScript of one call on the tensor `x`, which has a `name`,
 * `shape` and `dtype`. It is called once for each run, with that run's shape, and makes its choices through `c` (see
 * choices.js). A call that the cpu backend refuses is dropped, so `write` need not fit every shape.
 *
 * Traits say how a result can be judged:
 * - rounds: its floats are not exact, even for exact operands.
 * - jumps: a rounding error in an operand can change the result by any amount. kinks: the same, for its gradient.
 * - finiteOnly: with NaN or infinity it need not agree with the cpu backend. finiteGradient: the same, for its gradient.
 * - noGradient: the cpu backend's gradient is wrong.
 */
import {util} from '@tensorflow/tfjs-core';
import {Unjudgeable} from './reference.js';

const FLOAT = ['float32'];
const NUMBER = ['float32', 'int32'];
const ANY = ['float32', 'int32', 'bool'];

const text = JSON.stringify;
const call = (op, ...args) => `tf.${op}(${args.map(arg => typeof arg === 'string' ? arg : text(arg)).join(', ')})`;
const product = util.sizeFromShape;

/** Merges leading axes or puts ones in front, until `x` has a rank. */
function withRank(x, rank) {
  const extra = x.shape.length - rank;
  if (extra === 0) return x;
  const shape = extra < 0 ? [...new Array(-extra).fill(1), ...x.shape] :
                            [product(x.shape.slice(0, extra + 1)), ...x.shape.slice(extra + 1)];
  return {...x, name: call('reshape', x.name, shape), shape};
}

const binary = (x, c, ops) => call(c.pick(ops), ...c.shuffled([x.name, c.broadcastOperand(x.shape, x.dtype)]));

const elementwise = [
  {weight: 2, takes: NUMBER, write: (x, c) => call(c.pick(['neg', 'square', 'zerosLike', 'onesLike', 'neg', 'square']), x.name)},
  {weight: 4, takes: FLOAT, kinks: true, write: (x, c) => c.pick([
    call('relu', x.name), call('relu6', x.name), call('abs', x.name), call('leakyRelu', x.name, c.scalar()),
    call('clipByValue', x.name, -2, c.scalar() + 2),
  ])},
  {weight: 1, takes: FLOAT, jumps: true, write: (x, c) => call(c.pick(['floor', 'ceil', 'round', 'sign', 'step']), x.name)},
  {weight: 1, takes: FLOAT, write: (x, c) => call(c.pick(['isNaN', 'isInf', 'isFinite']), x.name)},
  {weight: 3, takes: FLOAT, rounds: true, write: (x, c) => c.pick([
    ...['tanh', 'sigmoid', 'exp', 'cos', 'erf', 'elu', 'softplus'].map(op => call(op, x.name)),
    call(c.pick(['sqrt', 'rsqrt', 'log', 'reciprocal']), call('add', call('square', x.name), 1)), call('div', x.name, c.divisor()),
  ])},
  {weight: 4, takes: FLOAT, write: (x, c) => call(c.pick(['add', 'sub', 'mul']), ...c.shuffled([x.name, c.scalar()]))},
  {weight: 3, takes: ['int32'], write: (x, c) =>
    call(c.pick(['add', 'mul', 'floorDiv', 'mod']), x.name, call('scalar', c.divisor(), '"int32"'))},
  {weight: 10, takes: NUMBER, write: (x, c) => binary(x, c, ['add', 'add', 'sub', 'mul', 'mul', 'squaredDifference'])},
  // A compiler may turn the gradient's `dy * 1 + dy * 0` into `dy * (1 + 0)`, which differs for an infinite dy.
  {weight: 2, takes: NUMBER, kinks: true, finiteGradient: true, write: (x, c) => binary(x, c, ['maximum', 'minimum'])},
  {weight: 2, takes: NUMBER, jumps: true, write: (x, c) => binary(x, c, ['less', 'lessEqual', 'greater', 'equal', 'notEqual'])},
  {weight: 1, takes: FLOAT, write: (x, c) =>
    call('addN', `[${[x.name, ...c.several(() => c.operand(x.shape, x.dtype))].join(', ')}]`)},
  {weight: 5, takes: ['bool'], write: (x, c) => c.chance(0.2) ? call('logicalNot', x.name) : binary(x, c, ['logicalAnd', 'logicalOr'])},
  {weight: 2, takes: ANY, write: (x, c) =>
    call('where', c.broadcastOperand(x.shape, 'bool'), ...c.shuffled([x.name, c.broadcastOperand(x.shape, x.dtype)]))},
  {weight: 8, takes: ['bool'], write: (x, c) =>
    call('where', x.name, c.broadcastOperand(x.shape, 'float32'), c.broadcastOperand(x.shape, 'float32'))},
  {weight: 1, takes: NUMBER, jumps: true, finiteOnly: true, write: (x, c) => call('cast', x.name, text(c.pick(['int32', 'bool'])))},
  {weight: 8, takes: ['int32', 'bool'], write: x => call('cast', x.name, '"float32"')},
];

const views = [
  {weight: 3, takes: ANY, write: ({name, shape}, c) => {
    const axis = c.axis(shape);
    const merged = shape.toSpliced(axis, 2, product(shape.slice(axis, axis + 2)));
    return call('reshape', name, c.pick([merged, c.shuffled(shape), shape.toSpliced(axis, 0, 1)]));
  }},
  {weight: 5, takes: ANY, write: (x, c) => call('transpose', x.name, c.shuffled([...x.shape.keys()]))},
  {weight: 1, takes: ANY, write: (x, c) => call('reverse', x.name, c.axes(x.shape))},
  {weight: 1, takes: ANY, write: (x, c) =>
    call('broadcastTo', call('expandDims', x.name, -1), [...c.chance(0.3) ? [2] : [], ...x.shape, c.size()])},
  {weight: 1, takes: ANY, write: (x, c) => call('tile', x.name, x.shape.map(() => c.pick([1, 1, 2, 3])))},
];

const slices = [
  {weight: 3, takes: ANY, write: ({name, shape}, c) => {
    const begin = shape.map(size => Math.min(c.pick([0, 0, 1, 4]), Math.max(size - 1, 0)));
    const rest = shape.map((size, axis) => size - begin[axis]);
    return call('slice', name, begin, rest.map(size => Math.min(size, c.pick([size, size, Math.max(size - 1, 1), 1, c.size()]))));
  }},
  {weight: 1, takes: ANY, write: ({name, shape}, c) => {
    const steps = shape.map(() => c.pick([1, 1, 2, 3, -1, -2]));
    const everyAxis = 2 ** shape.length - 1;
    return call('stridedSlice', name, shape.map(() => 0), shape, steps, everyAxis, everyAxis);
  }},
  {weight: 1, takes: ANY, write: ({name, shape}, c) => {
    const axis = c.axis(shape);
    const half = Math.ceil(shape[axis] / 2);
    return `${call('split', name, [half, shape[axis] - half], axis)}[${c.int(0, 1)}]`;
  }},
];

const pads = [
  {weight: 2, takes: NUMBER, write: (x, c) =>
    call('pad', x.name, x.shape.map(() => c.pick([[0, 0], [0, 0], [1, 1], [0, 3], [4, 0], [4, 4]])), c.pick([0, c.divisor()]))},
  {weight: 1, takes: NUMBER, write: (x, c) => call(
      'mirrorPad', x.name, x.shape.map(size => [0, 1].map(() => Math.min(c.int(0, 2), size - 1))), text(c.pick(['reflect', 'symmetric'])))},
];

const joins = [
  {weight: 3, takes: ANY, write: ({name, shape, dtype}, c) => {
    const axis = c.axis(shape);
    const others = c.several(() => c.operand(shape.with(axis, c.pick([shape[axis], 1, c.size()])), dtype));
    return call('concat', `[${c.shuffled([name, ...others]).join(', ')}]`, axis);
  }},
  {weight: 1, takes: ANY, write: (x, c) => call('stack', `[${x.name}, ${c.operand(x.shape, x.dtype)}]`, c.int(0, x.shape.length))},
];

const indexing = [
  {weight: 2, takes: ANY, finiteGradient: true, write: ({name, shape}, c) => {
    const axis = c.axis(shape);
    return call('gather', name, c.indices([c.size()], shape[axis]), axis);
  }},
  {weight: 0.5, takes: NUMBER, write: (x, c) => call('gatherND', x.name, c.indices([c.size(), 1], x.shape[0]))},
  {weight: 1, takes: FLOAT, finiteOnly: true, write: ({name, shape}, c) => {
    const rows = c.size();
    return c.chance(0.5) ? call('unsortedSegmentSum', name, c.indices([shape[0]], rows), rows) :
                           call('scatterND', c.indices([shape[0], 1], rows), name, shape.with(0, rows));
  }},
];

const ACTIVATIONS = ['linear', 'relu', 'relu6'];

const products = [
  {weight: 5, takes: NUMBER, write: (any, c) => {
    const {name, shape, dtype} = withRank(any, Math.max(any.shape.length, 2));
    const [transposeA, transposeB] = [c.chance(0.3), c.chance(0.3)];
    const [rows, depth] = transposeA ? shape.slice(-2).reverse() : shape.slice(-2);
    const columns = c.pick([rows, depth, c.size(), c.size()]);
    const batch = c.chance(0.6) ? shape.slice(0, -2) : [];
    return call('matMul', name, c.operand([...batch, ...transposeB ? [columns, depth] : [depth, columns]], dtype), transposeA, transposeB);
  }},
  {weight: 2, takes: FLOAT, kinks: true, write: (any, c) => {
    const {name, shape} = withRank(any, 2);
    const columns = c.size();
    return call('fused.matMul', `{a: ${name}, b: ${c.operand([shape[1], columns])}, bias: ${c.operand([columns])}, activation: ${
      text(c.pick(ACTIVATIONS))}}`);
  }},
];

/** An op on images. Its `write` also gets a window, {filter, strides, pad, dilations}, that fits them. */
function onImages(traits, write) {
  return {takes: FLOAT, ...traits, write: (any, c) => {
    const x = withRank(any, 4);
    const [pad, strides] = [c.pick(['same', 'same', 'valid']), c.pick([[1, 1], [1, 1], [2, 2], [2, 1]])];
    const filter = c.pick([[1, 1], [3, 3], [3, 3], [2, 2], [1, 3], [5, 2]])
        .map((size, axis) => pad === 'valid' ? Math.min(size, x.shape[axis + 1]) : size);
    const dilations = c.chance(0.2) && pad === 'same' && strides[0] === 1 ? 2 : 1;
    return write(x, c, {filter, strides, pad: text(pad), dilations});
  }};
}

/** Padding is multiplied as zeros here and skipped on the cpu backend, which differs only for weights that are not finite. */
const CONVOLVES = {finiteGradient: true};

const convolutions = [
  onImages({weight: 3, ...CONVOLVES}, ({name, shape}, c, {filter, strides, pad, dilations}) =>
    call('conv2d', name, c.weights([...filter, shape[3], c.size()]), strides, pad, '"NHWC"', dilations)),
  onImages({weight: 1, kinks: true, ...CONVOLVES}, ({name, shape}, c, {filter, strides, pad}) => {
    const outputs = c.size();
    return call('fused.conv2d', `{x: ${name}, filter: ${c.weights([...filter, shape[3], outputs])}, strides: ${text(strides)}, pad: ${
      pad}, bias: ${c.operand([outputs])}, activation: ${text(c.pick(ACTIVATIONS))}}`);
  }),
  onImages({weight: 1, ...CONVOLVES}, ({name, shape: [batch, height, width, channels]}, c, {filter, strides}) => {
    const outputs = c.size();
    const outputShape = [batch, height * strides[0], width * strides[1], outputs];
    return call('conv2dTranspose', name, c.weights([...filter, outputs, channels]), outputShape, strides, '"same"');
  }),
];

const depthwise = [
  onImages({weight: 2, ...CONVOLVES}, ({name, shape}, c, {filter, strides, pad, dilations}) =>
    call('depthwiseConv2d', name, c.weights([...filter, shape[3], c.pick([1, 1, 2])]), strides, pad, '"NHWC"', dilations)),
  onImages({weight: 1, kinks: true, ...CONVOLVES}, ({name, shape}, c, {strides}) => {
    const spread = call('depthwiseConv2d', name, c.weights([3, 3, shape[3], 1]), strides, '"same"');
    return call('conv2d', call('relu6', spread), c.weights([1, 1, shape[3], c.size()]), 1, '"same"');
  }),
];

const pools = [
  onImages({weight: 1.5, kinks: true, finiteGradient: true}, (x, c, {filter, strides, pad}) =>
    call('maxPool', x.name, filter, strides, pad)),
  onImages({weight: 1.5, rounds: true}, (x, c, {filter, strides, pad}) => call('avgPool', x.name, filter, strides, pad)),
];

/** The cpu backend's gradient never ends where the scale is zero or infinite, as it is for aligned corners and one pixel. */
function resize(op, {name, shape: [, height, width]}, c) {
  const size = [c.pick([height * 2, c.size()]), c.pick([width * 2, c.size()])];
  const least = Math.min(height, width, ...size);
  if (least === 0) throw new Unjudgeable('an image is empty');
  return call(`image.${op}`, name, size, c.chance(0.3) && least > 1);
}

const resizes = [
  onImages({weight: 1, rounds: true, finiteOnly: true}, (x, c) => resize('resizeBilinear', x, c)),
  onImages({weight: 1, noGradient: true}, (x, c) => resize('resizeNearestNeighbor', x, c)),
];

const reduce = (x, c, ops) => call(c.pick(ops), x.name, c.axes(x.shape), c.chance(0.6));

const reductions = [
  {weight: 4, takes: NUMBER, write: (x, c) => reduce(x, c, ['sum'])},
  {weight: 2, takes: NUMBER, kinks: true, write: (x, c) => reduce(x, c, ['max', 'min'])},
  {weight: 2, takes: FLOAT, rounds: true, write: (x, c) => reduce(x, c, ['mean'])},
  {weight: 4, takes: ['bool'], write: (x, c) => reduce(x, c, ['all', 'any'])},
  // Without keepDims this fits only where sizes coincide, and then the result lies along another axis.
  {weight: 3, takes: FLOAT, kinks: true, write: (x, c) =>
    call(c.pick(['sub', 'mul']), x.name, call(c.pick(['sum', 'max']), x.name, c.axes(x.shape), c.chance(0.8)))},
  {weight: 1, takes: NUMBER, jumps: true, write: (x, c) => call(c.pick(['argMax', 'argMin']), x.name, c.axis(x.shape))},
  {weight: 0.5, takes: NUMBER, jumps: true, finiteOnly: true, write: (x, c) =>
    `${call('topk', x.name, Math.min(c.size(), x.shape.at(-1)))}.${c.pick(['values', 'indices'])}`},
];

const normalizations = [
  {weight: 2, takes: FLOAT, rounds: true, write: (x, c) =>
    c.pick([call('softmax', x.name), call('softmax', x.name), call('logSoftmax', x.name), reduce(x, c, ['logSumExp'])])},
  {weight: 1.5, takes: FLOAT, rounds: true, write: (x, c) => {
    const moments = call('moments', x.name, c.axes(x.shape), true);
    return `(({mean, variance}) => tf.mul(tf.sub(${x.name}, mean), tf.rsqrt(tf.add(variance, 1))))(${moments})`;
  }},
];

const scans = [
  {weight: 2, takes: NUMBER, write: (any, c) => {
    const {name, shape} = withRank(any, Math.max(any.shape.length, 1));
    return call('cumsum', name, c.axis(shape), c.chance(0.4), c.chance(0.4));
  }},
];

export const FAMILIES = {
  elementwise, views, slices, pads, joins, indexing, products, convolutions, depthwise, pools, resizes, reductions, normalizations, scans,
};

export const OPS = Object.entries(FAMILIES).flatMap(([family, ops]) => ops.map(op => ({...op, family})));
