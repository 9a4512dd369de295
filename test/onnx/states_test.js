/** Layers that carry a state from call to call, against onnxruntime. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {MOST_LINEAR_TOKENS} from '../../src/programs/states/linear_attention';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {Batch} from '../support/onnx_decoders.js';
import {hybridBytes} from '../support/onnx_hybrids.js';
import {
  contentsOf, data, modelBytes, node, noise, runHere, runOnOnnxRuntime, tensorsOf, withOnnxRuntime,
} from '../support/onnx_models.js';
import {withoutNewShaders} from '../support/onnx_symbolic.js';

const MICROSOFT = {domain: 'com.microsoft'};

const mapped = (tensor, change) => ({...tensor, values: tensor.values.map(change)});
/** Small enough for the delta rule to be stable. */
const small = (shape, seed) => mapped(noise(shape, seed), value => value / 2 / Math.sqrt(shape.at(-1)));
const negative = (shape, seed) => mapped(noise(shape, seed), value => -Math.abs(value) / 4);
const zeros = shape => data('float32', new Float32Array(tf.util.sizeFromShape(shape)), shape);

/** A null input is left out. */
function graphOf(op, tensors, attributes, outputs = ['y', 'state']) {
  const names = tensors.map((tensor, i) => tensor === null ? '' : `x${i}`);
  const inputs = Object.fromEntries(names.map((name, i) => [name, tensors[i]]).filter(([name]) => name !== ''));
  const types = Object.fromEntries(outputs.map(name => [name, 'float32']));
  return {nodes: [node(op, names, outputs, attributes, MICROSOFT)], inputs, outputs: types};
}

async function expectLikeOnnxRuntime(graph, backends = [BACKEND, 'cpu']) {
  const bytes = modelBytes(graph);
  const wanted = await runOnOnnxRuntime(bytes, graph.inputs);
  for (const backend of backends) {
    await tf.setBackend(backend);
    assertSameResults(await runHere(bytes, graph.inputs), wanted, 1e-4);
  }
}

function linearAttention({batch = 2, tokens = 11, heads: [queries, keys, values], sizes: [keySize, valueSize], isByKey, ...attributes}) {
  return graphOf('LinearAttention', [
    noise([batch, tokens, queries * keySize], 1), small([batch, tokens, keys * keySize], 2), noise([batch, tokens, values * valueSize], 3),
    noise([batch, values, keySize, valueSize], 4), negative([batch, tokens, values * (isByKey ? keySize : 1)], 5),
    noise([batch, tokens, values], 6),
  ], {q_num_heads: queries, kv_num_heads: values, ...attributes});
}

const deltaNetInputs = (leading, decay = []) => [
  noise([...leading, 2, 8], 1), noise([...leading, 2, 8], 2), noise([...leading, 4, 6], 3), null, noise([...leading, 4, ...decay], 4),
  noise([...leading, 4], 5), noise([2, 4, 6, 8], 6), noise([4], 7), noise([4, ...decay], 8),
];
const QWEN = {qk_l2_norm: 1, gate_activation: 'qwen', beta_activation: 'sigmoid'};

/** onnxruntime-web has no GatedDeltaNet, so its LinearAttention gets inputs that are prepared here. */
async function deltaNetReference(inputs, activation) {
  await tf.setBackend('cpu');
  const [q, k, v, , a, b, state, logs, bias] = inputs.map(input => input && tf.tensor(input.values, input.shape));
  const unit = x => tf.div(x, tf.norm(x, 2, -1, true));
  const [rate, shifted] = [tf.exp(bias.rank === 2 ? tf.expandDims(logs, 1) : logs), tf.add(a, bias)];
  const decay = activation === 'sigmoid' ? tf.mul(tf.sigmoid(tf.mul(rate, shifted)), -5) : tf.mul(tf.neg(rate), tf.softplus(shifted));
  const [query, key, value, ...gates] = [unit(q), unit(k), v, decay, tf.sigmoid(b)].map(x => tf.reshape(x, [2, b.size / 8, -1]));
  const given = [query, key, value, tf.transpose(state, [0, 1, 3, 2]), ...gates].map(x => data('float32', x.dataSync(), x.shape));
  const graph = graphOf('LinearAttention', given, {q_num_heads: 2, kv_num_heads: 4});
  const [y, next] = await runOnOnnxRuntime(modelBytes(graph), graph.inputs);
  return contentsOf([tf.tensor(y.values, v.shape), tf.transpose(tf.tensor(next.values, next.shape), [0, 1, 3, 2])]);
}

