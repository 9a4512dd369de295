/** Files that are invalid, or ask for too much, get an error that names the cause. */
import * as tf from '@tensorflow/tfjs-core';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {data, firstOutputOf, int64, modelBytes, node, noise, oneNode, runHere, scalar} from '../support/onnx_models.js';

const floats = (...values) => data('float32', values);
const empty = (...shape) => data('float32', [], shape);
const [PAIR, LINE, PICTURE] = [[2], [1, 1, 4], [1, 1, 4, 4]].map(shape => noise(shape));
const CELL = [noise([1, 8, 2]), noise([1, 8, 2])];
const TWO_OUTPUTS = {outputs: ['y', 'z']};

const INVALID = [
  [/3 inputs, and takes at most 2/, 'Add', [PAIR, PAIR, PAIR]],
  [/2 inputs, and takes at most 1/, 'Relu', [PAIR, PAIR]],
  [/2 inputs, and takes at most 1 at opset 11/, 'Squeeze', [LINE, int64(0)], {}, {opset: 11}],
  [/2 outputs, and gives 1/, 'Relu', [PAIR], {}, TWO_OUTPUTS],
  [/1 outputs, and gives 2/, 'TopK', [PAIR, int64(1)]],
  [/operands are int32 and int64/, 'Add', [data('int32', [1]), int64(1)]],
  [/'x1' cannot be of type float/, 'Reshape', [PAIR, floats(2)]],
  [/'x0' cannot be of type int64/, 'Sigmoid', [int64(1)]],
  [/more than one value/, 'Constant', [], {value_int: 1, value_ints: [1]}],
  [/kernel_shape is \[3\], and its weights have \[2\]/, 'Conv', [LINE, noise([1, 1, 2])], {kernel_shape: [3]}],
  [/kernel_shape is \[3\]/, 'ConvTranspose', [LINE, noise([1, 1, 2])], {kernel_shape: [3]}],
  [/output_padding \[0, 0\]/, 'ConvTranspose', [LINE, noise([1, 1, 2])], {output_padding: [0, 0]}],
  [/bias has the shape \[2\], for 1 channels/, 'Conv', [LINE, noise([1, 1, 2]), PAIR]],
  [/hidden_size is 3/, 'LSTM', [noise([4, 1, 2]), ...CELL], {hidden_size: 3}],
  [/sequence_lens has 9/, 'LSTM', [noise([4, 1, 2]), ...CELL, null, data('int32', [9])]],
  [/sequence_lens has -1/, 'LSTM', [noise([1, 70, 2]), ...CELL, null, data('int32', new Array(70).fill(1).with(9, -1))]],
  [/parameters differ in shape/, 'BatchNormalization', [noise([1, 2]), PAIR, PAIR, floats(1), PAIR]],
  [/C of shape \[2, 2\] does not broadcast to \[1, 2\]/, 'Gemm', [noise([1, 2]), noise([2, 2]), noise([2, 2])]],
  [/slope of shape \[2, 2\]/, 'PRelu', [PAIR, noise([2, 2])]],
  [/scale of shape \[2, 2\]/, 'LayerNormalization', [PAIR, noise([2, 2])]],
  [/axis 1 of the shape \[0, 3\] does not have size 1/, 'Squeeze', [empty(0, 3), int64(1)]],
  [/index 2 is out of range/, 'Gather', [PAIR, int64(...new Array(99).fill(0), 2)]],
  [/index 1 is out of range for an axis of 1/, 'GatherND', [noise([3, 1]), data('int64', new Array(100).fill(1), [50, 2])]],
  [/k is 3, for an axis of 2/, 'TopK', [PAIR, int64(3)], {}, TWO_OUTPUTS],
  [/divides an integer by zero/, 'Div', [int64(1), int64(0)]],
  [/step is 0/, 'Range', [scalar(3), scalar(1), scalar(0)]],
  [/both scales and sizes/, 'Resize', [PAIR, null, floats(2), int64(4)]],
  [/3 does not split into 2/, 'Split', [noise([3])], {}, {opset: 13, ...TWO_OUTPUTS}],
  [/index 2 is out of range/, 'ScatterElements', [PAIR, int64(...new Array(99).fill(0), 2), noise([100])]],
  [/indices \[1\] and updates \[2\] do not suit/, 'ScatterElements', [PAIR, int64(0), PAIR]],
  [/'direction' is missing/, 'BitShift', [int64(1), int64(1)]],
  [/grid of shape \[1, 1, 4, 4\] does not suit/, 'GridSample', [PICTURE, PICTURE]],
  [/index 1 is out of range for a batch of 1/, 'RoiAlign', [PICTURE, noise([1, 4]), int64(1)]],
  [/offset has the shape \[1, 1, 4, 4\], and needs \[1, 2, 4, 4\]/, 'DeformConv', [PICTURE, noise([1, 1, 1, 1]), PICTURE]],
  [/offset_group is 2, for 1 channels/, 'DeformConv', [PICTURE, PICTURE, PICTURE], {offset_group: 2}],
  [/does not hold 3 blocks of \[1\]/, 'Col2Im', [LINE, int64(3), int64(1)]],
  [/do not unpool to \[1, 1, 5\]/, 'MaxUnpool', [LINE, int64(0)], {kernel_shape: [2]}],
  [/2 sizes for 1 axes/, 'CenterCropPad', [PAIR, int64(1, 1)]],
  [/does not split into 3 groups/, 'GroupNormalization', [PICTURE, floats(1), floats(1)], {num_groups: 3}],
  [/does not end in a real or a complex number/, 'DFT', [LINE]],
  [/frames of 9 at steps of 1 do not suit a signal of 4/, 'STFT', [noise([1, 4, 1]), int64(1), noise([9])]],
  [/edges of 0 and 90 Hz do not suit/, 'MelWeightMatrix', [int64(4), int64(16), int64(100), scalar(0), scalar(90)]],
  [/cannot draw numbers of type int64/, 'RandomNormalLike', [int64(1)]],
  [/'q_num_heads' is missing/, 'Attention', [LINE, LINE, LINE], {}, {opset: 23}],
  [/keys \[1, 1, 4, 3\] and values \[1, 1, 4, 4\] do not match/, 'Attention', [PICTURE, noise([1, 1, 4, 3]), PICTURE], {}, {opset: 23}],
];

