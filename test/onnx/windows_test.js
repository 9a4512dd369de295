/** DeformConv and Col2Im where random nodes against onnxruntime do not reach. */
import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {sizeOf, times} from '../support/case_parts.js';
import {data, int64, modelBytes, noise, oneNode, runHere, runOnOnnxRuntime} from '../support/onnx_models.js';

const here = graph => runHere(modelBytes(graph), graph.inputs);
const there = graph => runOnOnnxRuntime(modelBytes({...graph, outputs: {y: 'float32'}}), graph.inputs);

describeOnGpu('DeformConv and Col2Im', {}, () => {
  it('sample a large image in parts', async () => {
    await tf.setBackend(BACKEND);
    const inputs = [noise([2, 64, 53, 51]), noise([2, 32, 7, 7], 1), noise([2, 98, 53, 51], 2)];
    const graph = oneNode('DeformConv', inputs, {pads: [3, 3, 3, 3], group: 2});
    const runKernel = spyOn(tf.engine(), 'runKernel').and.callThrough();
    assertSameResults(await here(graph), await there(graph), 1e-3);
    expect(new Set(runKernel.calls.allArgs().flatMap(([, , attrs]) => attrs?.deformation?.first ?? [])).size).withContext('parts').toBe(2);
  });

  it('deform a volume, in which whole offsets are other pads', async () => {
    await tf.setBackend('cpu');
    const [x, weights] = [noise([1, 2, 3, 4, 5]), noise([3, 2, 2, 2, 2], 1)];
    const offsets = data('float32', times(24 * 60, i => [1, 0, -1][Math.floor(i / 60) % 3]), [1, 24, 3, 4, 5]);
    const wanted = await there(oneNode('Conv', [x, weights], {pads: [0, 0, 1, 1, 1, 0]}));
    assertSameResults(await here(oneNode('DeformConv', [x, weights, offsets], {pads: [1, 0, 0, 0, 1, 1]})), wanted, 1e-5);
  });

  // onnxruntime's own Col2Im is right with dilations only for planes.
  it('add up the dilated blocks of a volume, as a transposed convolution with ones does', async () => {
    await tf.setBackend('cpu');
    const [block, counts, attributes] = [[3, 3, 2], [2, 7, 2], {strides: [3, 1, 3], dilations: [2, 2, 1], pads: [2, 2, 0, 1, 2, 1]}];
    const [taps, columns] = [sizeOf(block), noise([2, sizeOf(block), sizeOf(counts)])];
    const identity = data('float32', times(taps * taps, i => Number(i % (taps + 1) === 0)), [taps, 1, ...block]);
    const wanted = await there(oneNode('ConvTranspose', [{...columns, shape: [2, taps, ...counts]}, identity], attributes));
    assertSameResults(await here(oneNode('Col2Im', [columns, int64(5, 7, 4), int64(...block)], attributes)), wanted, 1e-5);
  });
});
