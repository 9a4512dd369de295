/** Unchanged TF.js code at a new size runs the shaders that it has, while better ones compile. */
import * as tf from '@tensorflow/tfjs-core';
import {warmUp} from 'tfjs-backend-webgpu-custom';
import {assertSameResults, BACKEND, describeOnGpu, resultsOn} from '../support/backends.js';
import {compilesEnded, withCompilesHeld} from '../support/compiles.js';
import {randomValues} from '../support/inputs.js';

const input = (...shape) => tf.tensor(randomValues(tf.util.sizeFromShape(shape), shape.length, 'float32'), shape);
const attend = (queries, keys) =>
  tf.matMul(tf.softmax(tf.atan(tf.matMul(input(2, queries, 20), input(2, keys, 20), false, true))), input(2, keys, 20));

/** Each has an unusual op, so that no other spec has compiled its shaders. The sizes are those that it meets after 32 and 37. */
const CASES = {
  'elementwise work': [n => tf.asinh(tf.add(input(7, n), input(n))), [5, 64, 1001]],
  'a reduction of rows': [n => tf.sum(tf.atan(input(8, n)), 1), [2, 64, 513, 5000, 70001]],
  'a reduction of everything': [n => tf.max(tf.atan(input(n, 64))), [3, 513, 2000]],
  'a reduction of columns': [n => tf.mean(tf.atan(input(n, 12)), 0), [2, 513, 9001]],
  'an argMax': [n => tf.argMax(tf.sinh(input(3, n)), 1), [2, 513, 70001]],
  'a softmax': [n => tf.softmax(tf.atan(input(8, n))), [2, 64, 513, 5000]],
  'attention': [n => attend(n, n), [5, 200]],
  'attention of one query': [n => attend(1, n), [5, 513, 3000]],
  'a product': [n => tf.atan(tf.matMul(input(n, 36), input(36, 44))), [2, 513, 3000]],
  'a depthwise convolution': [n => tf.atan(tf.depthwiseConv2d(input(1, n, 40, 8), input(3, 3, 8, 1), 1, 'same')), [5, 1001]],
};

async function expectNoWait(build, first, later) {
  const wanted = [];
  for (const size of later) wanted.push(await resultsOn('cpu', () => build(size)));
  for (const size of first) await resultsOn(BACKEND, () => build(size));
  await compilesEnded();
  await withCompilesHeld(async watched => {
    for (const [i, size] of later.entries()) {
      assertSameResults(await watched(`Size ${size}`, () => resultsOn(BACKEND, () => build(size))), wanted[i], 1e-3);
    }
  });
}

describeOnGpu('a known structure at a new size waits for no shader', {WEBGPU_CPU_FORWARD: false}, () => {
  for (const [name, [build, sizes]] of Object.entries(CASES)) it(`in ${name}`, () => expectNoWait(build, [32, 37], sizes));

  it('in short columns, after long ones that were cut into chunks', () =>
    expectNoWait(n => tf.min(tf.cosh(input(n, 8)), 0), [9000, 9001], [50, 301]));

  it('in attention to few keys, after many that were split', () => expectNoWait(n => tf.tanh(attend(2, n)), [1000, 1001], [3, 70]));

  it('and after a warm-up at that size, nothing is left to compile', async () => {
    const build = rows => tf.acosh(tf.matMul(input(rows, 256), input(256, 252)));
    await resultsOn(BACKEND, () => build(8));
    await compilesEnded();
    await warmUp(() => build(1000));
    const compiles = spyOn(tf.backend().device, 'createComputePipelineAsync').and.callThrough();
    const {plans, runtime} = tf.backend().graph;
    const planFor = spyOn(plans, 'planFor').and.callThrough();
    for (const rows of [8, 1000]) await resultsOn(BACKEND, () => build(rows));
    const [small, large] = planFor.calls.all().map(({returnValue}) => runtime.pipelinesFor(returnValue)[0]);
    expect([compiles.calls.count(), small === large]).toEqual([0, false]);
  });
});
