import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {GPU_FAMILIES} from '../../src/gpu_families';
import {assertSameResults, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {data, modelBytes, node, noise, runHere, runOnOnnxRuntime} from '../support/onnx_models.js';
import {nBits, onSteps} from '../support/onnx_packed.js';
import {randomStored} from '../support/packed.js';

/** So few that small shapes get the variants of large ones. */
const THREADS_TO_FILL = 256;
const MICROSOFT = {domain: 'com.microsoft'};

function attention(heads, queries, keys, size, mask) {
  const scores = tf.matMul(random([heads, queries, size], 1), random([heads, keys, size], 2), false, true).mul(0.1);
  return tf.matMul(tf.softmax(scores.add(mask)), random([heads, keys, size], 3));
}

const hiddenPast = (queries, keys) =>
  tf.tensor2d(Array.from({length: queries * keys}, (_, i) => i % keys > 3 * Math.floor(i / keys) ? -Infinity : 0), [queries, keys]);

/** Each takes one program in a lean family, and another elsewhere. */
const TILED = {
  'a large product, with work fused into its store': () => tf.matMul(random([252, 260], 1), random([260, 252], 2)).add(1).relu(),
  'a batched product of transposes, at odd sizes': () => tf.matMul(random([2, 45, 67], 1), random([2, 69, 45], 2), true, true),
  'a deep product in splits': () => tf.matMul(random([1030, 24], 1), random([1030, 16], 2), true),
  'a convolution': () => tf.conv2d(random([2, 9, 8, 12], 1), random([3, 3, 12, 36], 2), 1, 'same'),
  'attention with wide heads': () => attention(2, 70, 67, 128, random([67], 4)),
  'attention in splits, with hidden tiles': () => attention(1, 9, 516, 20, hiddenPast(9, 516)),
};

const OTHERS = {
  'a narrow product': () => tf.matMul(random([7, 16], 1), random([16, 12], 2)),
  'a depthwise convolution': () => tf.depthwiseConv2d(random([2, 17, 15, 12], 1), random([3, 3, 12, 1], 2), 1, 'same'),
  'a strided depthwise convolution': () => tf.depthwiseConv2d(random([2, 33, 29, 3], 1), random([5, 4, 3, 1], 2), 2, 'same'),
  'a dilated depthwise convolution': () => tf.depthwiseConv2d(random([1, 9, 8, 4], 1), random([4, 3, 4, 2], 2), 1, 'same', 'NHWC', 2),
};

const scaled = (shape, seed, factor) => data('float32', noise(shape, seed).values.map(value => value * factor), shape);
const bytes = (type, shape, seed) => data(type, randomStored(type, tf.util.sizeFromShape(shape), seed).values, shape);
const fourBits = name => node('MatMulNBits', ['normed', name, 'scales'], `${name}Out`, {K: 160, N: 24, bits: 4, block_size: 32}, MICROSOFT);

const rounded = settings =>
  ({...nBits(settings, {accuracy_level: 4}), inputs: {a: onSteps([...settings.batch, settings.K])}, reference: nBits(settings)});

const GRAPHS = {
  'rounded rows and 4-bit weights': rounded({K: 160, N: 132, batch: [70], zeroPoints: 'packed'}),
  'rounded rows and 8-bit weights, in splits': rounded({bits: 8, K: 416, N: 7, batch: [29]}),
  'a gated pair of 4-bit products': {
    inputs: {x: noise([1, 3, 160])},
    weights: {
      gain: noise([160], 1), gate: bytes('uint8', [24, 5, 16], 2), up: bytes('uint8', [24, 5, 16], 3), scales: scaled([120], 4, 0.02),
    },
    nodes: [
      node('SimplifiedLayerNormalization', ['x', 'gain'], 'normed'), fourBits('gate'), fourBits('up'),
      node('Sigmoid', ['gateOut'], 'open'), node('Mul', ['open', 'upOut'], 'y'),
    ],
  },
  'a dynamically quantized product': {
    inputs: {x: noise([1, 5, 32])}, weights: {w: bytes('int8', [32, 48], 1), scales: scaled([48], 2, 0.01)},
    nodes: [node('DynamicQuantizeMatMul', ['x', 'w', 'scales'], 'y', {}, MICROSOFT)],
  },
  'causal attention over grouped heads': {
    inputs: {q: noise([1, 70, 128]), k: noise([1, 70, 64], 1), v: noise([1, 70, 64], 2)},
    weights: {last: data('int32', [69]), total: data('int32', [70])},
    nodes: [node('GroupQueryAttention', ['q', 'k', 'v', '', '', 'last', 'total'], ['y', 'keys', 'values'],
        {num_heads: 2, kv_num_heads: 1}, MICROSOFT)],
  },
  'a GRU': {
    inputs: {x: noise([3, 1, 4])}, weights: {w: noise([1, 57, 4], 1), r: scaled([1, 57, 19], 2, 0.2)},
    nodes: [node('GRU', ['x', 'w', 'r'], 'y', {hidden_size: 19})],
  },
};

/** Compiling is slow on a software adapter, so families with the same variants share the cases among them. */
function shareOf(family, cases) {
  const variantsOf = each => JSON.stringify({...each, vendor: null, emulatesByteDots: undefined});
  const twins = Object.values(GPU_FAMILIES).filter(each => variantsOf(each) === variantsOf(family));
  return Object.entries(cases).filter((_, i) => twins[i % twins.length] === family);
}

for (const [name, family] of Object.entries(GPU_FAMILIES)) {
  // The others also show that they fit WebGPU's default limits. Subgroup matrices would take the place of the products of bytes.
  const flags = {WEBGPU_CUSTOM_GPU_FAMILY: name, WEBGPU_CUSTOM_DEFAULT_LIMITS: family.isLean, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false};
  describeOnGpu(`the variants of the family ${name}`, flags, () => {
    beforeAll(() => void Object.assign(tf.backend().graph.profile, {threadsToFill: THREADS_TO_FILL}));

    for (const [what, build] of shareOf(family, TILED)) {
      it(`are right for ${what}`, async () => {
        await expectSameAsCpu(build, 2e-4);
        const dispatches = await listDispatches(() => tf.tidy(build));
        expect(dispatches.some(({wgsl}) => wgsl.includes('uniforms.one'))).withContext('has rolled loops').toBe(family.isLean);
      });
    }

    for (const [what, build] of shareOf(family, OTHERS)) it(`are right for ${what}`, () => expectSameAsCpu(build));

    for (const [what, graph] of shareOf(family, GRAPHS)) {
      it(`are right for ${what}`, async () => {
        const wanted = await runOnOnnxRuntime(modelBytes(graph.reference ?? graph), graph.inputs);
        assertSameResults(await runHere(modelBytes(graph), graph.inputs), wanted, 1e-4);
      });
    }
  });
}
