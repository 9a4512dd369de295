import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {capture, listDispatches} from 'tfjs-backend-webgpu-custom';
import 'tfjs-backend-webgpu-custom/onnx';
import {onDevice, requestAdapter} from '../support/adapters.js';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {itOnPath, PATHS} from '../support/optional_paths.js';
import {onGpuOnly} from '../support/indexing.js';
import {forAll, randomValues} from '../support/inputs.js';
import {BITS, halfValue, randomStored} from '../support/packed.js';
import {tunableOf} from '../support/tunable.js';

/** A float32 weight is packed only if it is split. */
const FORMATS = Object.keys(BITS).filter(format => format !== 'float32');
const sizeOf = tf.util.sizeFromShape;
const noise = (shape, seed = 9) => tf.tensor(randomValues(sizeOf(shape), seed, 'float32'), shape);

function fromStored(stored, format, shape) {
  // At an odd place, as in a file.
  const bytes = Uint8Array.from([0, ...new Uint8Array(stored.buffer)]).subarray(1);
  return tf.engine().runKernel('PackedFromBytes', {}, {bytes, format, shape});
}

/** A packed tensor, and a plain one with the same values, which are worked out here. */
function weights({format, shape, by = null, axis = 0, block = 1, centred = false, scaleFormat = 'float32', seed = 0}) {
  const {stored, values} = randomStored(format, sizeOf(shape), seed);
  const codes = fromStored(stored, format, shape);
  if (by === null) return [codes, tf.tensor(values, shape, codes.dtype)];
  const [length, inner] = [shape[axis], sizeOf(shape.slice(axis + 1))];
  const blocks = Math.ceil(length / block);
  const count = {tensor: 1, axis: length, block: values.length / length * blocks}[by];
  const placeOf = i => {
    const [outer, place] = [Math.floor(i / inner / length), Math.floor(i / inner) % length];
    return {tensor: 0, axis: place, block: (outer * blocks + Math.floor(place / block)) * inner + i % inner}[by];
  };
  const [scales, zeroPoints] = [randomStored(scaleFormat, count, seed + 1), randomStored(format, count, seed + 2)];
  const inputs = {x: codes, scales: fromStored(scales.stored, scaleFormat, [count])};
  if (centred) inputs.zeroPoints = fromStored(zeroPoints.stored, format, [count]);
  const spread = {by, length, inner, block, blocks};
  const [packed] = tf.engine().runKernel('PackedScaled', inputs, {scales: spread, zeroPoints: spread});
  tf.dispose(Object.values(inputs));
  const scaled = values.map((value, i) => (value - (centred ? zeroPoints.values[placeOf(i)] : 0)) * scales.values[placeOf(i)]);
  return [packed, tf.tensor(scaled, shape)];
}

/** Sums are compared at the scale of the largest, as they may be added in another order. */
async function expectAlike(read, [packed, plain]) {
  const [got, wanted] = [read(packed), read(plain)];
  expect([got.shape, got.dtype]).toEqual([wanted.shape, wanted.dtype]);
  const [a, b] = await Promise.all([got.data(), wanted.data()]);
  const scale = got.dtype === 'float32' ? b.reduce((most, value) => Math.max(most, Math.abs(value)), 1e-9) : 1;
  assertValues(Array.from(a, value => value / scale), Array.from(b, value => value / scale), got.dtype === 'float32' ? 1e-5 : 0);
}

function anyWeights(shape) {
  return fc.record({
    format: fc.constantFrom(...FORMATS), shape, by: fc.constantFrom(null, 'tensor', 'axis', 'block', 'block'), axis: fc.nat(1),
    block: fc.constantFrom(2, 3, 4, 16, 32), centred: fc.boolean(), scaleFormat: fc.constantFrom('float32', 'float16'),
  });
}

const anySide = fc.oneof(fc.integer({min: 1, max: 40}), fc.constantFrom(4, 32, 64));
const wholeChunks = fc.constantFrom(32, 64, 96, 160, 544);
const BLOCKS = {format: 'uint4', by: 'block', axis: 1, block: 32, centred: true, scaleFormat: 'float16'};

