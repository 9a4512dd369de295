/** Random float16 networks at random sizes, with their temporaries in 16 bits against the same in 32. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {describeOnBothDevices} from '../support/backends.js';
import {bytesOf, errorOf, filter, matrix, resultsOf, scaled, tensorOf} from '../support/half_models.js';
import {forAll} from '../support/inputs.js';
import {data, int64, node, noise} from '../support/onnx_models.js';

const MICROSOFT = {domain: 'com.microsoft'};

/** `x` is its newest value, of the shape [batch, channels, height, width]. */
class Network {
  nodes = [];
  weights = {};
  x = 'x';

  constructor(channels) {
    this.channels = channels;
  }

  /** An input is a name or a weight. */
  op(type, inputs, attributes, fields) {
    const names = inputs.map((input, i) => {
      if (typeof input === 'string') return input;
      this.weights[`w${this.nodes.length}_${i}`] = input;
      return `w${this.nodes.length}_${i}`;
    });
    return this.nodes[this.nodes.push(node(type, names, `v${this.nodes.length}`, attributes, fields)) - 1].output[0];
  }

  conv(x, filters, side = 1, {group = 1, ...attributes} = {}) {
    const weights = [filter([filters, this.channels / group, side, side], this.nodes.length)];
    this.channels = filters;
    return this.op('Conv', [x, ...weights], {pads: new Array(4).fill(side >> 1), group, ...attributes});
  }

  dense(tokens, columns = this.channels) {
    return this.op('MatMul', [tokens, matrix(this.channels, columns, this.nodes.length)]);
  }

  fourBits(tokens, K, N) {
    const packed = data('uint8', Array.from({length: K * N / 2}, (_, i) => (i * i * 37 + i) % 251), [N, K / 32, 16]);
    const scales = scaled(noise([N, K / 32], this.nodes.length), 1 / 16);
    return this.op('MatMulNBits', [tokens, packed, scales], {K, N, bits: 4, block_size: 32}, MICROSOFT);
  }

  /** `work` gets and gives [batch, pixels, channels]. */
  asTokens(work) {
    const turned = x => this.op('Transpose', [x], {perm: [0, 2, 1]});
    const result = work(turned(this.op('Reshape', [this.x, int64(0, 0, -1)])));
    return this.op('Reshape', [turned(result), this.op('Shape', [this.x])]);
  }
}

const LAYERS = {
  pointwise: (n, width) => n.op('Relu', [n.conv(n.x, width)]),
  strided: (n, width) => n.op('LeakyRelu', [n.conv(n.x, width, 3, {strides: [2, 1]})]),
  depthwise(n, width) {
    const sums = n.conv(n.x, n.channels, width % 8 === 0 ? 3 : 5, {group: n.channels});
    return n.op('Mul', [sums, n.op('Sigmoid', [sums])]);
  },
  grouped: n => n.op('HardSwish', [n.conv(n.x, 8, 3, {group: 2})]),
  transposed: n => n.op('ConvTranspose', [n.x, filter([n.channels, n.channels, 2, 2])], {strides: [2, 1]}),
  residual: n => n.op('Add', [n.x, n.conv(n.x, n.channels, 3)]),
  pool: (n, width) => n.op(width % 8 === 0 ? 'MaxPool' : 'AveragePool', [n.x], {kernel_shape: [3, 3], pads: [1, 1, 1, 1]}),
  resize: n => n.op('Resize', [n.x, '', '', n.op('Mul', [n.op('Shape', [n.x]), int64(1, 1, 2, 1)])], {mode: 'linear'}),
  padAndSlice: n => n.op('Slice', [n.op('Pad', [n.x, int64(0, 2, 1, 0, 0, 0, 0, 2)]), int64(0), int64(-2), int64(1)]),
  gate: n => n.op('Mul', [n.x, n.op('Tanh', [n.conv(n.op('GlobalAveragePool', [n.x]), n.channels)])]),
  concat(n, width) {
    const {channels} = n;
    const joined = n.op('Concat', [n.x, n.conv(n.x, width)], {axis: 1});
    n.channels += channels;
    return joined;
  },
  mlp: (n, width) => n.asTokens(tokens => {
    const normed = n.op('LayerNormalization', [tokens, noise([n.channels])], {epsilon: 0.25});
    return n.op('Add', [tokens, n.op('MatMul', [n.op('Gelu', [n.dense(normed, width * 4)]), matrix(width * 4, n.channels)])]);
  }),
  gatedMlp: n => n.asTokens(tokens => {
    const wide = n.dense(tokens, 32);
    return n.fourBits(n.op('Mul', [n.op('Tanh', [n.fourBits(wide, 32, 64)]), n.fourBits(wide, 32, 64)]), 64, n.channels);
  }),
  heads: n => n.asTokens(tokens => {
    const seen = n.op('MultiHeadAttention', [0, 1, 2].map(() => n.op('Tanh', [n.dense(tokens, 16)])), {num_heads: 2}, MICROSOFT);
    return n.op('MatMul', [seen, matrix(16, n.channels)]);
  }),
  attention: n => n.asTokens(tokens => {
    const [queries, keys] = [0, 1].map(() => n.op('Tanh', [n.dense(tokens)]));
    const scores = n.op('MatMul', [queries, n.op('Transpose', [keys], {perm: [0, 2, 1]})]);
    return n.op('MatMul', [n.op('Softmax', [scores]), n.dense(tokens)]);
  }),
};

