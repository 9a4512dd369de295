/** Run by Deno: asks for every optional path, does work that would take each, and compares with the cpu backend. */
import assert from 'node:assert';
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import {getMainHeaderString} from 'tfjs-backend-webgpu-custom';
import {random} from './inputs.js';
import {convertEveryProduct} from './mixed_precision.js';
import {relativeError} from './models.js';

const F16_TOLERANCE = 2e-3;

function results() {
  const rows = random([64, 1024]);
  const integers = random([8, 8], 1, 'int32');
  const tensors = [tf.softmax(rows), tf.cumsum(rows, 1), tf.matMul(rows, rows, false, true), tf.matMul(integers, integers)];
  // Its dispatches have the same bindings and uniforms of different sizes.
  tensors.push(tf.concat(Array.from({length: 100}, (_, i) => tf.tensor([i]))));
  // A write of no bytes crashes Deno.
  const empty = tf.tensor([], [0, 8]);
  tensors.push(tf.sum(empty, 0), tf.concat([empty, random([2, 8])]), tf.matMul(empty, empty, true), tf.pad(empty, [[1, 1], [0, 0]], 3));
  return Promise.all(tensors.map(tensor => tensor.data()));
}

/** The second run has the first's bind group, so only the pipeline can tell that it fails. */
async function checkBadShader() {
  const x = random([4]);
  const run = async value => {
    const program = {
      variableNames: ['x'], outputShape: [4], workgroupSize: [4, 1, 1], dispatchLayout: {x: [0]}, dispatch: [1, 1, 1],
      getUserCode: () => `${getMainHeaderString('index')} { setOutputAtIndex(index, getXByOutputIndex(index) + ${value}); }`,
    };
    const result = tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, [x]));
    await result.data().finally(() => result.dispose());
  };
  await run('1');
  await assert.rejects(run('undeclared'), /undeclared/);
}

/** Unlike a kernel, a custom program binds an empty input. */
async function checkEmptyInput() {
  const program = {
    variableNames: ['x'], outputShape: [4], workgroupSize: [4, 1, 1], dispatchLayout: {x: [0]}, dispatch: [1, 1, 1],
    getUserCode: () => `${getMainHeaderString('index')} { setOutputAtIndex(index, f32(index + uniforms.xShape)); }`,
  };
  const empty = tf.tensor1d([]);
  const result = tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, [empty]));
  assert.deepStrictEqual([...await result.data()], [0, 1, 2, 3]);
  assert.strictEqual((await empty.dataToGPU().tensorRef.data()).length, 0);
}

async function main() {
  await tf.setBackend('cpu');
  const references = await results();
  for (const name of ['SUBGROUPS', 'SUBGROUP_MATRIX', 'MIXED_PRECISION']) tf.env().set(`WEBGPU_CUSTOM_${name}`, true);
  tf.env().set('WEBGPU_CPU_FORWARD', false);
  if (!await tf.setBackend('webgpu-custom')) throw new Error('The backend did not start.');
  if (tf.backend().graph.profile.mixedPrecision === null) throw new Error('The backend did not take f16.');
  convertEveryProduct();
  const error = relativeError(await results(), references);
  if (!(error < F16_TOLERANCE)) throw new Error(`The results are off by ${error}.`);
  await checkBadShader();
  await checkEmptyInput();
  assert.throws(() => tf.neg(random([4])).dataSync(), /await tensor\.data\(\)/);
  console.log('4 passed in Deno: results, a bad shader, an empty input and a synchronous read');
}

main();
