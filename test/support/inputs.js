/** Seeded inputs, and the settings of the property tests. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';

export * from './seeded.js';

export const dtypes = fc.constantFrom('float32', 'int32', 'bool');

/** Shapes with sides that are often multiples of four, because those take other paths. */
export function shapes({minRank = 0, maxRank = 5, minSide = 1, maxSize = 4000} = {}) {
  const side = fc.oneof(fc.integer({min: minSide, max: 7}), fc.constantFrom(4, 8, 12, 33));
  return fc.array(side, {minLength: minRank, maxLength: maxRank, size: 'max'}).filter(shape => tf.util.sizeFromShape(shape) <= maxSize);
}

/** Checks an async property on `runs` seeded cases. PROPERTY_RUNS multiplies the count, and PROPERTY_SEED picks others. */
export function forAll(arbitrary, property, runs = 12) {
  const {PROPERTY_RUNS = 1, PROPERTY_SEED = 1} = globalThis.process?.env ?? {};
  return fc.assert(fc.asyncProperty(arbitrary, property),
      {seed: Number(PROPERTY_SEED), numRuns: runs * PROPERTY_RUNS, endOnFailure: true, includeErrorInReport: true});
}
