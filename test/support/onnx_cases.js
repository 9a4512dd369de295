/** For each family of operators, a function from a source of random choices to one node with its inputs. */
import {sizeOf, times} from './case_parts.js';
import {hash} from './inputs.js';
import {data, int64, noise, scalar} from './onnx_models.js';

const AUTO_PADS = ['NOTSET', 'NOTSET', 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER'];

function windowOf(r, rank, {dilates = true} = {}) {
  const kernel = times(rank, () => r.int(1, rank === 3 ? 2 : 3));
  const autoPad = r.pick(AUTO_PADS);
  // onnxruntime has no dilations with SAME padding.
  const dilations = dilates && !autoPad.startsWith('SAME') && r.bit() ? times(rank, () => r.int(1, 2)) : undefined;
  const pads = autoPad === 'NOTSET' ? times(2 * rank, i => r.int(0, kernel[i % rank] - 1)) : undefined;
  const strides = kernel.map(size => r.int(1, autoPad.startsWith('SAME') ? size : 3));
  return {kernel, sides: times(rank, () => r.int(5, 8)), attributes: {kernel_shape: kernel, auto_pad: autoPad, dilations, pads, strides}};
}

function recurrent(r, op, gates) {
  const [steps, batch, inputs, hidden, direction] =
      [r.int(1, 4), r.int(1, 3), 3, r.pick([2, 4]), r.pick(['forward', 'reverse', 'bidirectional'])];
  const count = direction === 'bidirectional' ? 2 : 1;
  const maybe = tensor => r.bit() ? tensor : null;
  const state = () => maybe(r.noise([count, batch, hidden]));
  const activations = ['HardSigmoid', 'LeakyRelu', 'Softsign'].slice(0, gates - 1);
  const custom = r.bit() && {activations: times(count, () => activations).flat(), activation_alpha: times(2 * count, i => 0.3 / (i + 1))};
  return {
    op,
    outputs: times(gates - 1, () => 'float32'),
    attributes: {hidden_size: hidden, direction, clip: r.pick([undefined, 0.7]), ...custom,
      ...custom && {activation_beta: times(count, () => 0.4)}, [op === 'GRU' ? 'linear_before_reset' : 'input_forget']: r.bit()},
    inputs: [r.noise([steps, batch, inputs]), r.noise([count, gates * hidden, inputs]), r.noise([count, gates * hidden, hidden]),
      maybe(r.noise([count, 2 * gates * hidden])), maybe(data('int32', times(batch, () => r.int(1, steps)))), state(),
      ...op === 'LSTM' ? [state(), maybe(r.noise([count, 3 * hidden]))] : []],
  };
}

function indices(r, shape, sizeAt) {
  return data('int64', times(sizeOf(shape), i => r.int(-sizeAt(i), sizeAt(i) - 1)), shape);
}

const EQUATIONS =
    ['ij,jk', 'bij,bkj->bki', 'ij,jk,kl->li', '...ij,...jk->...ik', 'iij->ji', 'ii', 'i...j->j...', 'i,j', 'ijk,ijk->j', 'Ba,aA->AB'];

export const ONNX_CASES = {
  Conv(r) {
    const [{kernel, sides, attributes}, group, from, to] =
        [windowOf(r, r.pick([1, 2, 2, 3])), r.pick([1, 2, 5]), r.pick([1, 4]), r.int(1, 2)];
    return {op: 'Conv', attributes: {...attributes, group},
      inputs: [r.noise([r.int(1, 2), group * from, ...sides]), r.noise([group * to, from, ...kernel]),
        r.bit() ? r.noise([group * to]) : null]};
  },
  ConvTranspose(r) {
    const [{kernel, attributes}, group, from, to] = [windowOf(r, r.pick([1, 2, 2, 3])), r.pick([1, 1, 3]), r.int(1, 2), r.int(1, 2)];
    const padding = attributes.auto_pad === 'NOTSET' ? attributes.strides.map(stride => r.int(0, stride - 1)) : undefined;
    return {op: 'ConvTranspose', attributes: {...attributes, group, output_padding: padding},
      inputs: [r.noise([r.int(1, 2), group * from, ...kernel.map(() => r.int(3, 4))]), r.noise([group * from, to, ...kernel]),
        r.noise([group * to])]};
  },
  MaxPool(r) {
    const {sides, attributes} = windowOf(r, r.int(1, 3));
    return {op: 'MaxPool', inputs: [r.noise([2, 3, ...sides])], outputs: r.bit() ? ['float32'] : ['float32', 'int64'],
      attributes: {...attributes, ceil_mode: attributes.pads && r.bit(), storage_order: r.bit()}};
  },
  AveragePool(r) {
    const {sides, attributes} = windowOf(r, r.int(1, 3));
    return {op: 'AveragePool', inputs: [r.noise([2, 3, ...sides])],
      attributes: {...attributes, ceil_mode: attributes.pads && r.bit(), count_include_pad: r.bit()}};
  },
  Resize(r) {
    const [mode, shape] = [r.pick(['nearest', 'linear', 'cubic']), [r.int(1, 2), 2, r.int(3, 9), r.int(3, 9)]];
    const transform =
        r.pick(['half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'align_corners', 'asymmetric', 'tf_crop_and_resize']);
    // With these two, onnxruntime departs from ONNX's tests where a scale gives no whole size.
    const bySize = transform === 'align_corners' || transform === 'tf_crop_and_resize' || r.bit();
    const antialias = mode !== 'nearest' && transform.includes('half_pixel') ? r.bit() : 0;
    return {op: 'Resize',
      attributes: {mode, coordinate_transformation_mode: transform, antialias, cubic_coeff_a: r.pick([-0.75, -0.5]), extrapolation_value: 7,
        exclude_outside: mode === 'cubic' ? r.bit() : 0,
        nearest_mode: r.pick(['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'])},
      inputs: [r.noise(shape), transform === 'tf_crop_and_resize' ? data('float32', [0, 0, -0.23, 0.13, 1, 1, 0.81, 1.19]) : null,
        bySize ? null : data('float32', [1, 1, ...times(2, () => r.pick([0.5, 0.75, 1.5, 2, 3]))]),
        bySize ? int64(...shape.slice(0, 2), ...shape.slice(2).map(size => r.pick([2, 4, 8, 16].filter(to => to !== size)))) : null]};
  },
  'Resize with axes'(r) {
    const policy = r.pick(['stretch', 'not_larger', 'not_smaller']);
    return {op: 'Resize', attributes: {mode: 'linear', axes: r.pick([[2, 3], [3, 2]]), keep_aspect_ratio_policy: policy},
      inputs: [r.noise([1, 2, 4, 8]), null, null, int64(r.pick([2, 16]), r.pick([2, 16]))]};
  },
  'Resize and Upsample before opset 11'(r) {
    const [opset, attributes] = [r.pick([7, 9, 10]), {mode: r.pick(['nearest', 'linear'])}];
    const scales = [1, 1, ...times(2, () => r.pick(opset === 10 ? [0.5, 0.75, 2] : [1, 1.5, 3]))];
    return {opset, op: opset === 10 ? 'Resize' : 'Upsample', attributes: opset === 7 ? {...attributes, scales} : attributes,
      inputs: [r.noise([1, 2, 5, 6]), ...opset === 7 ? [] : [data('float32', scales)]]};
  },
  Pad(r) {
    const [shape, mode] = [r.shape(1, 4, 4), r.pick(['constant', 'edge', 'reflect', 'wrap'])];
    const axes = r.axes(shape.length);
    return {op: 'Pad', attributes: {mode},
      inputs: [r.noise(shape), int64(...times(2 * axes.length, () => r.int(mode === 'constant' ? -2 : 0, 3))), scalar(1.5),
          int64(...axes)]};
  },
  Slice(r) {
    const shape = r.shape(1, 4);
    const axes = r.axes(shape.length);
    const bounds = () => int64(...axes.map(() => r.pick([r.int(-6, 6), r.int(-2, 2), 2 ** 30, -(2 ** 30)])));
    return {op: 'Slice', inputs: [r.noise(shape), bounds(), bounds(), int64(...axes), int64(...axes.map(() => r.pick([1, 1, 2, -1, -3])))]};
  },
  Reshape(r) {
    const factors = times(r.int(1, 6), () => r.int(1, 3));
    const grouped =
        () => factors.reduce((sizes, factor) => r.bit() ? [...sizes, factor] : [...sizes.slice(0, -1), sizes.at(-1) * factor], [1]);
    return {op: 'Reshape', inputs: [r.noise(grouped()), int64(...grouped().with(0, -1))]};
  },
  rearranging(r) {
    const shape = r.shape(1, 4);
    const [x, axis] = [r.noise(shape), r.axis(shape.length)];
    return r.pick([
      {op: 'Concat', attributes: {axis}, inputs: [x, r.noise(shape.with(axis, 2)), r.noise(shape.with(axis, r.int(0, 1)))]},
      {op: 'Split', attributes: {axis, num_outputs: 3}, inputs: [r.noise(shape.with(axis, 8))], outputs: times(3, () => 'float32')},
      {op: 'Tile', inputs: [x, int64(...shape.map(() => r.int(1, 2)))]},
      {op: 'Expand', inputs: [x, int64(2, ...shape.map(size => size === 1 ? 3 : 1))]},
      {op: 'Unsqueeze', inputs: [x, int64(...r.axes(shape.length + 1).slice(0, 1))]},
      {op: 'Flatten', attributes: {axis}, inputs: [x]},
      {op: 'DepthToSpace', attributes: {blocksize: 2, mode: r.pick(['DCR', 'CRD'])}, inputs: [r.noise([2, 8, 2, 3])]},
      {op: 'SpaceToDepth', attributes: {blocksize: 2}, inputs: [r.noise([2, 3, 4, 6])]},
      {op: 'Trilu', attributes: {upper: r.bit()}, inputs: [r.noise([...shape, 4]), scalar(r.int(-3, 3), 'int64')]},
    ]);
  },
  indexing(r) {
    const shape = r.shape(2, 4);
    const [x, axis, batch] = [r.noise(shape), r.axis(shape.length), r.bit()];
    const [size, depth] = [shape.at(axis), r.int(1, shape.length - batch)];
    return r.pick([
      {op: 'Gather', attributes: {axis}, inputs: [x, indices(r, r.shape(0, 2), () => size)]},
      {op: 'GatherElements', attributes: {axis}, inputs: [x, indices(r, shape.map(side => r.int(1, side)).with(axis, 5), () => size)]},
      {op: 'GatherND', attributes: {batch_dims: batch},
        inputs: [x, indices(r, [...shape.slice(0, batch), 3, depth], i => shape[batch + i % depth])]},
      {op: 'TopK', attributes: {axis, largest: r.bit()}, inputs: [r.noise(shape, 'int32'), int64(r.int(1, size))],
          outputs: ['int32', 'int64']},
      {op: r.pick(['ArgMax', 'ArgMin']), attributes: {axis, keepdims: r.bit(), select_last_index: r.bit()},
        inputs: [r.noise(shape, 'int32')], outputs: ['int64']},
      {op: 'OneHot', attributes: {axis}, inputs: [r.noise(shape, 'int64'), scalar(6, 'int64'), data('float32', [-1, 2])]},
    ]);
  },
  ScatterND(r) {
    const [shape, count] = [r.shape(1, 3), r.int(1, 9)];
    const depth = r.int(1, shape.length);
    return {op: 'ScatterND', attributes: {reduction: r.pick(['add', 'mul', 'max', 'min'])},
      inputs: [r.noise(shape), indices(r, [count, depth], i => shape[i % depth]), r.noise([count, ...shape.slice(depth)])]};
  },
  reductions(r) {
    const [shape, opset, name] =
        [r.shape(1, 4), r.pick([11, 13, 18]), r.pick(['L1', 'L2', 'LogSumExp', 'Max', 'Mean', 'Min', 'Sum', 'SumSquare'])];
    const [axes, type] = [r.axes(shape.length), name === 'LogSumExp' ? 'float32' : r.pick(['float32', 'int32'])];
    const isInput = opset >= (name === 'Sum' ? 13 : 18);
    return {opset, op: `Reduce${name}`, attributes: {keepdims: r.bit(), axes: isInput ? undefined : axes}, outputs: [type],
      inputs: [r.noise(shape, type), ...isInput ? [int64(...axes)] : []]};
  },
  normalizations(r) {
    const shape = r.shape(3, 4, 2);
    const [x, axis, channels] = [r.noise(shape), r.axis(shape.length), () => r.noise([shape[1]])];
    return r.pick([
      {opset: r.pick([11, 13]), op: r.pick(['Softmax', 'LogSoftmax']), attributes: {axis: r.pick([axis, undefined])}, inputs: [x]},
      {op: 'LayerNormalization', attributes: {axis, epsilon: 0.01}, inputs: [x, r.noise(shape.slice(axis)), r.noise(shape.slice(axis))]},
      {op: 'InstanceNormalization', inputs: [x, channels(), channels()]},
      {op: 'BatchNormalization', inputs: [x, channels(), channels(), channels(), data('float32', times(shape[1], i => i + 0.5))]},
      {op: 'LRN', attributes: {size: r.pick([1, 3, 9]), alpha: 0.5}, inputs: [r.noise([2, 4, 2, 3])]},
      {op: 'CumSum', attributes: {exclusive: r.bit(), reverse: r.bit()}, inputs: [x, scalar(axis, 'int64')]},
      {op: r.pick(['GlobalAveragePool', 'GlobalMaxPool']), inputs: [x]},
    ]);
  },
  broadcasting(r) {
    const [shape, type] = [r.shape(0, 4), r.pick(['float32', 'int32', 'int64'])];
    const operand = (kind = type) => r.noise(shape.map(size => r.bit() ? size : 1).slice(r.int(0, 1)), kind);
    const divisor = tensor => ({...tensor, values: tensor.values.map(value => value || 3)});
    return r.pick([
      {op: r.pick(['Add', 'Sub', 'Mul', 'Div']), inputs: [operand(), divisor(operand())], outputs: [type]},
      {op: 'Mod', attributes: {fmod: type === 'float32' ? 1 : r.bit()}, inputs: [operand(), divisor(operand())], outputs: [type]},
      {op: r.pick(['Max', 'Min']), inputs: [operand(), operand(), operand()], outputs: [type]},
      {op: r.pick(['Equal', 'Less', 'GreaterOrEqual']), inputs: [operand(), operand()], outputs: ['bool']},
      {op: 'Where', inputs: [operand('bool'), operand(), operand()], outputs: [type]},
      {op: 'Pow', inputs: [operand(), scalar(r.int(0, 5), r.pick(['float32', 'int64']))], outputs: [type]},
      {op: 'Clip', inputs: [operand(), r.bit() ? scalar(0, type) : null, scalar(r.int(-1, 2), type)], outputs: [type]},
    ]);
  },
  activations(r) {
    const inputs = [r.noise(r.shape(0, 3))];
    return r.pick([
      {op: 'Gelu', attributes: {approximate: r.pick(['none', 'tanh'])}, inputs},
      {op: r.pick(['Mish', 'HardSwish', 'Softsign']), inputs},
      {op: r.pick(['Celu', 'Elu', 'Selu', 'HardSigmoid', 'ThresholdedRelu']), attributes: {alpha: r.pick([0.3, 2])}, inputs},
    ]);
  },
  'matrix products'(r) {
    const [batch, rows, depth, columns, transA, transB] = [r.shape(0, 2), r.int(1, 4), r.int(1, 4), r.int(1, 4), r.bit(), r.bit()];
    const batched = (...matrix) => r.noise(r.int(0, 4) ? [...batch.map(size => r.bit() ? size : 1).slice(r.bit()), ...matrix] : [depth]);
    return r.pick([
      {op: 'MatMul', inputs: [batched(rows, depth), batched(depth, columns)]},
      {op: 'Gemm', attributes: {transA, transB, alpha: r.pick([1, 0.5]), beta: r.pick([1, -2])},
        inputs: [r.noise(transA ? [depth, rows] : [rows, depth]), r.noise(transB ? [columns, depth] : [depth, columns]),
          r.noise(r.pick([[], [columns], [rows, 1], [rows, columns]]))]},
    ]);
  },
  Einsum(r) {
    const [equation, sizes, hidden] = [r.pick(EQUATIONS), {}, r.shape(0, 2)];
    const shapeOf = term => term.match(/\.\.\.|\w/g).flatMap(label => label === '...' ? hidden : sizes[label] ??= r.int(1, 3));
    return {op: 'Einsum', attributes: {equation}, inputs: equation.split('->')[0].split(',').map(term => r.noise(shapeOf(term)))};
  },
  LSTM: r => recurrent(r, 'LSTM', 4),
  GRU: r => recurrent(r, 'GRU', 3),
  RNN(r) {
    const {attributes: {hidden_size: size, direction, clip}, inputs} = recurrent(r, 'RNN', 1);
    return {op: 'RNN', outputs: ['float32', 'float32'], attributes: {hidden_size: size, direction, clip}, inputs};
  },
  ScatterElements(r) {
    const [shape, type, reduction] = [r.shape(1, 3, 2), r.pick(['float32', 'int32']), r.pick(['none', 'add', 'mul', 'max', 'min'])];
    const axis = r.axis(shape.length);
    const places = shape.map((size, i) => r.int(1, i === (axis + shape.length) % shape.length ? 4 : size));
    return {op: 'ScatterElements', attributes: {axis, reduction}, outputs: [type],
      inputs: [r.noise(shape, type), indices(r, places, () => shape.at(axis)), r.noise(places, type)]};
  },
  bitwise(r) {
    const [op, shape] = [r.pick(['BitwiseAnd', 'BitwiseOr', 'BitwiseXor', 'BitwiseNot', 'BitShift']), r.shape(1, 3, 2)];
    const [type, least, most] = op === 'BitShift' ? ['uint8', 0, 255] : r.pick([['int8', -128, 127], ['uint8', 0, 255], ['int32']]);
    const word = () => least === undefined ? r.int(0, 65535) << 16 | r.int(0, 65535) : r.int(least, most);
    const operand = (sizes, make) => data(type, times(sizeOf(sizes), make), sizes);
    const second = operand(shape.slice(r.int(0, shape.length)), op === 'BitShift' ? () => r.int(0, 7) : word);
    return {op, outputs: [type], attributes: op === 'BitShift' ? {direction: r.pick(['LEFT', 'RIGHT'])} : {},
      inputs: [operand(shape, word), ...op === 'BitwiseNot' ? [] : [second]]};
  },
  'group and norm normalizations'(r) {
    const [groups, shape] = [r.int(1, 3), r.shape(3, 4, 3)];
    const channels = groups * r.int(1, 4);
    return r.pick([
      {op: 'GroupNormalization', attributes: {num_groups: groups, epsilon: 0.01},
        inputs: [r.noise([2, channels, ...shape.slice(2)]), r.noise([channels]), r.noise([channels])]},
      {op: 'LpNormalization', attributes: {axis: r.axis(shape.length), p: r.int(1, 2)}, inputs: [r.noise(shape)]},
      {op: 'MeanVarianceNormalization', attributes: {axes: r.pick([[0, 2], [1, 2]])}, inputs: [r.noise(shape)]},
    ]);
  },
  LpPool(r) {
    const [{sides, attributes}, p] = [windowOf(r, r.int(1, 3)), r.int(1, 3)];
    const inputs = [r.noise([2, 3, ...sides])];
    return r.int(0, 3) ? {op: 'LpPool', inputs, attributes: {...attributes, p}} : {op: 'GlobalLpPool', inputs, attributes: {p}};
  },
  'EyeLike, Hardmax, ReverseSequence and Shrink'(r) {
    const [shape, batchAxis] = [r.shape(2, 4), r.bit()];
    const x = r.noise(shape);
    return r.pick([
      {op: 'EyeLike', attributes: {k: r.int(-3, 3), dtype: 7}, inputs: [r.noise([r.int(1, 12), r.int(1, 12)])], outputs: ['int64']},
      {op: 'Hardmax', opset: r.pick([11, 13]), attributes: {axis: r.axis(shape.length)}, inputs: [x]},
      {op: 'ReverseSequence', attributes: {batch_axis: batchAxis, time_axis: 1 - batchAxis},
        inputs: [x, int64(...times(shape[batchAxis], () => r.int(0, shape[1 - batchAxis])))]},
      {op: 'Shrink', attributes: {bias: 0.25, lambd: 0.6}, inputs: [x]},
    ]);
  },
};

export function choicesFrom(seed) {
  let drawn = 0;
  const int = (least, most) => least + (hash(drawn++, seed) >>> 4) % (most - least + 1);
  const shuffled = count => times(count, i => [int(0, 99), i]).sort(([a], [b]) => a - b).map(([, i]) => i);
  return {
    int,
    shuffled,
    bit: () => int(0, 1),
    pick: options => options[int(0, options.length - 1)],
    shape: (leastRank, mostRank, leastSide = 1) => times(int(leastRank, mostRank), () => int(leastSide, leastSide + 3)),
    axis: rank => int(-rank, rank - 1),
    axes: rank => shuffled(rank).slice(0, int(1, rank)).map(axis => axis - rank * int(0, 1)),
    noise: (shape, type) => noise(shape, int(0, 999), type),
  };
}
