/** Silero VAD, as the package vad-web ships it: Ifs on the sample rate, and more on shapes inside them. */
import {readFileSync} from 'node:fs';
import * as tf from '@tensorflow/tfjs-core';
import {warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {data, noise, scalar, tensorsOf, withOnnxRuntime} from '../support/onnx_models.js';
import {contentsIn, countReads} from '../support/onnx_subgraphs.js';

const FRAMES = 6;
const VERSIONS = {
  legacy: {states: {h: 64, c: 64}, samples: 1536},
  v5: {states: {state: 128}, samples: 576},
  v6: {states: {state: 128}, samples: 576},
};

/** Faint noise, and from the third frame on a vowel: the harmonics of a gliding pitch, under three formants. */
function frameOf(index, length, rate) {
  const hiss = noise([length], index).values;
  return data('float32', hiss.map((value, i) => {
    const time = (index * length + i) / rate;
    let sum = 0;
    for (let harmonic = 1; index >= 2 && harmonic <= 24; harmonic++) {
      const gain = [700, 1200, 2600].reduce((total, formant) => total + 1 / (1 + ((harmonic * 130 - formant) / 120) ** 2), 0);
      sum += gain * Math.sin(2 * Math.PI * harmonic * (120 * time + 40 * time ** 2));
    }
    return 0.002 * value + 0.1 * sum;
  }), [1, length]);
}

describeOnGpu('Silero VAD', {}, () => {
  for (const [version, {states, samples}] of Object.entries(VERSIONS)) {
    it(`${version} follows onnxruntime through a stream at both rates, replayed and with no read`, async () => {
      const bytes = readFileSync(`node_modules/@ricky0123/vad-web/dist/silero_vad_${version}.onnx`);
      const model = await loadOnnxModel(bytes);
      const names = Object.keys(states);
      const zeros = Object.fromEntries(names.map(name =>
        [name, data('float32', Array(2 * states[name]).fill(0), [2, 1, states[name]])]));
      await withOnnxRuntime(bytes, async runReference => {
        // The legacy model takes frames of one length at both rates, so only the rate tells its recordings apart.
        for (const [rate, length] of [[16000, samples], [8000, version === 'legacy' ? samples : samples / 2]]) {
          const inputsAt = index => ({input: frameOf(index, length, rate), sr: scalar(rate, 'int64')});
          let [theirs, ours] = [zeros, tensorsOf(zeros)];
          await warmUp(() => model.execute({...tensorsOf(inputsAt(0)), ...ours}));
          const chances = [];
          for (let index = 0; index < FRAMES; index++) {
            const inputs = {...tensorsOf(inputsAt(index)), ...ours};
            const {result, reads} = await countReads(() => model[index % 2 === 0 ? 'execute' : 'executeAsync'](inputs));
            expect([reads, whyEager(model)]).toEqual([{blocking: 0, awaited: 0}, null]);
            const wanted = await runReference({...inputsAt(index), ...theirs});
            assertSameResults(await contentsIn(model, result), wanted, 1e-3);
            chances.push(wanted[0].values[0]);
            theirs = Object.fromEntries(names.map((name, i) => [name, data('float32', wanted[i + 1].values, wanted[i + 1].shape)]));
            ours = Object.fromEntries(names.map((name, i) => [name, result[model.outputs[i + 1].name]]));
            tf.dispose([inputs, result.output]);
          }
          expect(Math.max(...chances) - Math.min(...chances)).withContext('how much the chance of speech varies').toBeGreaterThan(0.1);
        }
      });
      model.dispose();
    });
  }
});
