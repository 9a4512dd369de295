/** Blocks that compute along free axes: reductions, products, attention, windows and recurrences. */
import {data, scalar} from '../../support/onnx_models.js';
import {FREE, like} from './writer.js';

/** Large, so that a variance near zero does not magnify rounding errors. */
const epsilon = 0.25;
const MOST_KEYS = 520;

const takeSignalOrImage = (g, random) => g.take(random.pick(['.c.', '.c..', '.c..']));
const spatial = (x, name, channels = x.dims[1]) => ({name, dims: [x.dims[0], channels, ...x.dims.slice(2).map(() => FREE)]});
const eachAxis = (x, value) => x.dims.slice(2).map(() => value);

function windowOf(x, random, kernel = random.pick([2, 3, 3])) {
  const padding = random.pick([
    {auto_pad: 'SAME_UPPER'}, {auto_pad: 'SAME_LOWER'}, {}, {pads: [...eachAxis(x, 1), ...eachAxis(x, 1)]},
    {pads: [...eachAxis(x, 0), ...eachAxis(x, 1)]},
  ]);
  return {kernel_shape: eachAxis(x, kernel), strides: eachAxis(x, random.pick([1, 2, 2])), ...padding};
}

function resizeAttributes(random) {
  const mode = random.pick(['nearest', 'linear', 'linear', 'cubic']);
  return {
    mode,
    coordinate_transformation_mode: random.pick(['half_pixel', 'asymmetric', 'align_corners', 'pytorch_half_pixel']),
    ...mode === 'nearest' ? {nearest_mode: random.pick(['floor', 'ceil', 'round_prefer_floor'])} : {antialias: Number(random.chance(0.2))},
  };
}

/** Queries from earlier blocks, and keys that are the same or of another length, each as [batch, 1, length, channels]. */
function queriesAndKeys(g, random) {
  const x = g.cropped(g.take('..c'), 1, MOST_KEYS);
  const queries = g.op('Unsqueeze', [g.op('Tanh', [x]), [1]]);
  if (random.chance(0.5)) return {x, queries, keys: queries, keyCount: g.size(x, 1)};
  const memory = g.input([random.pick(['a', 'b', 'c']), x.dims[2]]);
  return {x, queries, keys: g.op('Expand', [memory, g.list(g.size(x, 0), 1, 1, 1)]), keyCount: g.size(memory, 0)};
}

const recurrence = (op, gates) => (g, random) => {
  const x = g.take('..c');
  const [directions, hidden] = [random.pick([1, 1, 2]), 4];
  const direction = directions === 2 ? 'bidirectional' : random.pick(['forward', 'reverse']);
  const [length, batch, channels] = g.sizes(x);
  const falling = () => g.op('Max', [g.op('Sub', [length, g.range(batch)]), g.op('Min', [length, 1])]);
  const lengths = random.chance(0.3) ? g.cast(falling(), 'int32') : null;
  const state = random.chance(0.5) ? g.op('Expand', [g.weight(directions, 1, hidden), g.list(directions, batch, hidden)]) : null;
  const weights = [[gates * hidden, channels], [gates * hidden, hidden], [2 * gates * hidden]].map(shape => g.weight(directions, ...shape));
  const [all, last] = g.ops(2, op, [x, ...weights, lengths, state], {hidden_size: hidden, direction});
  g.expose(last);
  return {name: all, dims: [x.dims[0], directions, x.dims[1], hidden]};
};

