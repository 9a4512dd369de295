/** Valid models with a few bytes changed. Each must give a result or an error, and leak nothing. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {Unsupported} from '../../src/onnx/errors';
import {describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {ATTENTION_CASES} from '../support/onnx_attention_cases.js';
import {choicesFrom, ONNX_CASES} from '../support/onnx_cases.js';
import {modelBytes, oneNode, tensorsOf} from '../support/onnx_models.js';
import {SIGNAL_CASES} from '../support/onnx_signal_cases.js';

const MUTANTS_OF_A_MODEL = 30;
/** A valid mutant may have a huge result, which only takes long to compute. */
const MOST_ELEMENTS_READ = 2 ** 16;

/** Integers and short lists hold the sizes, so they go into the file. The rest stays out, where it would draw most changes. */
function validModel(makeCase, r) {
  const {op, inputs, attributes, opset, outputs = ['float32']} = makeCase(r);
  const graph = oneNode(op, inputs, attributes, {opset, outputs: outputs.map((_, i) => `y${i}`)});
  const isWeight = ([name, {values}]) => name !== 'x0' && values.length <= 8;
  const entries = Object.entries(graph.inputs);
  return {...graph, weights: Object.fromEntries(entries.filter(isWeight)), inputs: Object.fromEntries(entries.filter(e => !isWeight(e)))};
}

function mutated(bytes, r) {
  const mutant = bytes.slice();
  for (let count = r.pick([1, 1, 1, 2, 4]); count > 0; count--) {
    const place = r.int(0, bytes.length - 1);
    mutant[place] = r.pick([0, 0x7f, 0xff, r.int(0, 255), mutant[place] + 1, mutant[place] ^ 1 << r.int(0, 7)]);
  }
  return mutant;
}

async function outcomeOf(bytes, inputs, reads) {
  const before = tf.memory().numTensors;
  const tensors = tensorsOf(inputs);
  let model, outputs = [];
  try {
    model = await loadOnnxModel(bytes);
    outputs = Object.values(model.execute(tensors));
    if (reads) await Promise.all(outputs.filter(({size}) => size <= MOST_ELEMENTS_READ).map(output => output.data()));
    return 'result';
  } catch (error) {
    // A TypeError or a RangeError is JavaScript's own, where a check is missing. Only the decoder may throw them.
    const isDamaged = /truncated, damaged or not ONNX/.test(error.message);
    for (let cause = error; cause !== undefined && !isDamaged; cause = cause.cause) {
      if (![Error, Unsupported].includes(cause.constructor)) throw error;
    }
    if (!/^Cannot (load|execute) the ONNX model: /.test(error.message)) throw error;
    return 'error';
  } finally {
    tf.dispose([Object.values(tensors), outputs]);
    model?.dispose();
    expect(tf.memory().numTensors).withContext('tensors').toBe(before);
  }
}

describeOnGpu('ONNX files with changed bytes', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  for (const [name, makeCase] of Object.entries({...ONNX_CASES, ...SIGNAL_CASES, Attention: ATTENTION_CASES.Attention})) {
    it(`give a result or an error: ${name}`, async () => {
      const outcomes = new Set();
      await forAll(fc.noBias(fc.nat()), async seed => {
        const r = choicesFrom(seed);
        const graph = validModel(makeCase, r);
        const bytes = modelBytes(graph);
        expect(await outcomeOf(bytes, graph.inputs, false)).toBe('result');
        // A read compiles shaders, which takes most of the time.
        for (let i = 0; i < MUTANTS_OF_A_MODEL; i++) outcomes.add(await outcomeOf(mutated(bytes, r), graph.inputs, i % 15 === 0));
      }, 4);
      expect(outcomes).toContain('error');
    });
  }
});
