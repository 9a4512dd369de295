/** What the clock of a row from cold counts. The clock is a made-up one, and no step is run. */
import assert from 'node:assert/strict';
import {it} from 'node:test';
import {MathBackendCPU} from '@tensorflow/tfjs-backend-cpu';
import * as tf from '@tensorflow/tfjs-core';
import {wrapParts} from '../../bench/profiling.js';
import {CHANGING_SIZE_ROWS} from '../../bench/rows/changing_sizes.js';

it('a row from cold charges its first call for weights that a backend uploads as they are made', async ({mock}) => {
  let now = 0;
  class EagerBackend extends MathBackendCPU {
    write(...args) {
      now++;
      return super.write(...args);
    }
  }
  tf.registerBackend('eager', () => new EagerBackend());
  await tf.setBackend('eager');
  mock.method(performance, 'now', () => now);
  wrapParts(() => ({times: [10, 2], outputs: [[1]]}));
  for (const row of CHANGING_SIZE_ROWS) {
    const before = tf.memory().numTensors;
    const {firstMs, newMeanMs, laterMeanMs} = await row.measure({memory: {}}, {reference: [[[1]], [[1]]]});
    const weights = tf.memory().numTensors - before;
    assert.ok(weights > 0);
    assert.deepEqual([firstMs, newMeanMs, laterMeanMs], [10 + weights, 6 + weights / 2, 2], row.name);
  }
});
