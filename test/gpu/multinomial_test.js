import * as tf from '@tensorflow/tfjs-core';
import {assertValues, describeOnBothDevices} from '../support/backends.js';

function frequencies(draws, classes) {
  const counts = new Array(classes).fill(0);
  for (const draw of draws) counts[draw] += 1 / draws.length;
  return counts;
}

describeOnBothDevices('multinomial', () => {
  it('draws each row by its own probabilities, independently', async () => {
    const rows = [[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0], [0, 0.5, 0.5, 0]];
    for (const normalized of [true, false]) {
      const draws = await tf.multinomial(normalized ? rows : tf.log(rows).add(500), 20000, 7, normalized).array();
      rows.forEach((row, i) => assertValues(frequencies(draws[i], 4), row, 0.012));
      assertValues(frequencies(draws[1].map((draw, i) => Number(draw === draws[2][i])), 2), [0.5, 0.5], 0.012);
    }
  });

  it('draws a fair first sample from consecutive seeds', async () => {
    const draws = await Promise.all(Array.from({length: 200}, (_, seed) => tf.multinomial([0, Math.log(9)], 1, seed + 1).data()));
    assertValues(frequencies(draws.map(([draw]) => draw), 2), [0.1, 0.9], 0.07);
  });

  it('never draws a masked class of a large vocabulary', async () => {
    const logits = Float32Array.from({length: 50000}, (_, i) => i % 100 === 37 ? Math.sin(i) : -Infinity);
    const draws = await tf.multinomial(logits, 50000, 0.25).data();
    expect(new Set(draws.map(draw => draw % 100))).toEqual(new Set([37]));
    expect(new Set(draws).size).toBe(500);
  });
});
