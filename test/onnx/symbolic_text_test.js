/** Text models are recorded once, whatever the batch and the sequence length. */
import {describeOnGpu} from '../support/backends.js';
import {modelBytes, node, noise} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';

const SIZES = [[2, 5], [3, 9], [1, 4], [2, 1], [4, 4], [2, 67], [1, 1]];
const declared = (...shape) => ({type: 'float32', shape});

describeOnGpu('text models at new sizes', {}, () => {
  it('have one recording of a projection', () => expectOneRecording(
      modelBytes({nodes: [node('MatMul', ['x', 'w'], 'y')], inputs: {x: declared('batch', 'length', 8)}, weights: {w: noise([8, 12])}}),
      SIZES.map(([batch, length]) => ({x: noise([batch, length, 8])}))));
});
