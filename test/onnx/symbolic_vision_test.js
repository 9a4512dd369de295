/** Convolutions, pools and the operators that resample are recorded once, whatever the batch, the height and the width. */
import {describeOnGpu} from '../support/backends.js';
import {data, int64, modelBytes, node, noise} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';

/** By the number of spatial axes: the batch and the spatial sizes of each call. They have every remainder that a stride could tell. */
const SIZES = {
  1: [[2, 13], [3, 8], [2, 9], [1, 70], [4, 4], [2, 1], [1, 2], [2, 31]],
  2: [[2, 9, 13], [3, 8, 6], [1, 7, 7], [2, 4, 17], [2, 1, 5], [1, 22, 1], [1, 2, 3], [2, 12, 16]],
  3: [[2, 5, 7, 6], [3, 4, 4, 5], [1, 3, 8, 3], [2, 1, 2, 1], [2, 7, 3, 4]],
};

const declared = (type, channels, rank) => ({type, shape: ['batch', channels, ...['depth', 'height', 'width'].slice(-rank)]});

/** The graph takes `x`, whose spatial sizes are at least `least`. `more` gives its other inputs for a call's sizes. */
function itFollowsSizes(name, graph, {rank = 2, channels = 4, least = 1, type = 'float32', more = () => ({}), ...options} = {}) {
  const sizes = SIZES[rank].filter(([, ...spatial]) => spatial.every(size => size >= least));
  const feeds = sizes.map(([batch, ...spatial], i) => ({x: noise([batch, channels, ...spatial], i, type), ...more(batch, spatial, i)}));
  it(name, () =>
      expectOneRecording(modelBytes({...graph, inputs: {x: declared(type, channels, rank), ...graph.inputs}}), feeds, options));
}

const nameOf = (op, ...details) => `${op} ${details.map(detail => JSON.stringify(detail)).join(' ')}`;

/** The shape of the weights, the attributes, and the least size. */
const CONVOLUTIONS = [
  [[8, 4, 3, 3], {pads: [1, 1, 1, 1]}],
  [[6, 3, 3, 3], {strides: [2, 2]}, 3],
  [[8, 4, 3, 3], {strides: [2, 2], pads: [0, 0, 1, 1]}, 2],
  [[8, 4, 1, 1], {}],
  [[8, 4, 1, 1], {strides: [2, 2], auto_pad: 'SAME_UPPER'}],
  [[4, 4, 2, 2], {strides: [2, 3], auto_pad: 'SAME_UPPER'}],
  [[4, 4, 3, 4], {strides: [2, 2], auto_pad: 'SAME_LOWER'}],
  [[4, 4, 3, 3], {dilations: [2, 3], auto_pad: 'SAME_UPPER'}],
  [[6, 2, 3, 3], {group: 2, pads: [1, 1, 1, 1]}],
  [[8, 1, 3, 3], {group: 8, pads: [1, 1, 1, 1]}],
  [[6, 1, 5, 5], {group: 3, strides: [2, 2], auto_pad: 'SAME_UPPER'}],
  [[4, 1, 3, 3], {group: 4, strides: [2, 2], dilations: [2, 2], pads: [2, 2, 2, 2]}],
  [[32, 16, 5], {dilations: [3], pads: [6, 6]}],
  [[5, 3, 4], {strides: [3]}, 4],
  [[8, 8, 1], {}],
  [[4, 1, 3], {group: 4, dilations: [3], pads: [3, 3]}],
  [[4, 2, 3, 3, 3], {strides: [1, 2, 2], pads: [1, 1, 1, 1, 1, 1]}],
  [[4, 2, 2, 3, 2], {group: 2, strides: [2, 2, 1], auto_pad: 'SAME_LOWER'}],
];