const TOO_LARGE = [
  ['RandomNormal', [], {shape: [2 ** 20, 2 ** 20]}],
  ['Multinomial', [noise([2, 2])], {sample_size: 2 ** 40}],
  ['HannWindow', [int64(1e9)]],
  ['MelWeightMatrix', [int64(1e5), int64(1e5), int64(100), scalar(0), scalar(9)]],
  ['DFT', [noise([1, 2, 1]), int64(2 ** 40)]],
  ['AffineGrid', [noise([1, 2, 3]), int64(1, 1, 1e6, 1e6)]],
  ['RoiAlign', [PICTURE, noise([1, 4]), int64(0)], {sampling_ratio: 1e6}],
  ['RoiAlign', [PICTURE, noise([1, 4]), int64(0)], {output_height: 1e9}],
  ['Resize', [PAIR, null, null, int64(1e9)]],
  ['Resize', [PAIR, null, floats(1e30)], {mode: 'cubic'}],
  ['Upsample', [PAIR, floats(1e8)], {mode: 'linear'}, {opset: 9}],
  ['Pad', [PAIR, int64(1e9, 0)], {mode: 'reflect'}],
  ['Pad', [PICTURE, int64(0, 0, 1e9, 1e9, 0, 0, 0, 0)]],
  ['LSTM', [empty(1e9, 0, 2), ...CELL]],
  ['LSTM', [empty(1e8, 0, 2), ...CELL]],
  ['MaxPool', [LINE], {kernel_shape: [1e6], pads: [999999, 999999]}],
  ['MaxPool', [LINE], {kernel_shape: [6e4], dilations: [2], pads: [6e4, 6e4]}],
  ['MaxPool', [PICTURE], {kernel_shape: [1000, 1000], pads: [500, 500, 500, 500]}, TWO_OUTPUTS],
  ['AveragePool', [LINE], {kernel_shape: [2], pads: [1e9, 1e9]}],
  ['Conv', [PICTURE, PICTURE], {pads: [1e9, 1e9, 0, 0]}],
  ['ConvTranspose', [PICTURE, PICTURE], {strides: [1e9, 1e9]}],
  ['LRN', [empty(0, 1e8, 1)], {size: 1e8}],
  ['ConstantOfShape', [int64(1e9, 1e9)]],
  ['Expand', [PAIR, int64(0, 1e12, 2)]],
  ['Tile', [PAIR, int64(1e12)]],
  ['Range', [scalar(0), scalar(1e12), scalar(1)]],
  ['OneHot', [int64(0), int64(1e12), PAIR]],
  ['MatMul', [empty(1e6, 0), empty(0, 1e6)]],
  ['Reshape', [scalar(1), int64(...new Array(1000).fill(1))]],
  ['Unsqueeze', [PAIR, int64(...new Array(1000).keys())]],
];

