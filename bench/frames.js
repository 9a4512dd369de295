/** Runs a frame of a model, and compares its outputs. It works in Node and in a browser. */
import * as tf from '@tensorflow/tfjs-core';
import {randomValues} from './seeded.js';

/** A function that makes the same picture-like input each time, from a typed array. Free sides become `side`. */
export function inputMaker(model, side = 256) {
  const [{shape: declared, dtype}] = model.inputs;
  const shape = declared.map((size, axis) => size > 0 ? size : axis === 0 ? 1 : side);
  const noise = randomValues(tf.util.sizeFromShape(shape), 7);
  const values = dtype === 'int32' ? Int32Array.from(noise, value => 127.5 + 127.5 * value) : noise.map(value => 0.5 + value / 2);
  return () => tf.tensor(values, shape, dtype);
}

/** One frame: make the input, execute, and read every output. */
export async function runFrame(execute, makeInput) {
  const input = makeInput();
  const outputs = [execute(input)].flat();
  const values = await Promise.all(outputs.map(output => output.data()));
  tf.dispose([input, outputs]);
  return values;
}

/** The largest difference in any output, as a share of that output's largest magnitude. NaN if they are not alike. */
export function relativeError(outputs, references) {
  if (outputs.length !== references.length) return NaN;
  return Math.max(...references.map((reference, i) => {
    if (outputs[i].length !== reference.length) return NaN;
    let [largest, difference] = [0, 0];
    for (let j = 0; j < reference.length; j++) {
      largest = Math.max(largest, Math.abs(reference[j]));
      difference = Math.max(difference, Math.abs(reference[j] - outputs[i][j]));
    }
    return difference === 0 ? 0 : difference / largest;
  }));
}
