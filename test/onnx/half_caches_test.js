/** KV caches that a model declares float16: what they hold, what they take, and that nothing overflows in them. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {decoderBytes, Batch} from '../support/onnx_decoders.js';
import {contentsOf, modelBytes, node, noise} from '../support/onnx_models.js';
import {withoutNewShaders} from '../support/onnx_symbolic.js';
import {halfValue} from '../support/packed.js';
import {flushSubnormals, roundedToBfloat, roundedToHalf} from '../support/short_floats.js';

const FLAGS = {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CPU_FORWARD: false};
const SMALL = {layers: 1, heads: 2, kvHeads: 1, headSize: 8, weightScale: 3};
const EVERY_HALF = Array.from({length: 0x10000}, (_, bits) => bits);

function joiningBytes(rows, width, type = 'float16') {
  const inputs = {past: {type, shape: [rows, 'p', width]}, added: {type, shape: [rows, 's', width]}};
  return modelBytes({nodes: [node('Concat', ['past', 'added'], 'present', {axis: 1})], inputs, outputs: {present: type}});
}

/** Gives a function that appends numbers to a cache. Without one it starts a cache. */
async function appender(rows, width, type) {
  const model = await loadOnnxModel(joiningBytes(rows, width, type));
  const append = (numbers, past = tf.zeros([rows, 0, width])) => {
    const {present} = model.execute({past, added: tf.tensor(numbers, [rows, numbers.length / rows / width, width])});
    expect(whyEager(model)).toBeNull();
    return present;
  };
  return Object.assign(append, {model});
}

async function stored(numbers) {
  const append = await appender(1, 4);
  const values = await append(numbers).data();
  append.model.dispose();
  return Array.from(values);
}

const differences = (got, wanted) => wanted.flatMap((number, i) => Object.is(got[i], number) ? [] : [[i, got[i], number]]).slice(0, 5);

describeOnGpu('a float16 cache, on a GPU that flushes subnormals,', FLAGS, () => {
  flushSubnormals();

  it('keeps every finite float16, beside its neighbours and beside any others', async () => {
    const finite = [1, 40503].flatMap(step => EVERY_HALF.map(i => halfValue(i * step % 0x10000)).filter(Number.isFinite));
    expect(differences(await stored(finite), finite)).toEqual([]);
  });
});

