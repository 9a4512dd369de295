/** The GEMM of bytes without a model around it, so that browsers run it too. test/onnx/byte_products_test.js has the operators. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import 'tfjs-backend-webgpu-custom/onnx';
import {MatMulProblem} from '../../src/programs/gemm/mat_mul';
import {tunableByteGemm} from '../../src/tuning/byte_gemm';
import {assertSameResults, BACKEND, describeOnGpu, resultsOn} from '../support/backends.js';
import {withVariant} from '../support/tunable.js';

function bytes(shape, isSigned, seed) {
  const valueAt = (_, i) => (Math.imul(i + 1, 0x9e3779b1 + 2 * seed) >>> 24) - (isSigned ? 128 : 0);
  return tf.tensor(Int32Array.from({length: tf.util.sizeFromShape(shape)}, valueAt), shape, 'int32');
}

/** As the loader writes an operand. One that is computed has no copy on the host. */
function centered(shape, zeroPointShape, isSigned, seed) {
  const x = tf.maximum(bytes(shape, isSigned, seed), tf.scalar(-128, 'int32'));
  const marked = tf.getBackend() === BACKEND ? tf.engine().runKernel('KnownBytes', {x}, {isSigned}) : x;
  return tf.sub(marked, bytes(zeroPointShape, isSigned, seed + 1));
}

async function expectExactIn(configs, product) {
  const build = () => tf.tidy(product);
  const wanted = await resultsOn('cpu', build);
  await tf.setBackend(BACKEND);
  for (const config of configs) {
    await withVariant(config, async () => {
      assertSameResults(await resultsOn(BACKEND, build), wanted, 0);
      expect((await listDispatches(build)).filter(({wgsl}) => wgsl.includes('dot4I8Packed(')).length).toBe(1);
    });
  }
}

describeOnGpu('the GEMM of bytes', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CPU_FORWARD: false}, () => {
  /** A device that few threads fill finds small products large. Dot products that are only emulated still give the same sums. */
  function candidatesFor(rows, depth, columns) {
    const profile = Object.assign(tf.backend().graph.profile, {hasByteDots: true, threadsToFill: 4});
    const problem = new MatMulProblem({batches: 1, rows, columns, depth, a: {along: 'depth'}, b: {along: 'outer'}});
    return tunableByteGemm(problem, profile).candidates();
  }

  it('is exact with every tile, and with a depth that is split', async () => {
    const [rows, depth, columns] = [125, 116, 124];
    const candidates = candidatesFor(rows, depth, columns);
    expect(candidates.length).toBeGreaterThan(6);
    // The last of five splits starts past the end.
    await expectExactIn([...candidates, {...candidates[0], splits: 5}],
        () => tf.matMul(centered([rows, depth], [rows, 1], false, 1), centered([depth, columns], [columns], false, 3)));
  });

  it('is exact for a padded convolution whose channels make no whole words', async () => {
    const candidates = candidatesFor(128, 81, 15);
    const attrs = {strides: 1, pad: 'same', dataFormat: 'NHWC', dilations: 1};
    const operands = () => ({x: centered([1, 9, 11, 9], [], false, 5), filter: centered([3, 3, 9, 17], [17], true, 7)});
    // The op takes only floats.
    await expectExactIn([false, true].map(isUnrolled => candidates.find(config => config.isUnrolled === isUnrolled)),
        () => tf.engine().runKernel(tf.Conv2D, operands(), attrs));
  });

  it('reads the bytes that the dispatch before has stored, by words and one by one', async () => {
    for (const [depth, isSigned] of [[64, true], [64, false], [66, true], [66, false]]) {
      const [zeroPoint, bounds] = [tf.scalar(0, 'int32'), isSigned ? {least: -128, most: 127} : {least: 0, most: 255}];
      const product = () => {
        const integers = bytes([40, depth], isSigned, 9);
        const steps = () => tf.engine().runKernel('Quantize', {x: tf.cast(integers, 'float32'), scale: tf.scalar(1), zeroPoint}, bounds);
        const left = tf.getBackend() === BACKEND ? tf.engine().runKernel('KnownBytes', {x: steps()}, {isSigned}) : integers;
        return tf.matMul(left, centered([depth, 128], [128], true, 11));
      };
      await expectExactIn(candidatesFor(40, depth, 128).slice(0, 1), product);
      const {wgsl} = (await listDispatches(() => tf.tidy(product))).at(-1);
      expect(wgsl).toMatch(depth % 4 === 0 ? /return fetchA4\(/ : /return pick(Int|Uint)8\(/);
    }
  });
});
