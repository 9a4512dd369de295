import * as tf from '@tensorflow/tfjs-core';
import {capture} from '../../src/capture/capture';
import {assertValues, countWork, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {groupedConv} from '../support/grouped_conv.js';
import {random, randomValues} from '../support/inputs.js';
import {convertEveryProduct} from '../support/mixed_precision.js';
import {itOnPath, itWhereOffered, PATHS} from '../support/optional_paths.js';
import {keysTunedFor, tunableOf, withVariant} from '../support/tunable.js';

const MIXED = {WEBGPU_CUSTOM_MIXED_PRECISION: true};
const PLAIN = {...MIXED, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false};

/** Small integers, whose products are exact in mixed precision too. */
const whole = (shape, seed) => tf.tensor(Float32Array.from(randomValues(tf.util.sizeFromShape(shape), seed, 'int32')), shape);

/** Rounds to 1 in f16, so a product with it tells which precision was used. */
const NEARLY_ONE = 1 + 2 ** -12;

function relativeError(got, wanted) {
  return Math.hypot(...Array.from(wanted, (value, i) => got[i] - value)) / Math.hypot(...wanted);
}

/** For each product that `work` runs, which of its operands it loads from a temporary of halves. */
async function halvedIn(work) {
  const {run} = tf.backend().graph.runtime;
  run.calls.reset();
  await work();
  return run.calls.allArgs().flatMap(([plan]) => plan.steps).filter(({code}) => code.includes('float32Sum'))
      .map(({code}) => ['A', 'B'].filter(name => code.includes(`loadHalves${name}4(`)).join(''));
}

function productSpecs(path) {
  const spec = (name, body) => itOnPath(path, name, body);
  beforeAll(convertEveryProduct);

  spec('rounds operands to f16, and sums in f32', async () => {
    assertValues(await tf.matMul(tf.fill([8, 5000], NEARLY_ONE), tf.fill([5000, 8], 255)).data(), new Array(64).fill(5000 * 255));
  });

  // Few cases, because lavapipe takes seconds to compile each of these shaders.
  spec('is right for odd sizes, transposes and batches', () => expectSameAsCpu(() => [
    tf.matMul(whole([70, 37], 1), whole([37, 72], 2)),
    tf.matMul(whole([2, 40, 74], 1), whole([2, 35, 40], 2), true, true),
  ], 0));

  spec('is right for convolution and its gradients', () => expectSameAsCpu(() => {
    const {value, grads} = tf.valueAndGrads((x, filter) => tf.conv2d(x, filter, 2, 'same'))(
        [whole([2, 13, 12, 8], 1), whole([3, 3, 8, 16], 2)], whole([2, 7, 6, 16], 3));
    return [value, ...grads];
  }, 0));

  spec('rounds operands that many tiles load beforehand, with the same results', async () => {
    const halved = await halvedIn(() => expectSameAsCpu(() => {
      const {value, grads} = tf.valueAndGrads((x, filter) => tf.conv2d(x, filter, 1, 'same'))(
          [whole([1, 20, 20, 56], 1), whole([3, 3, 56, 56], 2)], whole([1, 20, 20, 56], 3));
      return [value, ...grads, tf.matMul(whole([2, 5, 40], 1), whole([2, 400, 40], 2), false, true)];
    }, 0));
    expect(halved.sort()).toEqual(['A', 'AB', 'AB', 'AB']);
  });

  spec('is right for groups of fewer channels than one load takes', () =>
    expectSameAsCpu(() => groupedConv(whole([1, 9, 9, 16], 1), whole([3, 3, 4, 24], 2)), 0));

  spec('rounds beforehand only what each group has whole octets of', async () => {
    const halved = await halvedIn(() => expectSameAsCpu(() => [[12, 52], [8, 56]].map(([inputs, outputs]) =>
      groupedConv(whole([1, 21, 21, 2 * inputs], 1), whole([3, 3, inputs, 2 * outputs], 2))), 0));
    expect(halved.sort()).toEqual(['', 'AB']);
  });

  spec('is right with every tile, whatever size the subgroups turn out to have', async () => {
    const operands = () => [whole([136, 64], 1), whole([64, 264], 2)];
    const [wanted] = await resultsOn('cpu', () => tf.matMul(...operands()));
    const configs = tunableOf(() => tf.matMul(...operands())).candidates();
    const [{matrixUnits}] = configs;
    if (matrixUnits !== null) {
      configs.push({...configs.at(-1), matrixUnits: {...matrixUnits, lanes: {min: 4, max: matrixUnits.lanes.max * 2}}});
    }
    for (const config of configs) {
      assertValues(await withVariant(config, () => tf.matMul(...operands()).data()), wanted.values, 0, JSON.stringify(config));
    }
  });

  spec('is within 1e-3 for operands of any scale', async () => {
    for (const [scaleA, scaleB] of [[1, 1], [1e-9, 1], [1e-30, 6e4], [1e-6, 1e12]]) {
      const scaled = (shape, seed, scale) => tf.tensor(randomValues(shape[0] * shape[1], seed).map(value => value * scale), shape);
      const build = () => tf.matMul(scaled([72, 128], 1, scaleA), scaled([128, 40], 2, scaleB));
      const [[got], [wanted]] = [await resultsOn(tf.getBackend(), build), await resultsOn('cpu', build)];
      expect(relativeError(got.values, wanted.values)).toBeLessThan(1e-3);
    }
  });

  for (const [where, columns, halved] of [['in its tiles', 8, ''], ['beforehand', 64, 'A']]) {
    spec(`gives float32's result where an element that is rounded ${where} is too large for f16, infinite or NaN`, async () => {
      expect(await halvedIn(() => expectSameAsCpu(() => {
        const [x, filter] = [480, 72 * columns].map((size, i) => Float32Array.from(randomValues(size, i, 'int32')));
        [x[0], x[100], x[250], x[479], filter[3]] = [65520, -(2 ** 100), Infinity, NaN, 70000];
        // Saturating activations would hide an overflow.
        const y = tf.conv2d(tf.tensor(x, [2, 6, 5, 8]), tf.tensor(filter, [3, 3, 8, columns]), 1, 'same');
        return [y, tf.tanh(tf.mul(y, 2 ** -20))];
      }, 1e-5))).toEqual([halved]);
    });
  }

  spec('keeps 11 bits of an element that is 2^-28 of its tensor\'s largest, wherever that lies', async () => {
    const [rows, depth] = [1100, 24];
    const values = new Float32Array(rows * depth).fill(2 ** -28 * (1 + 2 ** -10));
    values[values.length - 2] = 1;
    assertValues(await tf.matMul(tf.tensor(values, [rows, depth]), tf.eye(depth)).data(), values, 0);
  });
}

describeOnGpu('mixed precision on plain f16', PLAIN, () => productSpecs(PATHS.f16));
describeOnGpu('mixed precision on subgroup matrices', MIXED, () => productSpecs(PATHS.subgroupMatrix));

describeOnGpu('products in mixed precision', PLAIN, () => {
  const spec = (name, body) => itWhereOffered(PATHS.f16, name, body);
  const bytesInUse = () => tf.memory().numBytesInGPU;
  const onCpu = async build => (await resultsOn('cpu', build))[0].values;
  beforeAll(convertEveryProduct);

  spec('take one dispatch to measure their operands, and one with their bias and activation', async () => {
    const [weights, bias] = [whole([32, 32], 1), whole([32], 2)];
    const layer = () => tf.tidy(() => tf.relu(tf.add(tf.matMul(whole([32, 32], 3), weights), bias))).data();
    expect((await countWork(layer)).dispatches).toBe(2);
    assertValues(await layer(), await onCpu(() => tf.relu(tf.add(tf.matMul(whole([32, 32], 3), whole([32, 32], 1)), whole([32], 2)))));
  });

  spec('keep no memory beside their tensors, and are never computed if nothing wants them', async () => {
    const before = bytesInUse();
    const x = whole([512, 64], 1);
    const withOperand = bytesInUse();
    const product = tf.matMul(x, x, false, true);
    await product.data();
    product.dispose();
    expect(bytesInUse()).toBe(withOperand);
    x.dispose();
    expect((await countWork(() => tf.tidy(() => void tf.matMul(whole([32, 32], 1), whole([32, 32], 2))))).dispatches).toBe(0);
    expect(bytesInUse()).toBe(before);
  });

  spec('follow variables and inputs under capture', async () => {
    const before = bytesInUse();
    const [fixed, initial] = [whole([32, 32], 1), whole([32, 32], 2)];
    const weights = tf.variable(initial);
    const step = capture(x => {
      const result = [tf.matMul(x, weights), tf.matMul(x, fixed)];
      weights.assign(tf.add(weights, 1));
      return result;
    });
    for (let i = 0; i < 3; i++) {
      const x = whole([32, 32], 3 + i);
      let products;
      const {dispatches} = await countWork(() => products = step(x));
      // Two for each product, and the update.
      if (i > 0) expect(dispatches).toBe(5);
      assertValues(await products[0].data(), await onCpu(() => tf.matMul(whole([32, 32], 3 + i), tf.add(whole([32, 32], 2), i))));
      assertValues(await products[1].data(), await onCpu(() => tf.matMul(whole([32, 32], 3 + i), whole([32, 32], 1))));
      tf.dispose([x, products]);
    }
    step.dispose();
    tf.dispose([fixed, initial, weights]);
    expect(bytesInUse()).toBe(before);
  });

  spec('follow a buffer that the application rewrites', async () => {
    const {device} = tf.backend();
    const buffer = device.createBuffer({size: 4096, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST});
    const x = tf.tensor({buffer, zeroCopy: true}, [32, 32], 'float32');
    for (const value of [1, 2]) {
      device.queue.writeBuffer(buffer, 0, new Float32Array(1024).fill(value));
      assertValues(await tf.matMul(x, x).data(), new Array(1024).fill(32 * value * value));
    }
  });

  spec('are right at sizes that change', async () => {
    for (const rows of [40, 1100, 37, 1100]) await expectSameAsCpu(() => tf.matMul(whole([rows, 24], 1), whole([24, 16], 2)), 0);
  });

  spec('are tuned under the key that files have', async () => {
    const x = whole([32, 32], 1);
    expect(await keysTunedFor(() => tf.matMul(x, x))).toEqual(['f16 gemm 1x32x32x32 depth4 outer4']);
  });

  spec('leave int32 exact', async () => {
    const x = tf.fill([2, 2], 4097, 'int32');
    assertValues(await tf.matMul(x, x).data(), new Array(4).fill(2 * 4097 * 4097));
  });
});

describeOnGpu('mixed precision with few registers and no matrix units', {...PLAIN, WEBGPU_CUSTOM_GPU_FAMILY: 'intel'}, () => {
  itWhereOffered(PATHS.f16, 'leaves large products in float32', async () => {
    const values = await tf.matMul(tf.fill([512, 512], NEARLY_ONE), tf.fill([512, 512], 1)).data();
    expect(values.findIndex(value => value !== 512 * NEARLY_ONE)).toBe(-1);
  });
});

describeOnGpu('mixed precision', {...MIXED, WEBGPU_CUSTOM_GPU_FAMILY: 'amd'}, () => {
  itWhereOffered(PATHS.f16, 'leaves small products in float32', () =>
    expectSameAsCpu(() => tf.matMul(tf.fill([32, 32], NEARLY_ONE), random([32, 32])), 1e-6));

  itWhereOffered(PATHS.f16, 'takes a large product by itself', async () => {
    const depth = tf.backend().graph.profile.mixedPrecision.leastWork / 512 ** 2;
    const values = await tf.matMul(tf.fill([512, depth], NEARLY_ONE), tf.fill([depth, 512], 1)).data();
    expect(values.findIndex(value => value !== depth)).toBe(-1);
  });
});