describeOnGpu('a float16 cache', FLAGS, () => {
  it('rounds to the nearest float16, and a tie to even', async () => {
    const numbers = [2049, 2051, 65519, -0.1, 1, 1e-10, 4e-8, -3e-5, ...noise([400]).values].map(Math.fround);
    expect(differences(await stored(numbers), numbers.map(roundedToHalf))).toEqual([]);
  });

  it('keeps what is too large or too small for float16, with the precision of bfloat16', async () => {
    const exponents = Array.from({length: 218}, (_, i) => i - 90).filter(exponent => exponent < -17 || exponent > 15);
    const quads = exponents.flatMap((exponent, i) => {
      const quad = [1.2345, -0.777, 1.9 * 2 ** -29, 0].map(number => Math.fround(number * 2 ** exponent));
      return quad.map((_, lane) => quad[(lane + i) % 4]);
    });
    const numbers = [...quads, 65520, 1, -0, 3.3, Infinity, -1.5, NaN, 70000, -Infinity, NaN, 3, Infinity, NaN, 1e-20, 0, 0];
    expect(differences(await stored(numbers), numbers.map(number => roundedToBfloat(Math.fround(number))))).toEqual([]);
    assertValues(await stored([3.4028e38, -3.4028e38, 0, 0, 1, 2, 3, 4]), [3.4028e38, -3.4028e38, 0, 0, 1, 2, 3, 4], 2 ** -7);
  });

  for (const width of [1, 3, 6, 8]) {
    it(`grows, branches, is rewound and is fed from the host, with entries of ${width}`, async () => {
      const append = await appender(2, width);
      let seed = 0;
      const extended = async ({cache, rows}, count) => {
        const numbers = noise([2 * count * width], ++seed).values.map(Math.fround);
        const added = rows.map((_, row) => numbers.slice(row * count * width, (row + 1) * count * width).map(roundedToHalf));
        return {cache: append(numbers, cache), rows: rows.map((row, i) => [...row, ...added[i]])};
      };
      const states = [{rows: [[], []]}];
      // The first store is full at 256.
      for (const count of [3, 1, 1, 2, 247, 1, 1, 1]) states.push(await extended(states.at(-1), count));
      const [early, late] = [states[2], states.at(-1)];
      states.push(await extended(early, 1));
      states.push(await extended({cache: late.cache.slice(0, [2, 5, width]), rows: late.rows.map(row => row.slice(0, 5 * width))}, 1));
      states.push(await extended({...late, cache: tf.tensor(late.rows.flat(), late.cache.shape)}, 2));
      for (const {cache, rows} of states.slice(1)) expect(differences(await cache.data(), rows.flat())).toEqual([]);
      append.model.dispose();
    });
  }

  it('is not rounded once the flag is off', async () => {
    const append = await appender(1, 4);
    const numbers = noise([8]).values.map(Math.fround);
    const first = append(numbers);
    tf.env().set('WEBGPU_CUSTOM_FLOAT16_STORAGE', false);
    const second = append(numbers, first);
    tf.env().set('WEBGPU_CUSTOM_FLOAT16_STORAGE', true);
    assertValues(await second.data(), [...numbers.map(roundedToHalf), ...numbers]);
    append.model.dispose();
  });

  it('is float32 to every other reader, also when it fills its store', async () => {
    const append = await appender(1, 1024);
    const numbers = noise([256 * 1024]).values.map(roundedToHalf);
    const full = () => append(numbers.slice(2048), append(numbers.slice(0, 2048)));
    const {tensorRef, buffer} = full().dataToGPU();
    assertValues(await tf.tensor({buffer}, [numbers.length]).data(), numbers);
    tensorRef.dispose();
    assertValues(full().dataSync(), numbers);
    // Large enough that a float32 cache would take the entry into its own store.
    const entry = tf.fill([1, 1, 1024], 1 / 3);
    const joined = await tf.concat([append(numbers.slice(0, 200 * 1024)), entry], 1).data();
    assertValues(joined, [...numbers.slice(0, 200 * 1024), ...await entry.data()]);
    append.model.dispose();
  });

  it('comes back from /ort bit for bit, on the host and in a GPUBuffer', async () => {
    const session = await InferenceSession.create(joiningBytes(1, 4),
        {executionProviders: [{name: 'webgpu', device: tf.backend().device}], preferredOutputLocation: 'gpu-buffer'});
    const bits = EVERY_HALF.filter(half => half % 7 === 0 && Number.isFinite(halfValue(half))).slice(0, 8000);
    const entries = (start, end) => new Tensor('float16', Uint16Array.from(bits.slice(start, end)), [1, (end - start) / 4, 4]);
    const {present: first} = await session.run({past: entries(0, 4000), added: entries(4000, 7992)});
    const {present: second} = await session.run({past: first, added: entries(7992, 7996)});
    const lent = Tensor.fromGpuBuffer(second.gpuBuffer, {dataType: 'float16', dims: second.dims});
    const {present: third} = await session.run({past: lent, added: entries(7996, 8000)});
    for (const tensor of [first, second, third]) {
      expect(differences(new Uint16Array((await tensor.getData()).buffer), bits.slice(0, tensor.size))).toEqual([]);
      tensor.dispose();
    }
    await session.release();
  });

  it('waits for no shader when it is fed or moves to a larger store', async () => {
    const model = await loadOnnxModel(decoderBytes({...SMALL, headSize: 12, type: 'float16'}));
    let batch = new Batch(model, [1, 2].map(seed => tf.tensor(noise([12 * 30], seed).values, [1, 1, 30, 12])), 30, [0]);
    await withoutNewShaders(async call => {
      const trunk = batch;
      await call('a fed cache', () => (batch = trunk.extended(1)).read(1));
      for (const seed of [1, 2]) await call('a branch', () => batch.extended(1, seed).read(1));
    });
    expect(whyEager(model)).toBeNull();
    model.dispose();
  });

  /** The results of a prompt and three tokens, divided by `size`. Keys and values are of that size, and queries of its inverse. */
  async function attendedAt(size, op) {
    const [flat, cache] = [{type: 'float16', shape: [1, 's', 8]}, {type: 'float16', shape: [1, 1, 'p', 8]}];
    const lengths = op === 'GroupQueryAttention' ? {last: {type: 'int32', shape: [1]}, total: {type: 'int32', shape: [1]}} : {};
    const names = ['y', 'newKeys', 'newValues'];
    const attention = {
      GroupQueryAttention: [['keys', 'values', 'last', 'total'], {num_heads: 1, kv_num_heads: 1}, {domain: 'com.microsoft'}],
      MultiHeadAttention: [['', '', '', 'keys', 'values'], {num_heads: 1}, {domain: 'com.microsoft'}],
      Attention: [['', 'keys', 'values'], {q_num_heads: 1, kv_num_heads: 1}],
    }[op];
    const model = await loadOnnxModel(modelBytes({
      opset: 23, nodes: [node(op, ['q', 'k', 'k', ...attention[0]], names, ...attention.slice(1))],
      inputs: {q: flat, k: flat, keys: cache, values: cache, ...lengths}, outputs: Object.fromEntries(names.map(name => [name, 'float16'])),
    }));
    let [keys, values] = [0, 1].map(() => tf.zeros([1, 1, 0, 8]));
    const results = [12, 1, 1, 1].map((count, i) => {
      const [q, k] = [1 / size, size].map((factor, j) => tf.tensor(noise([8 * count], 2 * i + j).values, [1, count, 8]).mul(factor));
      const given = Object.keys(lengths).map((name, j) => [name, tf.tensor1d([keys.shape[2] + count - 1 + j], 'int32')]);
      const outputs = model.execute({q, k, keys, values, ...Object.fromEntries(given)});
      [keys, values] = [outputs.newKeys, outputs.newValues];
      return outputs.y;
    });
    const contents = await contentsOf([...results, keys, values].map(tensor => tensor.div(size)));
    model.dispose();
    return contents;
  }

  for (const op of ['GroupQueryAttention', 'MultiHeadAttention', 'Attention']) {
    it(`gives ${op} the right results with keys and values far outside float16's range`, async () => {
      await tf.setBackend('cpu');
      const wanted = await attendedAt(1, op);
      await tf.setBackend(BACKEND);
      const usual = await attendedAt(1, op);
      assertSameResults(usual, wanted, 3e-3);
      assertValues(usual.at(-1).values, Array.from(wanted.at(-1).values, roundedToHalf));
      for (const size of [1e5, 1e30, 1e-9]) assertSameResults(await attendedAt(size, op), wanted, 2e-2);
    });
  }
});

