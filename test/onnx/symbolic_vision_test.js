/** Convolutions, pools and the operators that resample are recorded once, whatever the batch, the height and the width. */
import {describeOnGpu} from '../support/backends.js';
import {data, modelBytes, node, noise} from '../support/onnx_models.js';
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
});