function expectRefusal(graph, cause) {
  return expectAsync(firstOutputOf(graph)).withContext(graph.nodes[0].opType).toBeRejectedWithError(cause);
}

describeOnGpu('an ONNX file', {}, () => {
  it('is refused where a node is invalid', async () => {
    for (const [cause, op, tensors, attributes, options] of INVALID) {
      await expectRefusal(oneNode(op, tensors, attributes, {place: 'weights', ...options}), cause);
    }
  });

  it('is refused where it defines something twice', async () => {
    const graph = {nodes: [node('Add', ['x', 'w'], 'y')], inputs: {x: PAIR}, weights: {w: PAIR}};
    await expectRefusal({...graph, weights: {w: PAIR, other: {...PAIR, fields: {name: 'w'}}}}, /initializer 'w' is defined twice/);
    const {attribute} = node('Elu', [], [], {alpha: 1});
    const nodes = [node('Elu', ['x'], 'y', {}, {attribute: [...attribute, ...attribute]})];
    await expectRefusal({...graph, nodes}, /attribute 'alpha' of node 'y' is defined twice/);
    // Two messages in a row are read as one, with their lists joined.
    const twice = Buffer.concat([modelBytes(graph), modelBytes({nodes: [], inputs: graph.inputs})]);
    await expectAsync(runHere(twice, graph.inputs)).toBeRejectedWithError(/input 'x' is defined twice/);
  });

  it('is refused where a convolution is invalid, though a batch norm follows it', async () => {
    const nodes = [node('Conv', ['x', 'x', 'w', 'w'], 'a'), node('BatchNormalization', ['a', 'w', 'w', 'w', 'w'], 'y')];
    await expectRefusal({nodes, inputs: {x: LINE}, weights: {w: floats(1)}}, /4 inputs, and takes at most 3/);
  });

  it('gives an output that it lists twice once', async () => {
    const bytes = Buffer.concat([modelBytes(oneNode('Neg', [PAIR])), modelBytes({nodes: []})]);
    expect((await runHere(bytes, {x0: PAIR})).length).toBe(1);
  });

  for (const backend of [BACKEND, 'cpu']) {
    it(`is refused on ${backend} where it asks for too much`, async () => {
      await tf.setBackend(backend);
      for (const [op, tensors, attributes, options] of TOO_LARGE) {
        await expectRefusal(oneNode(op, tensors, attributes, {place: 'weights', ...options}), /the limit is \d+/);
      }
    });
  }

  it('is refused where its shape arithmetic would fill the heap', async () => {
    const copies = Array.from({length: 100}, (_, i) => `copy${i}`);
    const nodes = [
      node('ConstantOfShape', ['length'], 'zeros'), ...copies.map(name => node('Identity', ['zeros'], name)), node('Sum', copies, 'sum'),
      node('Resize', ['x', '', 'sum'], 'y'),
    ];
    await expectRefusal({nodes, inputs: {x: PAIR}, weights: {length: int64(2 ** 18)}}, /numbers at once for its shape arithmetic/);
  });

  it('may pad a long signal', async () => {
    const signal = data('float32', [...new Array(1e5).keys()]);
    const {values} = await firstOutputOf(oneNode('Pad', [signal, int64(2, 1)], {mode: 'reflect'}));
    expect(values).toEqual([2, 1, ...signal.values, 99998]);
  });
});
