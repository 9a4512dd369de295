import * as tf from '@tensorflow/tfjs-core';
import {warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {data, int64, modelBytes, node, noise, tensorsOf} from '../support/onnx_models.js';
import {withoutNewShaders} from '../support/onnx_symbolic.js';
import {kernelsOf, settle} from '../support/replays.js';

const count = () => [tf.memory().numTensors, tf.backend().graph.bytesPinnedByCaptures];

describeOnGpu('an ONNX model, called again,', {WEBGPU_CPU_FORWARD: true}, () => {
  it('replays by itself, checks its inputs as before, and frees everything', async () => {
    const [x, other, integers] = [tf.fill([20], 2), tf.range(0, 20), tf.zeros([20], 'int32')];
    const before = count();
    const w = noise([20], 1);
    const model = await loadOnnxModel(modelBytes({inputs: {x: noise([20])}, weights: {w}, nodes: [node('Mul', ['x', 'w'], 'y')]}));
    tf.engine().startScope();
    expect(await settle(model, () => model.execute({x}))).toBeNull();
    let y;
    expect(await kernelsOf(() => ({y} = model.execute({x: other})))).toEqual([]);
    assertValues(await y.data(), w.values.map((weight, i) => weight * i), 1e-6);
    tf.engine().endScope();
    expect(() => model.execute({x: integers})).toThrowError(/must be float32/);
    model.dispose();
    expect(count()).toEqual(before);
    expect(() => model.execute({x})).toThrowError(/it is disposed/);
  });

  describe('with sequences of mixed lengths,', () => {
    const table = noise([50, 4], 1);
    const load = () => loadOnnxModel(modelBytes({
      inputs: {ids: {type: 'int64', shape: ['length']}}, weights: {table, inPairs: int64(-1, 2)},
      nodes: [node('Reshape', ['ids', 'inPairs'], 'pairs'), node('Gather', ['table', 'pairs'], 'rows'), node('Neg', ['rows'], 'y')],
    }));
    const idsOf = length => Array.from({length: length * 2}, (_, i) => (i * 7 + length) % 50);
    const embed = (model, ids) => tf.tidy(() => model.execute({ids: tf.tensor1d(ids, 'int32')}).y);
    const checkLength = async (model, length) => {
      const y = embed(model, idsOf(length));
      assertValues(await y.data(), idsOf(length).flatMap(id => [...table.values.slice(id * 4, id * 4 + 4)]).map(value => -value), 0);
      y.dispose();
      await tf.backend().checkCompileCompletionAsync();
    };
    const checkLengths = async (model, first, end) => {
      for (let length = first; length < end; length++) await checkLength(model, length);
    };

    it('replays a new length from its first call, and rejects bad input as before', async () => {
      const before = count();
      const model = await load();
      const expectOddRefused = () => expect(() => embed(model, [0, ...idsOf(70)])).toThrowError(/node 'pairs' \(Reshape\).*141/);
      expectOddRefused();
      await checkLength(model, 40);
      expect(await kernelsOf(() => checkLengths(model, 41, 48))).toEqual([]);
      expect(whyEager(model)).toBeNull();
      const expectRefused = ids => expect(() => tf.tidy(() => embed(model, ids).dataSync())).toThrowError(/'rows' .* for an axis of 50/);
      for (const length of [20, 45]) expectRefused([...idsOf(length - 1), 0, 50]);
      const fromEnd = embed(model, [-1, ...idsOf(20), 0]);
      assertValues((await fromEnd.data()).slice(0, 4), table.values.slice(-4).map(value => -value), 0);
      fromEnd.dispose();
      for (const id of [50, -51]) expectRefused([id, ...idsOf(20), 0]);
      expectOddRefused();
      await checkLengths(model, 70, 72);
      model.dispose();
      expect(count()).toEqual(before);
    });

    const loadOnPairs = nodes => loadOnnxModel(modelBytes({
      inputs: {ids: {type: 'int64', shape: ['length', 2]}}, nodes,
      weights: {table, two: int64(2), offsets: int64(0, 2), pads: int64(0, 0, 1, 0), fifty: int64(50)},
    }));
    const pairsOf = (length, first = 0) => tf.tensor2d([first, ...new Array(length * 2 - 1).fill(0)], [length, 2], 'int32');
    /** At a length past what a run computes on the host. */
    const record = async model => {
      await warmUp(() => model.execute({ids: pairsOf(2100)}));
      expect(whyEager(model)).toBeNull();
    };
    const expectRejected = async (model, ids) => {
      let y;
      try {
        const reading = warmUp(() => void (y = tf.keep(model.execute({ids}).y))).then(() => y.data());
        await expectAsync(reading).toBeRejectedWithError(/node .*: the index -?\d+ is out of range for an axis of 50/);
      } finally {
        y?.dispose();
      }
    };

    const gatherAfter = (op, inputs, attributes) => [node(op, inputs, 'moved', attributes), node('Gather', ['table', 'moved'], 'y')];
    const scatter = reduction =>
        [node('Cast', ['ids'], 'updates', {to: 1}), node('ScatterElements', ['table', 'ids', 'updates'], 'y', {reduction})];
    const BAD_INDICES = {
      'an offset after': [gatherAfter('Add', ['ids', 'two']), 49],
      'an offset before': [gatherAfter('Add', ['two', 'ids']), 49],
      'a broadcast offset': [gatherAfter('Add', ['ids', 'offsets']), 50],
      'a product': [gatherAfter('Mul', ['ids', 'two']), 30],
      'a negation': [gatherAfter('Neg', ['ids']), -50],
      'a join': [gatherAfter('Concat', ['ids', 'ids'], {axis: 0}), 60],
      'a padding': [gatherAfter('Pad', ['ids', 'pads', 'fifty']), 0],
      'a gather of tuples': [[node('GatherND', ['table', 'ids'], 'y')], 60],
      'a scatter': [scatter('none'), 60],
      'a scatter that adds': [scatter('add'), 60],
    };
    for (const [name, [nodes, first]] of Object.entries(BAD_INDICES)) {
      it(`rejects a bad index of ${name} at a new length`, async () => {
        const before = count();
        const model = await loadOnPairs(nodes);
        await record(model);
        const ids = pairsOf(30, first);
        await expectRejected(model, ids);
        tf.dispose(ids);
        model.dispose();
        expect(count()).toEqual(before);
      });
    }

    it('rejects a bad index in a variable at a new length', async () => {
      const model = await loadOnPairs([node('Gather', ['table', 'ids'], 'y')]);
      await record(model);
      await expectRejected(model, tf.variable(pairsOf(30, 60), false));
      model.dispose();
    });

    it('rejects a bad tuple in a replay', async () => {
      const model = await loadOnPairs([node('GatherND', ['table', 'ids'], 'y')]);
      expect(await settle(model, () => model.execute({ids: pairsOf(100, -1)}))).toBeNull();
      await expectRejected(model, pairsOf(100, 50));
      expect(whyEager(model)).toBeNull();
      model.dispose();
    });

    for (const last of [node('Neg', ['ids'], 'y'), node('Add', ['ids', 'offsets'], 'y')]) {
      it(`leaves the small result of ${last.opType} on the host at a new length`, async () => {
        const model = await loadOnPairs([last]);
        await record(model);
        await warmUp(() => model.execute({ids: pairsOf(3)}));
        expect(tf.backend().operandOf(model.execute({ids: pairsOf(3)}).y).value.host?.length).toBe(6);
        expect(whyEager(model)).toMatch(/the host computes/);
        model.dispose();
      });
    }

    it('holds a bounded amount for lengths that never come back', async () => {
      const model = await loadOnnxModel(modelBytes({
        inputs: {x: {type: 'float32', shape: [1, 1, 'samples']}}, weights: {scales: data('float32', [1, 1, 1.5])},
        nodes: [node('Resize', ['x', '', 'scales'], 'y', {mode: 'linear'})],
      }));
      const before = tf.backend().graph.bytesPinnedByCaptures;
      for (let i = 0; i < 60; i++) {
        const y = tf.tidy(() => model.execute({x: tf.ones([1, 1, 48000 + i * 4])}).y);
        await Promise.all([y.data(), tf.backend().checkCompileCompletionAsync()]);
        y.dispose();
      }
      expect(tf.backend().graph.bytesPinnedByCaptures - before).toBeLessThan(4 * 2 ** 20);
      model.dispose();
    });

    it('records once, however many lengths come', async () => {
      const model = await load();
      await checkLength(model, 40);
      expect(await kernelsOf(() => checkLengths(model, 41, 310))).toEqual([]);
      model.dispose();
    });
  });

  it('has compiled its shaders at load, and holds nothing for that', async () => {
    const graph = {
      inputs: {x: noise([1, 512])}, weights: {w: noise([512, 516], 1)},
      nodes: [node('MatMul', ['x', 'w'], 'product'), node('Atan', ['product'], 'y')],
    };
    const {numTensors} = tf.memory();
    const model = await loadOnnxModel(modelBytes({...graph, inputs: {x: {type: 'float32', shape: ['batch', 512]}}}));
    expect(tf.memory().numTensors - numTensors).toBe(1);
    const {x} = tensorsOf(graph.inputs);
    let values;
    const kernels = await withoutNewShaders(watched => watched('The first call', async () => values = await model.execute({x}).y.data()));
    expect(kernels).toEqual([]);
    assertValues(values, await tf.atan(tf.matMul(x, tensorsOf(graph.weights).w)).data(), 1e-4);
    model.dispose();
  });

  it('keeps its plans for sizes that are far apart', async () => {
    const model = await loadOnnxModel(modelBytes({inputs: {x: {type: 'float32', shape: ['n', 2]}}, nodes: [node('Softmax', ['x'], 'y')]}));
    // A caller that has not yielded for dozens of calls gets the plan that suits a size at once.
    const sweep = () => {
      for (let rows = 2; rows < 40000; rows *= 3) {
        const y = tf.tidy(() => model.execute({x: tf.tensor(new Float32Array(2 * rows), [rows, 2])}).y.dataSync());
        expect([y.length, y[0], y.at(-1)]).toEqual([2 * rows, 0.5, 0.5]);
      }
    };
    const compile = spyOn(tf.backend().graph.plans.currentCompiler(), 'compile').and.callThrough();
    for (let i = 0; i < 5; i++) sweep();
    expect(compile.calls.count()).toBeGreaterThan(7);
    compile.calls.reset();
    sweep();
    expect(compile.calls.count()).toBe(0);
    model.dispose();
  });

  it('names a node that runs as ops between replays', async () => {
    const nodes = [node('Neg', ['x'], 'signal'), node('DFT', ['signal'], 'bins'), node('Abs', ['bins'], 'y')];
    const model = await loadOnnxModel(modelBytes({inputs: {x: {type: 'float32', shape: [1, 'length', 1]}}, nodes}));
    const reasons = [];
    for (const length of [128, 128, 256, 512, 1024, 128]) {
      assertValues((await model.execute({x: tf.ones([1, length, 1])}).y.data()).slice(0, 1), [length], 1e-5);
      reasons.push(whyEager(model));
    }
    const named = jasmine.stringMatching(/^node 'bins' \(DFT\) needs plain numbers for sizes/);
    expect(reasons).toEqual([null, null, null, null, named, named]);
    model.dispose();
  });

  it('reads a shape that is on the GPU in each call', async () => {
    const nodes = [node('Reshape', ['x', 'sizes'], 'y')];
    const model = await loadOnnxModel(modelBytes({inputs: {x: noise([24]), sizes: int64(1, 24)}, nodes}));
    for (const rows of [1, 2, 3, 4]) {
      const sizes = tf.cumsum(tf.tensor1d([rows, -1 - rows], 'int32'));
      const {y} = model.execute({x: tf.range(0, 24), sizes});
      expect(y.shape).toEqual([rows, 24 / rows]);
      assertValues(await y.data(), [...new Array(24).keys()]);
    }
    model.dispose();
  });
});