const TRANSPOSED_CONVOLUTIONS = [
  [[4, 8, 2, 2], {strides: [2, 2]}],
  [[4, 3, 3, 3], {strides: [2, 2], pads: [1, 1, 1, 1], output_padding: [1, 1]}],
  [[3, 4, 4, 3], {strides: [3, 2], auto_pad: 'SAME_LOWER'}],
  [[4, 4, 1, 2], {strides: [3, 3], output_padding: [2, 1]}],
  [[4, 4, 3, 3], {strides: [2, 2], output_shape: [12, 15]}],
  [[4, 3, 3, 3], {group: 2, strides: [2, 2], pads: [1, 0, 1, 1]}],
  [[4, 4, 3, 2], {dilations: [2, 2], strides: [1, 2]}],
  [[16, 8, 16], {strides: [8], pads: [4, 4]}],
  [[4, 1, 3], {group: 4, strides: [2], pads: [1, 1], output_padding: [1]}],
  [[2, 4, 3, 2, 3], {strides: [2, 2, 1], pads: [1, 0, 1, 0, 0, 1]}],
];

/** The attributes, and the least size. */
const POOLS = [
  [{kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1]}],
  [{kernel_shape: [2, 2], strides: [2, 2]}, 2],
  [{kernel_shape: [3, 2], strides: [2, 3], pads: [1, 0, 1, 1], ceil_mode: 1}],
  [{kernel_shape: [3, 4], strides: [2, 3], auto_pad: 'SAME_LOWER'}],
  [{kernel_shape: [2, 2], strides: [2, 1], dilations: [2, 2], pads: [1, 1, 1, 1], ceil_mode: 1}],
  [{kernel_shape: [1, 1], strides: [2, 2]}],
  [{kernel_shape: [3], strides: [2], ceil_mode: 1}, 2],
  [{kernel_shape: [2, 3, 2], strides: [2, 2, 1], auto_pad: 'SAME_UPPER'}],
];

const SHAPE = node('Shape', ['x'], 'shape');
const floats = (...values) => data('float32', values);

/** What gives the output's size. Each has the name of Resize's input, and the nodes and weights that compute it. */
const TARGETS = {
  'twice': {scales: [1, 1, 2, 2]},
  'a half': {scales: [1, 1, 0.5, 1.5], least: 2},
  'inexact scales': {scales: [1, 1, 0.7, 1.3], least: 2},
  'fixed sizes': {
    nodes: [SHAPE, node('Slice', ['shape', 'zero', 'two'], 'kept'), node('Concat', ['kept', 'fixed'], 'sizes', {axis: 0})],
    weights: {zero: int64(0), two: int64(2), fixed: int64(7, 6)},
  },
  'its width and height': {nodes: [SHAPE, node('Gather', ['shape', 'order'], 'sizes')], weights: {order: int64(0, 1, 3, 2)}},
};

const RESIZES = [
  ...Object.keys(TARGETS).flatMap(target => ['nearest', 'linear', 'cubic'].map(mode => [target, {mode}])),
  ...['pytorch_half_pixel', 'half_pixel_symmetric', 'align_corners', 'asymmetric', 'tf_half_pixel_for_nn'].flatMap(transform =>
    ['nearest', 'linear'].flatMap(mode =>
      ['twice', 'a half', 'its width and height'].map(target => [target, {mode, coordinate_transformation_mode: transform}]))),
  ...['round_prefer_ceil', 'floor', 'ceil'].flatMap(rounding =>
    ['twice', 'a half', 'fixed sizes'].map(target => [target, {nearest_mode: rounding}])),
  ['a half', {mode: 'linear', antialias: 1}],
  ['inexact scales', {mode: 'cubic', antialias: 1, exclude_outside: 1}],
  ['fixed sizes', {mode: 'cubic', antialias: 1}],
  ['twice', {mode: 'linear', coordinate_transformation_mode: 'tf_crop_and_resize', extrapolation_value: 5}],
];

