import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, describeOnBothDevices} from '../support/backends.js';
import {forAll, randomValues} from '../support/inputs.js';

const LABELS = [...'abcde'];

/** The defining sum. The cpu backend loses its place when an axis is summed in only one input. */
function einsumByDefinition(terms, output, sizes, inputs) {
  const labels = LABELS.filter(label => terms.flat().includes(label));
  const sizeOf = some => tf.util.sizeFromShape(some.map(label => sizes[label]));
  const result = new Array(sizeOf(output)).fill(0);
  for (let i = 0; i < sizeOf(labels); i++) {
    const at = Object.fromEntries(labels.map((label, axis) => [label, Math.floor(i / sizeOf(labels.slice(axis + 1))) % sizes[label]]));
    const indexIn = some => some.reduce((index, label) => index * sizes[label] + at[label], 0);
    result[indexIn(output)] += terms.reduce((product, term, t) => product * inputs[t][indexIn(term)], 1);
  }
  return result;
}

describeOnBothDevices('einsum', () => {
  it('follows its definition', () => {
    const term = fc.shuffledSubarray(LABELS, {minLength: 1});
    const sides = fc.record(Object.fromEntries(LABELS.map(label => [label, fc.constantFrom(1, 2, 3, 4, 5)])));
    const cases = fc.tuple(fc.oneof(fc.tuple(term), {arbitrary: fc.tuple(term, term), weight: 4}), fc.shuffledSubarray(LABELS), sides);
    return forAll(fc.tuple(cases, fc.constantFrom('float32', 'int32')), async ([[terms, kept, sizes], dtype]) => {
      const output = kept.filter(label => terms.flat().includes(label));
      const shapeOf = labels => labels.map(label => sizes[label]);
      const inputs = terms.map((labels, i) => randomValues(tf.util.sizeFromShape(shapeOf(labels)), i, dtype));
      const equation = `${terms.map(labels => labels.join('')).join()}->${output.join('')}`;
      const result = tf.einsum(equation, ...inputs.map((values, i) => tf.tensor(values, shapeOf(terms[i]), dtype)));
      expect([result.shape, result.dtype]).toEqual([shapeOf(output), dtype]);
      assertValues(await result.data(), einsumByDefinition(terms, output, sizes, inputs), 1e-5, equation);
    }, 10);
  });

  it('sums an empty axis to zero', async () => {
    assertValues(await tf.einsum('ij,jk->ik', tf.zeros([2, 0]), tf.zeros([0, 2])).data(), [0, 0, 0, 0]);
  });

  it('refuses equations that do not fit', () => {
    expect(() => tf.einsum('ij->ii', tf.zeros([2, 2]))).toThrowError(/repeats a label/);
    expect(() => tf.einsum('ij->i', tf.zeros([2, 2, 2]))).toThrowError(/2 axes, but its shape is \[2,2,2\]/);
  });
});
