/** MoE, QMoE and GatedAdd. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {FLAGS, run, withProfile} from '../support/matrices.js';
import {CUDA_MIXTURES, expertInputs, mixture, MIXTURES} from '../support/onnx_experts.js';
import {data, modelBytes, noise, runOnOnnxRuntime, tensorsOf} from '../support/onnx_models.js';
import {contrib} from '../support/onnx_packed.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {itOnPath, PATHS} from '../support/optional_paths.js';

const PROMPT = [1, 45];

async function expectAsReference(graph, backends = ['cpu', BACKEND], tolerance = 1e-4) {
  for (const backend of backends) {
    await tf.setBackend(backend);
    assertSameResults(await run(graph), graph.reference(graph.inputs), tolerance);
  }
}

async function dispatchesOf(graph) {
  const [model, inputs] = [await loadOnnxModel(modelBytes(graph)), tensorsOf(graph.inputs)];
  try {
    return await listDispatches(() => model.execute(inputs));
  } finally {
    model.dispose();
    tf.dispose(inputs);
  }
}

function withLogits(graph, logitAt) {
  const {shape, values} = graph.inputs.logits;
  return {...graph, inputs: {...graph.inputs, logits: data('float32', values.map((value, i) => logitAt(i % shape[1], value)), shape)}};
}

describeOnGpu('a mixture of experts', {...FLAGS, WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  for (const [name, [settings, attributes]] of Object.entries(MIXTURES)) {
    it(`${name} agrees with onnxruntime, for a few tokens and for a prompt`, async () => {
      for (const batch of [[2], PROMPT]) {
        const graph = mixture({...settings, batch}, attributes);
        assertSameResults(graph.reference(), await runOnOnnxRuntime(modelBytes(graph), graph.inputs), 1e-4);
        await expectAsReference(graph);
      }
    });
  }

  for (const [name, [settings, attributes]] of Object.entries(CUDA_MIXTURES)) {
    it(`${name} follows its schema`, () => expectAsReference(mixture(settings, attributes)));
  }

  it('takes the later of equal experts, and none that is masked', () =>
    expectAsReference(withLogits(mixture({batch: [2]}), expert => [0, 0, -0, -Infinity, -3.4e38][expert])));

  it('is right where all tokens choose the same experts', () =>
    expectAsReference(withLogits(mixture({batch: PROMPT}), (expert, value) => value + (expert % 2) * 100), [BACKEND]));

  it('chooses among more experts than a workgroup has threads', () =>
    expectAsReference(mixture({bits: 32, experts: 301, width: 4, inner: 4, batch: [3]}, {k: 10}), [BACKEND]));

  it('is right in tall tiles, and in those of GPUs with many registers', async () => {
    const graph = tokens => mixture({bits: 32, experts: 3, width: 20, inner: 12, batch: [tokens]});
    await expectAsReference(graph(150), [BACKEND]);
    await withProfile({isLean: false, productSums: 128}, async () => {
      for (const tokens of [20, 590]) await expectAsReference(graph(tokens), [BACKEND]);
    });
  });

  it('gives NaN for a token with a NaN among its logits', async () => {
    const [{values}] = await run(withLogits(mixture({batch: [2]}), (expert, value) => expert === 1 ? NaN : value));
    assertValues(values, new Array(128).fill(NaN));
  });

  it('takes three dispatches for a token, and seven for a prompt', async () => {
    expect([(await dispatchesOf(mixture())).length, (await dispatchesOf(mixture({batch: PROMPT}))).length]).toEqual([3, 7]);
  });

  it('reads weights that pass a binding part by part', () => withProfile({maxBindingBytes: 2 ** 14}, async () => {
    for (const batch of [[2], [12]]) {
      const graph = mixture({bits: 8, inner: 64, hasBias: true, batch}, {activation_beta: 1});
      await expectAsReference(graph, [BACKEND]);
      expect((await dispatchesOf(graph)).length).toBeGreaterThan(batch[0] === 2 ? 3 : 7);
    }
    await expectAsync(run(mixture({bits: 8, inner: 160}))).toBeRejectedWithError(/maxStorageBufferBindingSize/);
  }));

  it('has one recording for every length', () => {
    const inputs = {x: {type: 'float32', shape: [1, 'tokens', 64]}, logits: {type: 'float32', shape: ['tokens', 5]}};
    return expectOneRecording(modelBytes({...mixture(), inputs}), [3, 70, 2, 17].map(tokens => expertInputs([1, tokens])));
  });

  it('names what is wrong with a node', async () => {
    const refusal = (attributes, pattern, changes) => {
      const graph = mixture();
      return expectAsync(run({...graph, nodes: mixture({}, attributes).nodes, ...changes})).toBeRejectedWithError(pattern);
    };
    await refusal({k: 6}, /its k is 6, for 5 experts/);
    await refusal({swiglu_fusion: 0}, /its swiglu_fusion is 0/);
    await refusal({activation_type: 'relu'}, /its fc1_experts_weights, in elements, must have the shape/);
    await refusal({block_size: 16}, /its fc1_scales must have the shape/);
    await refusal({expert_weight_bits: 3}, /its expert_weight_bits is 3/);
    await refusal({quant_type: 'fp4'}, /its quant_type is 'fp4'/);
    await refusal({weights_prepacked: 1}, /prepacked for CUDA/);
    await refusal({use_sparse_mixer: 1}, /use_sparse_mixer/);
    await refusal({}, /its router_probs must have the shape/, {inputs: {...expertInputs([1]), logits: noise([2, 5])}});
  });
});

describeOnGpu('a mixture of experts', FLAGS, () => {
  itOnPath(PATHS.subgroupMatrix, 'runs a prompt on subgroup matrices', () => withProfile({threadsToFill: 16}, async () => {
    const spy = tf.backend().graph.runtime.run;
    await expectAsReference(mixture({batch: PROMPT, hasBias: true, hasZeroPoints: true}), [BACKEND], 1e-2);
    expect(spy.calls.allArgs().flatMap(([{steps}]) => steps).filter(({code}) => code.includes('subgroupMatrix')).length).toBe(2);
  }));
});

describeOnGpu('GatedAdd', {}, () => {
  const [x, y] = [noise([2, 3, 5], 1), noise([2, 3, 5], 2)];
  const gatedAdd = inputs => ({nodes: [contrib('GatedAdd', Object.keys(inputs), 'sum')], inputs, outputs: {sum: 'float32'}});
  const expectGates = (inputs, gateOf) => expectAsReference({
    ...gatedAdd(inputs),
    reference: () => [{...x, dtype: 'float32', values: x.values.map((value, i) => value + y.values[i] * gateOf(Math.floor(i / 5)))}],
  });

  it('scales each row by its gate, which it may first project', async () => {
    const [gate, wide, w] = [noise([2, 3, 1], 3), noise([2, 3, 2], 4), noise([2, 1], 5)];
    await expectGates({x, y, gate}, row => gate.values[row]);
    const logitOf = row => wide.values[2 * row] * w.values[0] + wide.values[2 * row + 1] * w.values[1];
    await expectGates({x, y, wide, w}, row => 1 / (1 + Math.exp(-logitOf(row))));
  });

  it('refuses a gate of another shape', () =>
    expectAsync(run(gatedAdd({x, y, gate: noise([3, 1])}))).toBeRejectedWithError(/its gate must have the shape/));
});