async function multiplyInEveryVariant() {
  const {choices} = tf.backend().graph.runtime;
  for (const transposed of [true, false]) {
    const pair = weights({...BLOCKS, format: 'int8', shape: transposed ? [20, 1056] : [300, 32]});
    const a = noise([3, pair[0].shape[Number(transposed)]]);
    const tunable = tunableOf(() => tf.matMul(a, pair[0], false, transposed));
    expect(tunable.candidates().length).toBeGreaterThan(3);
    for (const config of tunable.candidates()) {
      choices.set(tunable.key(), JSON.stringify(config));
      await expectAlike(w => tf.matMul(a, w, false, transposed), pair);
    }
  }
}

describeOnGpu('packed weights, with subgroups,', {}, () => {
  itOnPath(PATHS.subgroups, 'multiply a few rows of any format', () => forAll(
      fc.tuple(anyWeights(fc.tuple(anySide, wholeChunks)), fc.constantFrom(1, 2, 5, 23)),
      ([settings, rows]) => {
        const pair = weights({...settings, by: settings.by ?? 'tensor'});
        return expectAlike(w => tf.matMul(noise([rows, settings.shape[1]]), w, false, true), pair);
      }, 6));

  itOnPath(PATHS.subgroups, 'multiply a few rows in every variant', multiplyInEveryVariant);
});

describeOnGpu('float16 weights', {WEBGPU_CUSTOM_GPU_FAMILY: 'nvidia'}, () => {
  for (const [vendor, constants] of [['nvidia', {mayFlushHalves: 0}], ['qualcomm', {}]]) {
    it(`skip the care for subnormals only by the adapter's vendor: ${vendor}`, async () => {
      const device = Object.defineProperty(await (await requestAdapter()).requestDevice(), 'adapterInfo', {value: {vendor}});
      await onDevice(device, async () => {
        const create = spyOn(device, 'createComputePipelineAsync').and.callThrough();
        const stored = Uint16Array.of(0x0400, 0xbc00, 0x7bff, 0);
        assertValues(await fromStored(stored, 'float16', [4]).data(), Array.from(stored, halfValue));
        expect(create.calls.mostRecent().args[0].compute.constants).toEqual(constants);
      });
    });
  }
});