export const LAYER_BLOCKS = {
  mean(g, random) {
    const x = g.take();
    const axes = [...new Set([g.axis(x), g.axis(x)])];
    const mean = g.op('ReduceMean', [x, axes]);
    if (random.chance(0.5)) return like(x, g.op('Sub', [x, mean]));
    g.expose(mean);
    return like(x, g.op('Abs', [x]));
  },

  reduce(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const reduced = g.op(random.pick(['ReduceSum', 'ReduceMax', 'ReduceL2', 'ReduceLogSumExp']), [x, [axis]]);
    // Of no elements, some are infinite.
    return like(x, g.op('Max', [reduced, scalar(-1000)]), {[axis]: 1});
  },

  argMax(g, random) {
    const x = g.input('..c');
    const axis = g.axis(x);
    return like(x, g.cast(g.op('ArgMax', [x], {axis, select_last_index: random.int(0, 1)})), {[axis]: 1});
  },

  cumSum(g, random) {
    const x = g.take();
    return like(x, g.op('CumSum', [x, g.axis(x)], {exclusive: random.int(0, 1), reverse: random.int(0, 1)}));
  },

  softmax(g, random) {
    const x = g.take();
    return like(x, g.op(random.pick(['Softmax', 'LogSoftmax']), [x], {axis: g.axis(x)}));
  },

  layerNorm(g, random) {
    const x = g.take('..c');
    const op = random.pick(['LayerNormalization', 'RMSNormalization']);
    if (random.chance(0.5)) return like(x, g.op(op, [x, g.weight(x.dims[2])], {epsilon}));
    const gain = g.op('Expand', [g.weight(x.dims[2]), g.op('Shape', [x], {start: 1})]);
    return like(x, g.op(op, [x, gain], {axis: 1, epsilon}));
  },

  instanceNorm(g, random) {
    const x = takeSignalOrImage(g, random);
    const operands = [x, g.weight(x.dims[1]), g.weight(x.dims[1])];
    return like(x, random.chance(0.5) ? g.op('InstanceNormalization', operands, {epsilon}) :
      g.op('GroupNormalization', operands, {epsilon, num_groups: 1}));
  },

  dense(g) {
    const x = g.take('..c');
    return like(x, g.op('Relu', [g.op('Add', [g.op('MatMul', [x, g.weight(x.dims[2], 8)]), g.weight(8)])]), {2: 8});
  },

  /** Its weights stay packed, and few rows take a program of their own. */
  quantizedDense(g) {
    const x = g.take('.c');
    const integers = data('int8', Array.from({length: 32 * 16}, (_, i) => i * i % 23 - 11), [32, 16]);
    const wide = g.op('MatMul', [x, g.weight(x.dims[1], 32)]);
    return like(x, g.op('MatMul', [wide, g.op('DequantizeLinear', [integers, scalar(1 / 32)])]), {1: 16});
  },

  /** The depth of the sum is free. */
  gram(g) {
    const x = g.take('.c');
    const bounded = g.op('Tanh', [x]);
    const gram = g.op('Gemm', [bounded, bounded, g.weight(x.dims[1])], {transA: 1, alpha: 0.125});
    return like(x, g.op('Gemm', [bounded, gram], {transB: 1}));
  },

  einsum(g, random) {
    const x = g.take('..c');
    const [batch, length, channels] = x.dims;
    const [equation, dims] = random.pick([
      ['bsc,bsd->bcd', [batch, channels, channels]], ['bsc,bsc->sb', [length, batch]], ['...c,...c->...', [batch, length]],
    ]);
    return {name: g.op('Einsum', [x, g.op('Sigmoid', [x])], {equation}), dims};
  },

  composedAttention(g, random) {
    const {x, queries, keys, keyCount} = queriesAndKeys(g, random);
    const scores = g.op('MatMul', [queries, g.op('Transpose', [keys], {perm: [0, 1, 3, 2]})]);
    const scaled = g.op('Div', [scores, g.op('Sqrt', [g.cast(g.size(x, 2))])]);
    const isSeen = () => g.op('LessOrEqual', [g.range(keyCount), g.op('Unsqueeze', [g.range(g.size(x, 1)), [1]])]);
    const masked = random.pick([
      () => scaled,
      () => g.op('Where', [isSeen(), scaled, scalar(-1e9)]),
      () => g.op('Add', [scaled, g.op('Trilu', [
        g.op('ConstantOfShape', [g.list(g.size(x, 1), keyCount)], {value: data('float32', [-Infinity])}), g.op('Add', [g.amount(x), 1])])]),
    ])();
    return like(x, g.op('Squeeze', [g.op('MatMul', [g.op('Softmax', [masked]), keys]), [1]]));
  },

  attention(g, random) {
    const {x, queries, keys} = queriesAndKeys(g, random);
    return like(x, g.op('Squeeze', [g.op('Attention', [queries, keys, keys], {is_causal: random.int(0, 1)}), [1]]));
  },

  conv(g, random) {
    const x = takeSignalOrImage(g, random);
    const [window, channels] = [windowOf(x, random, random.pick([1, 2, 3, 3])), x.dims[1]];
    const [group, filters] = random.chance(0.3) ? [channels, channels] : [1, 4];
    const dilations = window.auto_pad === undefined && random.chance(0.2) ? eachAxis(x, 2) : undefined;
    const weights = [g.weight(filters, channels / group, ...window.kernel_shape), g.weight(filters)];
    return spatial(x, g.op('Relu', [g.op('Conv', [x, ...weights], {...window, group, dilations})]), filters);
  },

  convTranspose(g, random) {
    const x = takeSignalOrImage(g, random);
    const window = windowOf(x, random);
    return spatial(x, g.op('ConvTranspose', [x, g.weight(x.dims[1], 3, ...window.kernel_shape)], window), 3);
  },

  pool(g, random) {
    const x = takeSignalOrImage(g, random);
    const window = windowOf(x, random);
    const [op, attributes] = random.pick([['MaxPool'], ['AveragePool'], ['AveragePool', {count_include_pad: 1}]]);
    return spatial(x, g.op(op, [x], {...window, ...attributes, ceil_mode: Number(window.auto_pad === undefined && random.chance(0.6))}));
  },

  squeezeAndExcite(g, random) {
    const x = takeSignalOrImage(g, random);
    const pooled = g.op(random.pick(['GlobalAveragePool', 'GlobalAveragePool', 'GlobalMaxPool']), [x]);
    return like(x, g.op('Mul', [x, g.op('Sigmoid', [g.op('Conv', [pooled, g.weight(x.dims[1], x.dims[1], ...eachAxis(x, 1))])])]));
  },

  resizeByScales(g, random) {
    const x = takeSignalOrImage(g, random);
    const scales = random.chance(0.7) ? data('float32', [1, 1, ...x.dims.slice(2).map(() => random.pick([2, 2, 0.5, 1.5, 0.75]))]) :
      g.op('Div', [g.cast(g.list(2, 2, ...eachAxis(x, g.op('Add', [g.smallAmount(x, 3), 1])))), scalar(2)]);
    return spatial(x, g.op('Resize', [x, null, scales], resizeAttributes(random)));
  },

  resizeToSizes(g, random) {
    const x = takeSignalOrImage(g, random);
    const sizes = x.dims.slice(2).map(() => random.chance(0.3) ? 6 : g.op('Add', [g.smallAmount(x, 11), 1]));
    const shape = g.op('Concat', [g.op('Shape', [x], {end: 2}), g.list(...sizes)], {axis: 0});
    return spatial(x, g.op('Resize', [x, null, null, shape], resizeAttributes(random)));
  },

  /** As a U-Net's skip connection does, it goes down and comes back to the size that it had. */
  downAndUp(g, random) {
    const x = g.take('.c..');
    const small = g.op('MaxPool', [x], {kernel_shape: [2, 2], strides: [2, 2], ceil_mode: 1});
    return like(x, g.op('Add', [x, g.op('Resize', [small, null, null, g.op('Shape', [x])], resizeAttributes(random))]));
  },

  lstm: recurrence('LSTM', 4),
  gru: recurrence('GRU', 3),
  rnn: recurrence('RNN', 1),
};