describeOnGpu('one recording serves every size of', {}, () => {
  for (const [op, cases] of [['Conv', CONVOLUTIONS], ['ConvTranspose', TRANSPOSED_CONVOLUTIONS]]) {
    for (const [shape, attributes, least] of cases) {
      const sides = [shape[1] * (attributes.group ?? 1), shape[0]];
      const [channels, outChannels] = op === 'Conv' ? sides : sides.reverse();
      const weights = {w: noise(shape, 1), b: noise([outChannels], 2)};
      itFollowsSizes(nameOf(op, shape, attributes), {nodes: [node(op, ['x', 'w', 'b'], 'y', attributes)], weights},
          {rank: shape.length - 2, channels, least});
    }
  }

  itFollowsSizes('ConvInteger', {
    nodes: [node('ConvInteger', ['x', 'w', 'zero'], 'y', {strides: [2, 2], pads: [1, 1, 1, 1]})],
    weights: {w: noise([8, 4, 3, 3], 1, 'int8'), zero: data('uint8', [7], [])}, outputs: {y: 'int32'},
  }, {type: 'uint8'});

  for (const [op, own] of [['MaxPool', {}], ['AveragePool', {}], ['AveragePool', {count_include_pad: 1}], ['LpPool', {}]]) {
    for (const [shared, least] of POOLS) {
      const attributes = {...shared, ...own};
      itFollowsSizes(nameOf(op, attributes), {nodes: [node(op, ['x'], 'y', attributes)]}, {rank: shared.kernel_shape.length, least});
    }
  }

  for (const order of [0, 1]) {
    itFollowsSizes(`MaxPool with indices in the order ${order}`, {
      nodes: [node('MaxPool', ['x'], ['y', 'at'], {...POOLS[2][0], storage_order: order})], outputs: {y: 'float32', at: 'int64'},
    });
  }

  itFollowsSizes('MaxPool with free channels', {
    nodes: [node('Transpose', ['x'], 't', {perm: [0, 3, 2, 1]}), node('MaxPool', ['t'], 'y', POOLS[0][0])],
  });

  for (const op of ['GlobalAveragePool', 'GlobalMaxPool', 'GlobalLpPool']) itFollowsSizes(op, {nodes: [node(op, ['x'], 'y')]});

  for (const [target, attributes] of RESIZES) {
    const {scales, nodes = [], weights = {scales: floats(...scales)}, least} = TARGETS[target];
    const crops = attributes.extrapolation_value !== undefined;
    itFollowsSizes(nameOf('Resize', target, attributes), {
      nodes: [...nodes, node('Resize', ['x', crops ? 'roi' : '', ...scales ? ['scales'] : ['', 'sizes']], 'y', attributes)],
      weights: {...weights, roi: floats(0, 0, -0.25, 0.25, 1, 1, 0.75, 1.5)},
    }, {least});
  }

  for (const [mode, scales] of [['linear', [1, 1, 2.5]], ['nearest', [1, 1, 0.75]], ['linear', [1, 1, 2, 1.5, 3]]]) {
    itFollowsSizes(nameOf('Resize', mode, scales), {
      nodes: [node('Resize', ['x', '', 'scales'], 'y', {mode})], weights: {scales: floats(...scales)},
    }, {rank: scales.length - 2, least: 2});
  }

  itFollowsSizes('Resize that keeps the aspect ratio', {
    nodes: [node('Resize', ['x', '', '', 'sizes'], 'y', {mode: 'linear', axes: [2, 3], keep_aspect_ratio_policy: 'not_smaller'})],
    weights: {sizes: int64(5, 5)},
  });

  it('a feature pyramid, also once sizes at which it repeats whole pixels have a plan of their own', () => {
    const bytes = modelBytes({
      nodes: [
        SHAPE, node('MaxPool', ['x'], 'coarse', {kernel_shape: [2, 3], strides: [2, 3]}),
        node('Resize', ['coarse', '', '', 'shape'], 'fine'), node('Concat', ['x', 'fine'], 'y', {axis: 1}),
      ],
      inputs: {x: declared('float32', 4, 2)},
    });
    const sizes = [...new Array(12).fill([6, 12]), [7, 11], [6, 12]];
    return expectOneRecording(bytes, sizes.map((spatial, i) => ({x: noise([2, 4, ...spatial], i)})), {learningCalls: 10});
  });

  const WITH_TABLES = {
    'AveragePool': [node('AveragePool', ['x'], 'y', {kernel_shape: [2], strides: [4], dilations: [2], pads: [1, 1]})],
    'a nearest Resize': [node('Resize', ['x', '', 'scales'], 'y')],
    'a Resize that crops': [node('Resize', ['x', 'roi', 'scales'], 'y', {coordinate_transformation_mode: 'tf_crop_and_resize'})],
  };
  for (const [name, nodes] of Object.entries(WITH_TABLES)) {
    it(`${name}, whose table has one entry in the first call`, () => {
      const weights = {scales: floats(1, 1, 0.3), roi: floats(0, 0, -0.5, 1, 1, 1)};
      // A guess at load would be recorded first, and an input of no declared shape gets none.
      const bytes = modelBytes({nodes, weights, inputs: {x: {type: 'float32'}}});
      return expectOneRecording(bytes, [40, 4, 20, 13].map((width, i) => ({x: noise([2, 3, width], i)})), {learningCalls: 2});
    });
  }

  itFollowsSizes('FusedConv that clips to one value', {
    nodes: [node('FusedConv', ['x', 'w'], 'y', {activation: 'Clip', activation_params: [0.5, 0.5]}, {domain: 'com.microsoft'})],
    weights: {w: noise([8, 4, 1, 1])},
  });

  itFollowsSizes('Upsample', {opset: 9, nodes: [node('Upsample', ['x', 'scales'], 'y')], weights: {scales: floats(1, 1, 2, 1.5)}});

  for (const mode of ['constant', 'edge', 'reflect', 'wrap']) {
    const pad = node('Pad', ['x', 'pads'], 'y', {mode});
    itFollowsSizes(`Pad ${mode}`, {nodes: [pad], weights: {pads: int64(0, 0, 1, 2, 0, 1, 0, 1)}}, {least: 3});
    itFollowsSizes(`Pad ${mode} that also crops`, {nodes: [pad], weights: {pads: int64(0, 0, -1, 1, 0, 0, 1, -1)}}, {least: 3});
    itFollowsSizes(`Pad ${mode} by more than the axis`, {nodes: [pad], weights: {pads: int64(0, 0, 90, 0, 0, 75)}}, {rank: 1});
    itFollowsSizes(`Pad ${mode} to a multiple of four`, {
      nodes: [
        SHAPE, node('Neg', ['shape'], 'negated'), node('Mod', ['negated', 'multiples'], 'after'),
        node('Concat', ['before', 'after'], 'pads', {axis: 0}), pad,
      ],
      weights: {multiples: int64(1, 1, 4, 4), before: int64(0, 0, 0, 0)},
    });
  }

  for (const [mode, padding, aligns] of [['linear', 'zeros', 0], ['nearest', 'border', 1], ['cubic', 'reflection', 1]]) {
    const attributes = {mode, padding_mode: padding, align_corners: aligns};
    itFollowsSizes(nameOf('GridSample', attributes), {
      nodes: [node('GridSample', ['x', 'grid'], 'y', attributes)], inputs: {grid: {type: 'float32', shape: ['batch', 'down', 'across', 2]}},
    }, {more: (batch, [height, width], i) => ({grid: noise([batch, width + 1, height + 2, 2], i)})});
  }

  for (const aligns of [0, 1]) {
    itFollowsSizes(`AffineGrid with align_corners ${aligns}`, {
      nodes: [SHAPE, node('AffineGrid', ['theta', 'shape'], 'y', {align_corners: aligns})],
      inputs: {theta: {type: 'float32', shape: ['batch', 2, 3]}},
    }, {more: (batch, _, i) => ({theta: noise([batch, 2, 3], i)})});
  }

  const boxesFor = (batch, [height, width], i) => {
    const owners = Array.from({length: 3 + i}, (_, box) => box % batch);
    const corners = owners.flatMap((_, box) => [box / 8, 0.25, width - 0.125, height + box / 4]);
    return {boxes: data('float32', corners, [owners.length, 4]), owners: data('int64', owners)};
  };
  for (const rank of [1, 2]) {
    const [kernel, attributes] = [[3, 2].slice(0, rank), {pads: rank === 1 ? [1, 1] : [1, 0, 1, 1]}];
    const taps = rank === 1 ? 3 : 6;
    const more = (batch, sizes) => ({offsets: noise([batch, rank * taps, ...sizes], 1), mask: noise([batch, taps, ...sizes], 2)});
    itFollowsSizes(`DeformConv over ${rank} axes`, {
      nodes: [node('DeformConv', ['x', 'w', 'offsets', '', 'mask'], 'y', attributes)],
      inputs: {offsets: declared('float32', rank * taps, rank), mask: declared('float32', taps, rank)},
      weights: {w: noise([3, 4, ...kernel])},
    }, {rank, least: 2, more});
  }
  itFollowsSizes('Col2Im', {
    nodes: [
      node('Shape', ['x'], 'sizes', {start: 2}), node('Mul', ['sizes', 'strides'], 'image'), node('Reshape', ['x', 'flat'], 'columns'),
      node('Col2Im', ['columns', 'image', 'block'], 'y', {strides: [1, 2], pads: [0, 1, 0, 1]}),
    ],
    weights: {strides: int64(1, 2), flat: int64(0, 0, -1), block: int64(1, 4)},
  }, {least: 2});
  itFollowsSizes('MaxUnpool', {
    nodes: [
      node('MaxPool', ['x'], ['peaks', 'places'], {kernel_shape: [2, 2], strides: [2, 2]}), node('Shape', ['x'], 'shape'),
      node('MaxUnpool', ['peaks', 'places', 'shape'], 'y', {kernel_shape: [2, 2], strides: [2, 2]}),
    ],
  }, {least: 4});
  itFollowsSizes('CenterCropPad', {nodes: [node('CenterCropPad', ['x', 'to'], 'y', {axes: [2, 3]})], weights: {to: int64(2, 20)}},
      {least: 4});
  for (const mode of ['avg', 'max']) {
    itFollowsSizes(`RoiAlign ${mode}`, {
      nodes: [node('RoiAlign', ['x', 'boxes', 'owners'], 'y', {mode, output_height: 2, output_width: 4})],
      inputs: {boxes: {type: 'float32', shape: ['boxes', 4]}, owners: {type: 'int64', shape: ['boxes']}},
    }, {more: boxesFor});
  }

  const perChannel = {gain: noise([4], 1), shift: noise([4], 2), variance: floats(1, 2, 0.5, 3), slope: noise([4, 1, 1], 3)};
  for (const [op, parameters, attributes] of [
    ['BatchNormalization', ['gain', 'shift', 'shift', 'variance']], ['InstanceNormalization', ['gain', 'shift']],
    ['GroupNormalization', ['gain', 'shift'], {num_groups: 2}], ['LpNormalization', [], {axis: 2}], ['MeanVarianceNormalization', []],
    ['LRN', [], {size: 3}], ['PRelu', ['slope']], ['HardSwish', []], ['Elu', [], {alpha: 0.5}], ['Shrink', []], ['Gelu', []],
  ]) {
    itFollowsSizes(op, {nodes: [node(op, ['x', ...parameters], 'y', attributes)], weights: perChannel});
  }

  itFollowsSizes('Dropout with a mask', {nodes: [node('Dropout', ['x'], ['y', 'mask'])], outputs: {y: 'float32', mask: 'bool'}});
});