/** Only whole quads of channels are stored in 16 bits. */
const wholeQuads = fc.constantFrom(4, 8, 12, 16);
const side = fc.integer({min: 2, max: 9});
const cases = name => fc.record({
  // The layer stands between products, which is where its values may be rounded.
  layers: fc.tuple(fc.constant('pointwise'), fc.constant(name), fc.constantFrom(...Object.keys(LAYERS))),
  widths: fc.tuple(wholeQuads, wholeQuads, fc.oneof(wholeQuads, fc.constant(6))),
  sizes: fc.array(fc.tuple(fc.integer({min: 1, max: 3}), side, side), {minLength: 2, maxLength: 2}),
  hasFreeSizes: fc.boolean(),
});

async function expectNearWide({layers, widths, sizes, hasFreeSizes}) {
  const network = new Network(4);
  layers.forEach((name, i) => network.x = LAYERS[name](network, widths[i]));
  network.nodes.push(node('Identity', [network.conv(network.x, 4)], 'y'));
  const shapeOf = ([batch, ...rest]) => [batch, 4, ...rest];
  const bytes = bytesOf({...network, shape: shapeOf(hasFreeSizes ? ['b', 'h', 'w'] : sizes[0])});
  // Fixed sizes get their exact plan, with its rewrites, at the second call.
  const inputs = (hasFreeSizes ? sizes : [sizes[0], sizes[0]]).map((each, i) => tensorOf(scaled(noise(shapeOf(each), i), 2)));
  const [wanted, got] = [await resultsOf(bytes, inputs, false), await resultsOf(bytes, inputs)];
  got.forEach(({values}, i) => {
    const error = errorOf(values, wanted[i].values);
    if (!(error < 6e-3)) throw new Error(`Call ${i} has an error of ${error}.`);
  });
  return got.some(({narrow}) => narrow > 0);
}

describeOnBothDevices('random float16 networks', () => {
  beforeAll(() => {
    tf.env().set('WEBGPU_CPU_FORWARD', false);
    tf.backend().graph.profile.leastNarrowElements = 1;
  });

  for (const name of Object.keys(LAYERS)) {
    it(`with a layer '${name}' are as in float32, within rounding`, async () => {
      let wasNarrow = false;
      await forAll(cases(name), async each => void (wasNarrow = await expectNearWide(each) || wasNarrow), 1);
      expect(wasNarrow).withContext('some value was stored in 16 bits').toBeTrue();
    });
  }
});