// The decoders below run the lean form of the program.
describeOnGpu('an operator with a state', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CUSTOM_GPU_FAMILY: 'amd'}, () => {
  it('convolves with dilation, in both layouts, and with fewer tokens than its state has', async () => {
    const [weights, bias] = [noise([6, 1, 3], 1), noise([6], 2)];
    await expectLikeOnnxRuntime(graphOf('CausalConvWithState', [noise([2, 6, 3]), weights, bias, noise([2, 6, 4], 3)],
        {dilation: 2, activation: 'silu', ndim: 1, state_window: 0}));
    await expectLikeOnnxRuntime(graphOf('CausalConvWithState', [noise([2, 5, 2, 3]), weights, null, noise([2, 2, 2, 3], 3)],
        {channels_last: 1}));
  });

  it('attends with fewer queries and keys than values, at sizes that fill no workgroup', () =>
    expectLikeOnnxRuntime(linearAttention({heads: [2, 2, 4], sizes: [37, 35], state_window: 0})));

  it('attends with more queries than values, and a decay for each key', () =>
    expectLikeOnnxRuntime(linearAttention({heads: [4, 1, 2], sizes: [20, 3], isByKey: true, update_rule: 'gated', scale: 0.5})));

  it('attends with the largest keys of its kernel, and with larger ones', async () => {
    await expectLikeOnnxRuntime(linearAttention({batch: 1, tokens: 3, heads: [1, 1, 1], sizes: [512, 5], isByKey: true}), [BACKEND]);
    await expectLikeOnnxRuntime(linearAttention({batch: 1, tokens: 1, heads: [1, 1, 1], sizes: [516, 2], update_rule: 'linear'}),
        [BACKEND]);
  });

  it('carries its state through more tokens than one dispatch may take', () =>
    expectLikeOnnxRuntime(linearAttention({batch: 1, tokens: MOST_LINEAR_TOKENS + 3, heads: [1, 1, 1], sizes: [2, 2]}), [BACKEND]));

  it('gives a state that the graph computes with', () => {
    const graph = linearAttention({heads: [1, 1, 1], sizes: [4, 4]});
    graph.nodes.push(node('Neg', ['state'], 'z'));
    return expectLikeOnnxRuntime({...graph, outputs: {...graph.outputs, z: 'float32'}});
  });

  it('runs GatedDeltaNet with its gates, on one axis of tokens or two, and packed', async () => {
    const [plain, byKey] = [deltaNetInputs([2, 9]), deltaNetInputs([10], [8])];
    const rows = plain.slice(0, 3).map(({shape, values}) => tf.tensor(values, [2, 9, shape[2] * shape[3]]));
    const packed = [data('float32', await tf.concat(rows, 2).data(), [2, 9, 56]), null, null, ...plain.slice(3)];
    for (const [inputs, given, activation] of [[plain, plain, 'qwen'], [byKey, byKey, 'sigmoid'], [plain, packed, 'softplus']]) {
      const graph = graphOf('GatedDeltaNet', given, {...QWEN, gate_activation: activation});
      const wanted = await deltaNetReference(inputs, activation);
      for (const backend of given === packed ? ['cpu'] : ['cpu', BACKEND]) {
        await tf.setBackend(backend);
        assertSameResults(await runHere(modelBytes(graph), graph.inputs), wanted, 1e-4);
      }
    }
  });

  it('has gates', async () => {
    await expectLikeOnnxRuntime(graphOf('LinearAttentionGate', [noise([2, 3, 4]), noise([4], 1), noise([4], 2)], {}, ['y']), ['cpu']);
    await expectLikeOnnxRuntime(graphOf('GatedRMSNorm', [noise([2, 3, 10]), noise([5], 1), noise([2, 3, 10], 2)],
        {activation: 'sigmoid', epsilon: 0.1}, ['y']), ['cpu']);
  });

  it('names what does not fit', async () => {
    const expectRefusal = (graph, message) => expectAsync(runHere(modelBytes(graph), graph.inputs)).toBeRejectedWithError(message);
    const convolution = (state, attributes) =>
      graphOf('CausalConvWithState', [noise([1, 6, 3]), noise([6, 1, 3]), null, state], attributes);
    await expectRefusal(convolution(noise([1, 6, 3])), /its state must have the shape \[1, ?6, ?2\]/);
    await expectRefusal(convolution(null, {state_window: 2}), /its state_window is 2, and only 0 is supported/);
    await expectRefusal(linearAttention({heads: [2, 2, 3], sizes: [4, 4]}), /2 queries and 2 keys of size 4 do not fit 3 values/);
    await expectRefusal(graphOf('GatedDeltaNet', deltaNetInputs([9]), QWEN), /9 tokens do not make 2 sequences/);
    await expectRefusal(graphOf('GatedDeltaNet', deltaNetInputs([2, 9]).slice(0, 4), {}), /needs the input decay/);
  });
});

/** What `runOnOnnxRuntime` and a session of ours are fed, as {type, shape, values}. */
function feedsOf(model, count, total, pasts) {
  const ids = data('int64', Array.from({length: count}, (_, i) => (total - count + i) ** 2 % 11), [1, count]);
  const positions = data('int64', Array.from({length: 3 * count}, (_, i) => total - count + i), [3, 1, count]);
  const given = [ids, data('int64', new Array(total).fill(1), [1, total]), ...pasts, positions];
  return Object.fromEntries(model.inputs.map(({name}, i) => [name, given[i]]));
}