describeOnGpu('packed weights, on default limits', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('give every finite float16 exactly', async () => {
    const stored = Uint16Array.from({length: 2 ** 16}, (_, bits) => bits).filter(bits => Number.isFinite(halfValue(bits)));
    assertValues(await fromStored(stored, 'float16', [stored.length]).data(), Array.from(stored, halfValue));
    assertValues(fromStored(Uint16Array.of(0x7c00, 0xfc00, 0x7e00), 'float16', [3]).dataSync(), [Infinity, -Infinity, NaN]);
  });

  it('have the right elements for any reader', () => {
    const readers = [
      w => w, w => w.add(w), w => w.transpose(), w => w.sum(0), w => w.slice([w.shape[0] - 1, 0]), w => tf.concat([w, w], 1),
      w => tf.gather(w, [w.shape[0] - 1, 0]), w => tf.gather(w, [0, 0], 1), w => tf.matMul(w, w, true), w => w.cumsum(1),
    ];
    return forAll(fc.tuple(anyWeights(fc.tuple(anySide, anySide)), fc.constantFrom(...readers)),
        ([settings, read]) => expectAlike(read, weights(settings)), 14);
  });

  it('multiply a few rows in one dispatch, with a view before it and work after it', () => forAll(
      fc.tuple(anyWeights(fc.tuple(fc.oneof(anySide, wholeChunks), wholeChunks)), fc.boolean(), fc.constantFrom(1, 1, 2, 3, 8, 23)),
      async ([settings, transposed, rows]) => {
        const [depth, columns] = transposed ? [...settings.shape].reverse() : settings.shape;
        const [a, bias, pair] = [noise([rows, depth + 4]), noise([columns]), weights(settings)];
        const read = w => tf.matMul(a.slice([0, 4]), w, false, transposed).add(bias).abs();
        if (pair[0].dtype === 'float32') {
          const dispatches = await listDispatches(() => tf.tidy(() => read(pair[0])));
          expect(dispatches.map(({wgsl}) => wgsl.includes('alias Sum'))).toEqual([true]);
        }
        await expectAlike(w => read(w === pair[0] && w.dtype === 'float32' ? w : w.toFloat()), pair);
      }, 10));

  it('multiply a few rows in every variant', multiplyInEveryVariant);

  it('are unpacked into the tiles of a large product, and of a convolution', async () => {
    for (const [settings, read] of [
      [{...BLOCKS, shape: [256, 256]}, w => tf.matMul(noise([256, 256]), w, false, true)],
      [{format: 'float16', shape: [37, 21]}, w => tf.matMul(noise([2, 13, 37]), w)],
      [{format: 'int8', by: 'axis', axis: 3, shape: [3, 3, 8, 12]}, w => tf.conv2d(noise([1, 6, 6, 8]), w, 1, 'same')],
    ]) {
      const pair = weights(settings);
      const dispatches = await listDispatches(() => tf.tidy(() => read(pair[0])));
      expect(dispatches[0].wgsl).toContain('loadWords');
      expect(dispatches[0].wgsl).toContain('storeQuad');
      await expectAlike(read, pair);
    }
  });

  it('stay packed through a transpose', () => forAll(
      fc.tuple(anyWeights(fc.tuple(anySide, fc.constantFrom(1, 3, 8), fc.constantFrom(2, 5))),
          fc.shuffledSubarray([0, 1, 2], {minLength: 3})),
      ([settings, perm]) => {
        const [packed, plain] = weights(settings);
        return expectAlike(w => w.mul(1), [tf.engine().runKernel('PackedTranspose', {x: packed}, {perm})[0], plain.transpose(perm)]);
      }, 5));

  it('are replayed, at several sizes and as an argument', async () => {
    const pair = weights({...BLOCKS, shape: [24, 64]});
    const replayed = capture((x, other) => tf.matMul(x, pair[0], false, true).add(other.sum(1)));
    for (const rows of [1, 2, 1, 25, 1]) {
      const x = noise([rows, 64], rows);
      await expectAlike(w => w === pair[0] ? replayed(x, w) : tf.matMul(x, w, false, true).add(w.sum(1)), pair);
    }
    replayed.dispose();
  });

  it('take only their own bytes, whatever reads them, and give them back', async () => {
    const {pool} = tf.backend().graph.runtime;
    const before = pool.bytesInUse;
    const packed = fromStored(randomStored('float16', 2 ** 16).stored, 'float16', [256, 256]);
    const sum = tf.tidy(() => {
      const view = packed.transpose();
      tf.matMul(tf.ones([1, 256]), packed).dataSync();
      return view.sum();
    });
    await sum.data();
    sum.dispose();
    expect(pool.bytesInUse - before).toBe(2 ** 17);
    packed.dispose();
    expect(pool.bytesInUse).toBe(before);
  });

  describe('that multiply the same few rows', () => {
    const NORMS = {
      none: x => x.add(0.5),
      mean: (x, gain) => x.mul(x.square().mean(1, true).add(1e-5).rsqrt()).mul(gain),
      sum: (x, gain) => gain.mul(x.div(x.mul(x).sum(1, true).sqrt())),
    };
    const JOINS = {
      gated: ([gate, up], bias) => gate.add(bias).sigmoid().mul(gate).mul(up).abs(),
      apart: products => tf.concat(products.map((each, i) => each.mul(i + 1)), 1),
      // The gate has another use, so the pair cannot be combined as it is stored.
      both: ([gate, up]) => tf.concat([gate.mul(up), gate], 1),
    };

    /** Returns the dispatches. The operands are not kept, as in a model. */
    async function expectJoined({settings, transposed, rows, depth, widths, norm, join}) {
      const pairs = widths.map((width, i) => weights({...settings, shape: transposed ? [width, depth] : [depth, width], seed: 3 * i}));
      const [x, gain, bias] = [noise([rows, depth]), noise([depth], 1), noise([widths[0]], 2)];
      const read = side => tf.tidy(() => {
        const normed = NORMS[norm](x, gain);
        return JOINS[join](pairs.map(pair => tf.matMul(normed, pair[side], false, transposed)), bias);
      });
      const dispatches = await listDispatches(() => read(0));
      await expectAlike(read, [0, 1]);
      return dispatches;
    }

    it('give the same values together as apart', () => forAll(fc.record({
      settings: fc.constantFrom(BLOCKS, {format: 'float16'}, {format: 'int8', by: 'axis'}, {...BLOCKS, centred: false}),
      transposed: fc.boolean(), rows: fc.constantFrom(1, 1, 2, 5), depth: fc.constantFrom(32, 160, 1056),
      widths: fc.constantFrom([32, 32], [96, 96], [5, 5]), norm: fc.constantFrom(...Object.keys(NORMS)),
      join: fc.constantFrom(...Object.keys(JOINS)),
    }), async settings => void await expectJoined(settings), 4));

    const token = {settings: {...BLOCKS, centred: false}, transposed: true, rows: 1, depth: 64};

    it('are one dispatch with their gate and the normalization before them', async () => {
      for (const [norm, settings, transposed] of [['mean', token.settings, true], ['sum', {format: 'float16'}, false]]) {
        expect((await expectJoined({...token, settings, transposed, rows: 2, widths: [40, 40], norm, join: 'gated'})).length).toBe(1);
      }
    });

    it('each take in the normalization before them, where they stay apart', async () => {
      const dispatches = await expectJoined({...token, widths: [40, 8], norm: 'mean', join: 'apart'});
      expect(dispatches.filter(({ops}) => ops.includes('Mean')).map(({ops}) => ops.includes('BatchMatMul'))).toEqual([true, true]);
    });

    it('are one dispatch as large float32 weights too', async () => {
      const layer = {...token, settings: {format: 'float32'}, transposed: false, depth: 256, widths: [256, 256]};
      expect((await expectJoined({...layer, norm: 'mean', join: 'gated'})).length).toBe(1);
    });
  });

  describe('that pass a binding', () => {
    /** Makes them for a device whose bindings are small, and reads them on one too. */
    async function expectAlikeWhenSplit(settings, reads) {
      const {profile} = tf.backend().graph;
      const {maxBindingBytes} = profile;
      const withSmallBindings = work => {
        profile.maxBindingBytes = 4096;
        try {
          return work();
        } finally {
          profile.maxBindingBytes = maxBindingBytes;
        }
      };
      const [, plain] = weights(settings);
      const tensor = spyOn(tf.backend().graph, 'assertFits');
      const [packed] = withSmallBindings(() => weights(settings));
      tensor.and.callThrough();
      expect(tf.backend().operandOf(packed).value.packed.parts.length).toBeGreaterThan(1);
      for (const read of reads) await expectAlike(w => w === packed ? withSmallBindings(() => read(w)) : read(w), [packed, plain]);
      const pastTheEnd = withSmallBindings(() => tf.gather(packed, onGpuOnly(tf.tensor1d([0, packed.shape[0]], 'int32'))));
      await expectAsync(pastTheEnd.data()).toBeRejectedWithError(new RegExp(`is not in \\[0, ${packed.shape[0] - 1}]`));
      expect(() => withSmallBindings(() => packed.neg())).toThrowError(/maxStorageBufferBindingSize/);
    }

    for (const settings of [{format: 'float32', shape: [37, 64]}, {format: 'float16', shape: [101, 30]}, {...BLOCKS, shape: [99, 96]}]) {
      it(`are read by gather and matMul, as ${settings.format}`, () => {
        const [rows, length] = settings.shape;
        return expectAlikeWhenSplit(settings, [
          w => tf.gather(w, [rows - 1, 0, 15, 16, 32, 33]), w => tf.gather(w, [length - 1, 2], 1),
          w => tf.matMul(noise([1, 2, length]), w, false, true), w => tf.matMul(noise([9, length]), w, false, true),
          w => tf.matMul(noise([1, rows]), w),
        ]);
      });
    }
  });
});
