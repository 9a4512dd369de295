/** Writes float16 models, and runs them with their temporaries in 16 bits or in 32. */
import * as tf from '@tensorflow/tfjs-core';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {data, modelBytes, noise} from './onnx_models.js';
import {inFloat16} from './short_floats.js';

export const scaled = ({values, shape}, factor) => data('float32', values.map(value => value * factor), shape);
export const filter = (shape, seed) => scaled(noise(shape, seed), 2 / Math.sqrt(shape[1] * shape[2] * shape[3]));
export const matrix = (from, to, seed) => scaled(noise([from, to], seed), 2 / Math.sqrt(from));
export const tensorOf = ({values, shape}) => tf.tensor(values, shape);

const largest = values => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
export const errorOf = (got, wanted) => largest(got.map((value, i) => value - wanted[i])) / largest(wanted);

/** Its input is x, and its output y. */
export function bytesOf({nodes, weights, shape}, type = 'float16') {
  const typed = Object.entries(weights).map(([name, tensor]) => [name, type === 'float16' ? inFloat16(tensor) : tensor]);
  return modelBytes({nodes, weights: Object.fromEntries(typed), inputs: {x: {type, shape}}, outputs: {y: type}});
}

/** For each input, the result, the number of dispatches, and how many of those store in 16 bits. */
export async function resultsOf(bytes, inputs, usesHalves = true) {
  tf.env().set('WEBGPU_CUSTOM_FLOAT16_STORAGE', usesHalves);
  const model = await loadOnnxModel(bytes);
  const results = [];
  try {
    for (const x of inputs) {
      const {pipelineObservers} = tf.backend().graph.runtime;
      const codes = [];
      const observe = ({code}) => codes.push(code);
      pipelineObservers.add(observe);
      const {y} = model.execute({x});
      pipelineObservers.delete(observe);
      expect(whyEager(model)).toBeNull();
      results.push({values: await y.data(), dispatches: codes.length, narrow: codes.filter(code => /\bpackHalvesOr/.test(code)).length});
    }
  } finally {
    model.dispose();
    tf.env().set('WEBGPU_CUSTOM_FLOAT16_STORAGE', true);
  }
  return results;
}
