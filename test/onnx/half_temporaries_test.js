/** The large temporaries of float16 models: which are stored in 16 bits, what that saves, and that none overflows. */
import * as tf from '@tensorflow/tfjs-core';
import {warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu, onSmallGpu} from '../support/backends.js';
import {bytesOf, errorOf, filter, matrix, resultsOf, scaled, tensorOf} from '../support/half_models.js';
import {data, int64, node, noise, scalar} from '../support/onnx_models.js';
import {flushSubnormals} from '../support/short_floats.js';

const FLAGS = {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CPU_FORWARD: false, WEBGPU_CUSTOM_TUNING: false};
const identity = size => data('float32', Array.from({length: size * size}, (_, i) => Number(i % (size + 1) === 0)), [size, size]);
/** Of 64 columns, just enough to be stored in 16 bits. */
const ROWS = 1024;

/** Two products with identities, which leave the numbers as the buffer between them does. */
const PASSING = {
  nodes: [node('MatMul', ['x', 'one'], 'h'), node('MatMul', ['h', 'one'], 'y')], weights: {one: identity(4)}, shape: [2 ** 14, 4],
};

async function passed(numbers, graph = PASSING) {
  const x = new Float32Array(2 ** 16);
  x.set(numbers);
  const [{values, narrow}] = await resultsOf(bytesOf(graph), [tf.tensor(x, PASSING.shape)]);
  expect(narrow).toBe(1);
  return Array.from(values.subarray(0, numbers.length));
}

describeOnGpu('a float16 temporary, on a GPU that flushes subnormals,', FLAGS, () => {
  flushSubnormals();

  const random = noise([2000]).values.map(number => number + Math.sign(number));
  const inEachLane = (odd, size) => [0, 1, 2, 3].flatMap(lane =>
    random.slice(lane * 4, lane * 4 + 4).map(number => number * size).with(lane, lane % 2 ? -odd : odd));

  /** Each has the bits that follow a number's first, and a magnitude below which a number may be lost. */
  const CASES = {
    'in the range of float16': [10, 0, [
      0, 2049, 2051, 0, 0, 0, 0, 0, ...inEachLane(65503, 1), ...inEachLane(2 ** -14, 2 ** -10), ...inEachLane(0, 2 ** -14),
      ...random.map((number, i) => number * 2 ** (i % 27 - 14)),
    ]],
    'beside a tiny number, as after a GELU': [10, 2 ** -14, [6e-5, 1e-7, 1e-30].flatMap(tiny => inEachLane(tiny, 2 ** -6))],
    'beside a huge number': [7, 0, [65504, 65520, 1e6, 3e38].flatMap(huge => inEachLane(huge, 1))],
    'where all are small': [7, 0, [
      ...[6e-5, 1e-7, 1e-30].flatMap(tiny => inEachLane(tiny, 2 ** -8)), ...random.map((number, i) => number * 2 ** ((i >> 2) % 100 - 120)),
    ]],
    'at the end of the range of float32': [6, 0, inEachLane(3.4028234e38, 1)],
  };

  it('is the nearest float16 where that holds its quad, and otherwise the nearest bfloat16', async () => {
    const got = await passed(Object.values(CASES).flatMap(([, , numbers]) => numbers));
    for (const [name, [bits, least, numbers]] of Object.entries(CASES)) {
      const own = got.splice(0, numbers.length);
      // The first of a quad has one bit less.
      const limitOf = (size, i) => size < least ? least : 2 ** (Math.floor(Math.log2(size)) - bits - (i % 4 === 0 ? 0 : 1));
      const wrong = numbers.map(Math.fround).flatMap((number, i) =>
        Math.abs(own[i] - number) <= limitOf(Math.abs(number), i) ? [] : [[i, number, own[i]]]);
      expect(wrong.slice(0, 5)).withContext(name).toEqual([]);
    }
  });
});

const conv = (x, w, y, attributes) => node('Conv', [x, w], y, attributes);
const SAME = {pads: [1, 1, 1, 1]};

