/** Mixed precision has no public way to do this. No other row reaches inside the backend. */
import * as tf from '@tensorflow/tfjs-core';

/** Makes the active backend use f16 operands even for products that are too small to gain from them. */
export function convertEveryProduct() {
  const {mixedPrecision} = tf.backend().graph.profile;
  if (mixedPrecision !== null) Object.assign(mixedPrecision, {leastWork: 0, leastReuse: 0});
}