const firstPasts = model => model.inputs.filter(({name}) => name.startsWith('past'))
    .map(({shape}) => zeros([1, ...shape.slice(1).map(size => Math.max(size, 0))]));

/** For each call, all its outputs. */
function conversationOnOnnxRuntime(bytes, model, counts) {
  return withOnnxRuntime(bytes, async run => {
    const calls = [];
    let total = 0;
    for (const count of counts) {
      const pasts = calls.at(-1)?.slice(1).map(({shape, values}) => data('float32', values, shape)) ?? firstPasts(model);
      calls.push(await run(feedsOf(model, count, total += count, pasts)));
    }
    return calls;
  });
}

const emptyBatch = model => new Batch(model, Object.values(tensorsOf(firstPasts(model))), 0, [0]);

describeOnGpu('a decoder with states', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  const bytes = hybridBytes(['conv', 'linear', 'attention']);

  it('gives onnxruntime\'s results at every length, with no kernel call and no wait for a shader, and keeps old states', async () => {
    const counts = [19, ...new Array(20).fill(1)];
    const model = await loadOnnxModel(bytes);
    const [wanted, other] = [await conversationOnOnnxRuntime(bytes, model, counts), await conversationOnOnnxRuntime(bytes, model, [2, 1])];
    const batches = [emptyBatch(model)];
    await withoutNewShaders(async watched => {
      const extend = async (from, count) => {
        const inputs = from.inputsFor(count, 0);
        let next;
        expect(await watched(`${count} tokens`, async () => next = from.after(count, await model.executeAsync(inputs)))).toEqual([]);
        return next;
      };
      for (const count of counts) batches.push(await extend(batches.at(-1), count));
      batches.push(await extend(await extend(batches[0], 2), 1), await extend(batches[3], 1));
    });
    for (const [i, results] of [...wanted, other[1], wanted[3]].entries()) assertSameResults(await batches[i + 1].read(), results, 1e-4);
    model.dispose();
  });

  it('takes one dispatch for a convolution, and one for linear attention with its norms and gates', async () => {
    const model = await loadOnnxModel(bytes);
    const prompt = emptyBatch(model).extended(9);
    for (const count of [1, 100]) {
      const dispatches = (await listDispatches(() => prompt.extended(count).outputs)).map(({ops}) => ops);
      const countOf = (...names) => dispatches.filter(ops => names.some(name => ops.includes(name))).length;
      expect([countOf('CausalConv'), countOf('LinearAttention'), countOf('LinearAttention', 'Max', 'Softplus')]).toEqual([2, 1, 1]);
    }
    model.dispose();
  });

  it('carries its states through the chunks of a long prompt, unless one is not given back', async () => {
    const {graph} = tf.backend();
    const {profile} = graph;
    graph.profile = {...profile, prefillTokens: 16};
    try {
      for (const [options, runs] of [[{hasStreams: true}, 3], [{dropsState: true}, 1]]) {
        const form = hybridBytes(['conv', 'linear', 'attention'], options);
        const model = await loadOnnxModel(form);
        const replay = spyOn(model.segments, 'replay').and.callThrough();
        const outputs = model.execute(tensorsOf(feedsOf(model, 37, 37, firstPasts(model))));
        expect(replay.calls.allArgs().filter(([, , index]) => index === 0).length).toBe(runs);
        assertSameResults(await contentsOf(Object.values(outputs)), (await conversationOnOnnxRuntime(form, model, [37]))[0], 1e-4);
        model.dispose();
      }
    } finally {
      graph.profile = profile;
    }
  });

  it('keeps its states on the GPU in a session, under the names that transformers.js knows', async () => {
    const model = await loadOnnxModel(bytes);
    const wanted = await conversationOnOnnxRuntime(bytes, model, [5, 1]);
    const session = await InferenceSession.create(bytes);
    const given = ({type, shape, values}) => new Tensor(type, values, shape);
    let pasts = firstPasts(model).map(given);
    for (const [i, count] of [5, 1].entries()) {
      const feeds = Object.entries(feedsOf(model, count, 5 + i, pasts)).map(([name, x]) => [name, x instanceof Tensor ? x : given(x)]);
      const {logits, ...presents} = await session.run(Object.fromEntries(feeds));
      pasts = Object.values(presents);
      expect(pasts.map(({location}) => location)).toEqual(new Array(5).fill('gpu-buffer'));
      assertValues(logits.data, wanted[i][0].values, 1e-4);
    }
    for (const [i, past] of pasts.entries()) assertValues(await past.getData(), wanted[1][i + 1].values, 1e-4);
    await session.release();
    model.dispose();
  });
});