const CONVNET = {
  shape: ['b', 4, 32, 32],
  weights: {
    stem: filter([16, 4, 3, 3], 1), expand: filter([32, 16, 1, 1], 2), depth: filter([32, 1, 3, 3], 3), gate: filter([32, 32, 1, 1], 4),
    project: filter([16, 32, 1, 1], 5), head: filter([4, 16, 1, 1], 6),
  },
  nodes: [
    conv('x', 'stem', 'a', SAME), node('Relu', ['a'], 'b'), conv('b', 'expand', 'c'), node('Sigmoid', ['c'], 'd'),
    node('Mul', ['c', 'd'], 'e'), conv('e', 'depth', 'f', {...SAME, group: 32}), node('GlobalAveragePool', ['f'], 'g'),
    conv('g', 'gate', 'h'), node('Relu', ['h'], 'i'), node('Tanh', ['i'], 'j'), node('Mul', ['f', 'j'], 'k'), conv('k', 'project', 'l'),
    node('Add', ['l', 'b'], 'm'), node('MaxPool', ['m'], 'n', {kernel_shape: [2, 2], strides: [2, 2]}), conv('n', 'head', 'y'),
  ],
};

const TRANSFORMER = {
  shape: ['b', 64, 64],
  weights: {
    gain: noise([64]), up: matrix(64, 512, 1), down: matrix(512, 64, 2), heads: int64(0, 0, 4, 16), flat: int64(0, 0, 64),
    ...Object.fromEntries(['wq', 'wk', 'wv', 'wo'].map((name, i) => [name, matrix(64, 64, 3 + i)])),
  },
  nodes: [
    node('LayerNormalization', ['x', 'gain'], 'n'),
    ...['q', 'k', 'v'].flatMap(name => [
      node('MatMul', ['n', `w${name}`], `${name}0`), node('Reshape', [`${name}0`, 'heads'], `${name}1`),
      node('Transpose', [`${name}1`], name, {perm: name === 'k' ? [0, 2, 3, 1] : [0, 2, 1, 3]}),
    ]),
    node('MatMul', ['q', 'k'], 's'), node('Softmax', ['s'], 'p'), node('MatMul', ['p', 'v'], 'o0'),
    node('Transpose', ['o0'], 'o1', {perm: [0, 2, 1, 3]}), node('Reshape', ['o1', 'flat'], 'o'), node('MatMul', ['o', 'wo'], 'a'),
    node('Add', ['x', 'a'], 'r'), node('LayerNormalization', ['r', 'gain'], 'm'), node('MatMul', ['m', 'up'], 'u'),
    node('Gelu', ['u'], 'g'), node('MatMul', ['g', 'down'], 'd'), node('Add', ['r', 'd'], 'y'),
  ],
};

describeOnGpu('float16 temporaries', FLAGS, () => {
  async function expectNearFloat32(graph, inputs, tolerances, leastNarrow) {
    const [wanted, got] = [await resultsOf(bytesOf(graph), inputs, false), await resultsOf(bytesOf(graph), inputs)];
    got.forEach(({values, dispatches, narrow}, i) => {
      expect([dispatches, wanted[i].narrow]).toEqual([wanted[i].dispatches, 0]);
      expect(narrow).withContext(`narrow dispatches of call ${i}`).toBeGreaterThanOrEqual(leastNarrow);
      expect(errorOf(values, wanted[i].values)).withContext(`the error of call ${i}`).toBeLessThan(tolerances[i]);
    });
  }

  it('of a convnet add no dispatch, follow the batch, and survive activations far outside float16\'s range', () => {
    const inputs = [[2, 1], [3, 1], [2, 1e6], [2, 1e20], [3, 1e-9]].map(([batch, size]) =>
      tensorOf(scaled(noise([batch, 4, 32, 32]), size)));
    return expectNearFloat32(CONVNET, inputs, [2e-3, 2e-3, 2e-2, 2e-2, 2e-2], 4);
  });

  it('of a transformer add no dispatch, and follow the batch', () =>
    expectNearFloat32(TRANSFORMER, [2, 3].map(batch => tensorOf(noise([batch, 64, 64]))), [4e-3, 4e-3], 3));

  const HEAD = [node('MatMul', ['z', 'w'], 'y')];
  const layer = (nodes, type, columns = 64, rows = ROWS) => bytesOf({
    shape: [rows, 4], weights: {v: matrix(4, columns, 1), w: matrix(columns, 4, 2), unit: scalar(1), last: int64(1)},
    nodes: [node('MatMul', ['x', 'v'], 'h'), ...nodes],
  }, type);
  const expectExact = async (bytes, rows = ROWS) => {
    const inputs = [tensorOf(scaled(noise([rows, 4]), 4))];
    const [[wanted], [got]] = [await resultsOf(bytes, inputs, false), await resultsOf(bytes, inputs)];
    expect(got.values.every(Number.isFinite)).toBeTrue();
    return [got.narrow, errorOf(got.values, wanted.values)];
  };

  it('are only those that are float16, large, and stored by quads', async () => {
    const nodes = [node('Relu', ['h'], 'z'), ...HEAD];
    expect((await expectExact(layer(nodes)))[0]).toBe(1);
    expect(await expectExact(layer(nodes, 'float32'))).toEqual([0, 0]);
    expect(await expectExact(layer(nodes, 'float16', 64, ROWS - 1), ROWS - 1)).toEqual([0, 0]);
    expect(await expectExact(layer(nodes, 'float16', 66))).toEqual([0, 0]);
  });

  /** The second product reads `e` from a buffer, and so does what follows it. */
  const beside = (before, after) =>
    layer([...before, node('MatMul', ['e', 'w'], 'p'), ...after, node('ReduceMean', ['t', 'last'], 'u'), node('Add', ['p', 'u'], 'y')]);
  const HAZARDS = {
    'a logarithm': beside([node('Sigmoid', ['h'], 'e')], [node('Sub', ['unit', 'e'], 's'), node('Log', ['s'], 't')]),
    'a divisor': beside([node('Sigmoid', ['h'], 'e')], [node('Sub', ['unit', 'e'], 's'), node('Div', ['unit', 's'], 't')]),
    'a comparison': beside([node('Relu', ['h'], 'e')],
        [node('ReduceMax', ['e', 'last'], 'm'), node('Equal', ['e', 'm'], 's'), node('Cast', ['s'], 't', {to: 10})]),
    'an output': beside([node('Relu', ['h'], 'e')], [node('Neg', ['e'], 't')]),
  };
  for (const [name, bytes] of Object.entries(HAZARDS)) {
    it(`stay exact where they reach ${name}`, async () => expect(await expectExact(bytes)).toEqual([0, 0]));
  }
});

