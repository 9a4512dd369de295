/** Small models that a session runs on the host, against the same models on the GPU. */
import * as tf from '@tensorflow/tfjs-core';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {describeOnGpu} from '../support/backends.js';
import {int64, modelBytes, node, scalar} from '../support/onnx_models.js';

const SPECIAL = [NaN, Infinity, -Infinity, 0, -0, 3.4e38, -3.4e38];
const scattered = (i, count) => Math.imul(i + 1, 2654435761) % count;
/** Few different numbers, so that ties are everywhere. */
const FLOATS = Float32Array.from({length: 20 * 1000}, (_, i) => i % 97 === 0 ? SPECIAL[i % 7] : scattered(i, 41) / 4);
const INTEGERS = Int32Array.from(FLOATS, (_, i) => i % 97 === 0 ? [2 ** 31 - 1, -(2 ** 31)][i % 2] : scattered(i, 41));

describeOnGpu('a small model on host data', {WEBGPU_CPU_FORWARD: true}, () => {
  let tensorsBefore;
  beforeEach(() => tensorsBefore = tf.memory().numTensors);
  afterEach(() => expect(tf.memory().numTensors).toBe(tensorsBefore));

  /** Its outputs, and whether anything went to the GPU. The feed is overwritten as soon as the run has begun. */
  async function run({nodes, weights, outputs}, {type, data, dims}, options) {
    const session = await InferenceSession.create(
        modelBytes({nodes, weights, inputs: {x: {type}}, outputs: Object.fromEntries(outputs.map(name => [name, null]))}), options);
    const {runtime} = session.handler.engine.backend.graph;
    const {upload} = runtime;
    let usesGpu = false;
    runtime.upload = (...args) => (usesGpu = true, upload.apply(runtime, args));
    try {
      const x = new Tensor(type, data.slice(), dims);
      const running = session.run({x});
      x.data.fill(7);
      const results = Object.values(await running);
      return [await Promise.all(results.map(async result => [result.dims, [...await result.getData(true)]])), usesGpu];
    } finally {
      delete runtime.upload;
      await session.release();
    }
  }

  async function expectAsOnGpu(graph, x, usesGpu = false) {
    const [wanted, wasOnGpu] = await run(graph, x, {preferredOutputLocation: 'gpu-buffer'});
    expect([await run(graph, x), wasOnGpu]).toEqual([[wanted, usesGpu], true]);
  }

  const topK = (k, attributes) =>
    ({nodes: [node('TopK', ['x', 'k'], ['v', 'i'], attributes)], weights: {k: int64(k)}, outputs: ['v', 'i']});
  const rows = (data = FLOATS) => new Tensor(data instanceof Int32Array ? 'int32' : 'float32', data, [20, 1000]);

  it('ranks ties, zeros, infinities and NaN as the GPU does', async () => {
    for (const data of [FLOATS, INTEGERS, FLOATS.slice().sort(), FLOATS.map(() => -Infinity)]) {
      for (const largest of [1, 0]) await expectAsOnGpu(topK(50, {largest}), rows(data));
    }
    await expectAsOnGpu(topK(5, {axis: 1}), new Tensor('float32', FLOATS, [4, 1000, 5]));
    await expectAsOnGpu(topK(1000), new Tensor('float32', FLOATS.subarray(0, 1000)));
  });

  it('finds extremes as the GPU does, from either end', async () => {
    const nodes = ['ArgMax', 'ArgMin'].flatMap(op => [0, 1].map(last => node(op, ['x'], op + last, {axis: 1, select_last_index: last})));
    const edged = FLOATS.map((number, i) => i === 2999 ? NaN : number);
    for (const data of [edged, INTEGERS]) await expectAsOnGpu({nodes, outputs: nodes.map(({output}) => output[0])}, rows(data));
  });

  it('reshapes and slices what is large, and computes with what is small', () => expectAsOnGpu({
    nodes: [
      node('Slice', ['x', 'start', 'end', 'axis'], 'part'), node('Transpose', ['part'], 'turned'), node('Reshape', ['x', 'flat'], 'all'),
      node('TopK', ['turned', 'k'], ['v', 'i'], {axis: 0}), node('Add', ['i', 'one'], 'next'), node('Gather', ['v', 'one'], 'second'),
    ],
    weights: {start: int64(-1), end: int64(20), axis: int64(0), flat: int64(-1), k: int64(200), one: scalar(1, 'int64')},
    outputs: ['next', 'second', 'all'],
  }, rows()));

  it('leaves large results and arithmetic on much data to the GPU', async () => {
    await expectAsOnGpu(topK(60), rows(), true);
    await expectAsOnGpu({nodes: [node('Neg', ['x'], 'y')], outputs: ['y']}, rows(INTEGERS), true);
  });

  it('names a k that is too large', () =>
    expectAsync(run(topK(1001), rows())).toBeRejectedWithError(/TopK.*its k is 1001, for an axis of 1000/));

  it('gets a long float16 output with the bits that a short one has', async () => {
    const graph = {nodes: [node('Cast', ['x'], 'y', {to: 10})], outputs: ['y']};
    const some = Float32Array.of(...SPECIAL, 65519, 65520, 1 + 2 ** -11, 1 + 3 * 2 ** -11, 2 ** -25, -3 * 2 ** -25, 0.1);
    const size = 2 ** 15 + 1;
    const [[[, wanted]]] = await run(graph, new Tensor('float32', some));
    const [[[dims, got]]] = await run(graph, new Tensor('float32', Float32Array.from({length: size}, (_, i) => some[i % some.length])));
    expect([dims, got.length, got.findIndex((half, i) => !Object.is(half, wanted[i % some.length]))]).toEqual([[size], size, -1]);
  });
});