// Each on a new backend, whose pool has no larger buffers to hand out.
for (const attention of ['grouped', 'composed']) {
  describeOnGpu(`a float16 cache of ${attention} attention`, FLAGS, () => {
    it('takes two bytes an element, and one dispatch for a token', async () => {
      const [length, capacity, headSize] = [800, 1024, 64];
      const model = await loadOnnxModel(decoderBytes({...SMALL, attention, headSize, type: 'float16'}));
      const fed = [1, 2].map(seed => tf.tensor(noise([length * headSize], seed).values, [1, 1, length, headSize]));
      const batch = new Batch(model, fed, length, [0]).extended(1);
      await batch.read(1);
      const dispatches = await listDispatches(() => batch.extended(1).outputs);
      expect(dispatches.filter(({wgsl}) => /fn keysSeenBy|fn turned|sourcePitch/.test(wgsl)).length).toBe(1);
      const held = tf.memory().numBytesInGPU;
      tf.dispose(batch.caches);
      expect(held - tf.memory().numBytesInGPU).toBe(2 * capacity * headSize * 2);
      model.dispose();
    });
  });
}

describeOnGpu('a Cast to a float of 16 bits', FLAGS, () => {
  for (const [type, code, rounded] of [['float16', 10, roundedToHalf], ['bfloat16', 16, roundedToBfloat]]) {
    it(`is one op, which rounds on both sides of every tie, for ${type}`, async () => {
      const ties = EVERY_HALF.map(bits => type === 'float16' ? halfValue(bits) / 2 + halfValue(bits + 1 & 0xffff) / 2 :
          new Float32Array(Uint32Array.of(bits << 16 | 0x8000).buffer)[0]);
      const words = new Int32Array(Float32Array.from([...ties, 65520, -65520, 1e30, 1e-30]).buffer);
      const numbers = new Float32Array(Int32Array.from([-1, 0, 1].flatMap(step => Array.from(words, word => word + step))).buffer);
      const model = await loadOnnxModel(modelBytes(
          {nodes: [node('Cast', ['x'], 'y', {to: code})], inputs: {x: {type: 'float32', shape: ['n']}}, outputs: {y: type}}));
      const x = tf.tensor1d(numbers);
      expect(differences(await model.execute({x}).y.data(), Array.from(numbers, rounded))).toEqual([]);
      expect((await listDispatches(() => model.execute({x}).y)).map(({ops}) => ops.length)).toEqual([1]);
      model.dispose();
    });
  }
});