describeOnGpu('a float16 temporary', {...FLAGS, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false}, () => {
  it('keeps an infinity and a NaN in any lane', async () => {
    // The sums of x * |x|, in which 1e30 overflows.
    const nodes = [PASSING.nodes[0], node('Abs', ['h'], 'a'), node('Mul', ['h', 'a'], 'z'), node('MatMul', ['z', 'ones'], 'y')];
    const graph = {...PASSING, nodes, weights: {one: identity(4), ones: data('float32', new Array(16).fill(1), [4, 4])}};
    const numbers = [1e30, -1e30, NaN, 2].flatMap(odd => [0, 1, 2, 3].flatMap(lane => [1, 1, 1, 1].with(lane, odd)));
    expect(await passed(numbers, graph)).toEqual([Infinity, -Infinity, NaN, 7].flatMap(sum => new Array(16).fill(sum)));
  });

  const [rows, columns] = [4096, 1024];
  const withHiddenLayer = shape => loadOnnxModel(bytesOf({
    shape, weights: {v: matrix(4, columns, 1), w: matrix(columns, 4, 2)},
    nodes: [node('MatMul', ['x', 'v'], 'h'), node('Relu', ['h'], 'z'), node('MatMul', ['z', 'w'], 'y')],
  }));

  it('takes two bytes an element, from the first call on', async () => {
    const model = await withHiddenLayer(['b', 's', 4]);
    await model.execute({x: tensorOf(noise([4, rows / 4, 4]))}).y.data();
    const bytesPerElement = tf.memory().numBytesAllocatedInGPU / (rows * columns);
    expect(bytesPerElement).toBeGreaterThanOrEqual(2);
    expect(bytesPerElement).toBeLessThan(2.6);
    model.dispose();
  });

  it('takes no more in the trials of tuning', onSmallGpu(async () => {
    const model = await withHiddenLayer([rows, 4]);
    const call = () => model.execute({x: tf.zeros([rows, 4])}).y;
    // A heavy model's first plan is not tuned, as its exact one soon replaces it.
    await warmUp(call);
    const run = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
    await call().data();
    const trials = run.calls.allArgs().flatMap(([plan]) => plan.tunedOps).map(({planWith, tunable}) => planWith(tunable.candidates()[0]));
    expect(trials.map(({slotBytes}) => Math.max(...slotBytes) / (rows * columns))).toEqual([2, 2]);
    model.dispose();
  }));
});
