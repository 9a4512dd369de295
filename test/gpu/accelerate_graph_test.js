import * as tf from '@tensorflow/tfjs-core';
import * as converter from '@tensorflow/tfjs-converter';
import {accelerate, capture, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {graphArtifacts, graphModel} from '../support/graph_models.js';
import {random} from '../support/inputs.js';
import {contentsOf, expectSameContents, kernelsOf, settle} from '../support/replays.js';

const DENSE = {
  inputs: {x: 'float32', y: 'float32'},
  weights: {w: [[3, 2], [1, -2, 3, 4, -5, 6]]},
  nodes: {product: ['MatMul', ['x', 'w']], sum: ['AddV2', ['product', 'y']], out: ['Relu', ['sum']]},
};

const inputs = (rows = 20) => ({x: random([rows, 3]), y: random([rows, 2])});

async function warm(description = DENSE, given = inputs(), options = undefined) {
  const model = accelerate(graphModel(description), options);
  expect(await settle(model, () => model.execute(given))).toBeNull();
  return model;
}

async function expectSame(model, plain, given) {
  expectSameContents(await contentsOf(model.execute(given)), await contentsOf(plain.execute(given)));
}

function errorOf(work) {
  try {
    work();
  } catch ({message}) {
    return message;
  }
  throw new Error('It did not throw.');
}

describeOnGpu('accelerate, of a GraphModel', {WEBGPU_CPU_FORWARD: true}, () => {
  const CALLS = {
    'execute with names': (model, given) => model.execute(given),
    'execute with a list': (model, {x, y}) => model.execute([x, y], ['product', 'out']),
    'execute from a node in the middle': (model, {y}) => model.execute({sum: y}, 'out'),
    'executeAsync': (model, given) => model.executeAsync(given, ['out', 'sum']),
    'predict': (model, given) => model.predict(given),
    'predictAsync': (model, given) => model.predictAsync(given),
  };
  for (const [name, call] of Object.entries(CALLS)) {
    it(`replays ${name}`, async () => {
      const [plain, model] = [graphModel(DENSE), accelerate(graphModel(DENSE))];
      expect(await settle(model, () => call(model, inputs()))).toBeNull();
      const given = inputs();
      let result;
      expect(await kernelsOf(async () => result = await call(model, given))).toEqual([]);
      expectSameContents(await contentsOf(result), await contentsOf(await call(plain, given)));
    });
  }

  it('keeps structured outputs, and returns an input, a weight or one tensor twice as the plain model does', async () => {
    const model = accelerate(graphModel({...DENSE, userDefinedMetadata: {structuredOutputKeys: ['scores']}}));
    const given = inputs();
    expect(await settle(model, () => model.predict(given))).toBeNull();
    expect(Object.keys(model.predict(given))).toEqual(['scores']);
    const names = ['x', 'w', 'out', 'out'];
    expect(await settle(model, () => model.execute(given, names))).toBeNull();
    const other = inputs();
    const {numTensors} = tf.memory();
    const [x, w, out, again] = model.execute(other, names);
    expect([x === other.x, w === model.weights.w[0], out === again]).toEqual([true, true, true]);
    expect(tf.memory().numTensors).toBe(numTensors + 1);
  });

  it('sees weights that are replaced, assigned or reloaded, and replays again', async () => {
    const given = inputs();
    const [plain, model] = [graphModel(DENSE), await warm()];
    const changes = [
      each => each.weights.w[0] = tf.tensor2d([9, 8, 7, 6, 5, 4], [3, 2]),
      each => each.weights.w = [tf.variable(tf.ones([3, 2]))],
      each => each.weights.w[0].assign(tf.fill([3, 2], -3)),
      each => each.loadSync(graphArtifacts({...DENSE, nodes: {...DENSE.nodes, out: ['Neg', ['sum']]}})),
    ];
    for (const change of changes) {
      [plain, model].forEach(change);
      await expectSame(model, plain, given);
      expect(await settle(model, () => model.execute(given))).toBeNull();
      await expectSame(model, plain, given);
    }
  });

  it('throws what the plain model throws, and replays afterwards', async () => {
    const [plain, model] = [graphModel(DENSE), await warm()];
    const disposed = inputs();
    disposed.x.dispose();
    for (const args of [[{x: inputs().x}], [{x: random([20, 4]), y: inputs().y}], [inputs(), 'none'], [disposed], [null], [[1, 2]]]) {
      for (let i = 0; i < 3; i++) expect(errorOf(() => model.execute(...args))).toBe(errorOf(() => plain.execute(...args)));
      await expectAsync(model.executeAsync(...args)).toBeRejectedWithError(await plain.executeAsync(...args).catch(({message}) => message));
    }
    model.execute(inputs());
    expect(whyEager(model)).toBeNull();
    for (const each of [plain, model]) each.weights.w[0].dispose();
    expect(errorOf(() => model.execute(inputs()))).toBe(errorOf(() => plain.execute(inputs())));
  });

  it('holds no tensor, and frees its recordings with the model', async () => {
    const given = inputs();
    const count = () => [tf.memory().numTensors, tf.memory().numBytes, tf.backend().numDataIds()];
    const before = count();
    const model = accelerate(accelerate(graphModel(DENSE)));
    const loaded = count();
    for (let i = 0; i < 6; i++) {
      const result = i % 2 === 0 ? model.execute(given) : tf.tidy(() => model.execute(given));
      await result.data();
      result.dispose();
      expect(count()).toEqual(loaded);
    }
    expect(whyEager(model)).toBeNull();
    const pinned = tf.backend().graph.bytesPinnedByCaptures;
    model.dispose();
    expect([count(), tf.backend().graph.bytesPinnedByCaptures]).toEqual([before, pinned]);
    expect(() => model.execute(given)).toThrowError(/disposed/);
  });

  it('runs its ops for a gradient, a profile, intermediate tensors, capture and another backend', async () => {
    const [plain, model] = [graphModel(DENSE), await warm()];
    const {x, y} = inputs();
    const gradient = each => contentsOf(tf.grad(input => each.execute({x: input, y}).sum())(x));
    expectSameContents(await gradient(model), await gradient(plain));
    expect((await tf.profile(() => model.execute({x, y}))).kernelNames).toContain('Relu');
    tf.env().set('KEEP_INTERMEDIATE_TENSORS', true);
    model.execute({x, y});
    expect(Object.keys(model.getIntermediateTensors())).toContain('sum');
    tf.env().set('KEEP_INTERMEDIATE_TENSORS', false);
    model.disposeIntermediateTensors();
    const step = capture(given => model.execute(given));
    step(inputs());
    expectSameContents(await contentsOf(step({x, y})), await contentsOf(plain.execute({x, y})));
    step.dispose();
    await tf.setBackend('cpu');
    await expectSame(model, plain, {x, y});
    expect(whyEager(model)).toMatch(/another backend/);
    await tf.setBackend(BACKEND);
    await expectSame(model, plain, {x, y});
    expect(whyEager(model)).toBeNull();
    expect((await tf.time(() => model.execute({x, y}))).kernelMs).toBeGreaterThanOrEqual(0);
  });

  it('follows a change of the fusion flag', async () => {
    const given = inputs();
    const model = await warm();
    const dispatches = async () => (await countWork(() => model.execute(given))).dispatches;
    const fused = await dispatches();
    tf.env().set('WEBGPU_CUSTOM_FUSION', false);
    const unfused = await dispatches();
    tf.env().set('WEBGPU_CUSTOM_FUSION', true);
    expect(unfused).toBeGreaterThan(fused);
  });

  const shapes = (...sizes) => tf.tensor1d(sizes, 'int32');
  const EAGER = {
    'reads an input': [/reads a tensor/, {inputs: {x: 'float32', shape: 'int32'}, nodes: {out: ['Reshape', ['x', 'shape']]}},
      i => ({x: random([24]), shape: shapes(i + 1, -1)})],
    'takes strings': [/strings/, {inputs: {x: 'string'}, nodes: {out: ['Shape', ['x']]}}, i => ({x: tf.tensor1d([`${i}`])})],
    'computes on the host': [/on the host/, {inputs: {x: 'int32'}, nodes: {out: ['AddV2', ['x', 'x']]}}, i => ({x: shapes(i, 2)})],
  };
  for (const [name, [reason, description, inputsAt]] of Object.entries(EAGER)) {
    it(`runs a model that ${name} eagerly, and says why`, async () => {
      const [plain, model] = [graphModel(description), accelerate(graphModel(description))];
      for (let i = 0; i < 4; i++) await expectSame(model, plain, inputsAt(i));
      expect(whyEager(model)).toMatch(reason);
    });
  }

  it('draws new random numbers in each call', async () => {
    const model = accelerate(graphModel({
      inputs: {x: 'float32'}, weights: {shape: [[1], [40], 'int32']},
      nodes: {noise: ['RandomUniform', ['shape'], {dtype: {type: 'DT_FLOAT'}}], out: ['AddV2', ['x', 'noise']]},
    }));
    const draws = new Set();
    for (let i = 0; i < 5; i++) draws.add(String(await model.execute(tf.zeros([40])).data()));
    expect([draws.size, whyEager(model)]).toEqual([5, jasmine.stringMatching(/random/)]);
  });

  it('takes the branch that each input asks for', async () => {
    const model = accelerate(graphModel({
      inputs: {x: 'float32', flag: 'bool'},
      nodes: {
        branch: ['Switch', ['x', 'flag']], no: ['Neg', ['branch']], yes: ['Square', ['branch:1']], out: ['Merge', ['no', 'yes']],
      },
    }));
    const results = [];
    for (const flag of [true, true, true, false, true]) {
      results.push(await (await model.executeAsync({x: tf.scalar(3), flag: tf.scalar(flag)})).array());
    }
    expect([results, whyEager(model)]).toEqual([[9, 9, 9, -3, 9], jasmine.stringMatching(/branches/)]);
  });

  it('runs a custom op each time, unless it is told that it may replay it', async () => {
    let gain = 2;
    converter.registerOp('Gain', ({inputs: [x]}) => x.mul(gain));
    const description = {inputs: {x: 'float32'}, nodes: {out: ['Gain', ['x']]}};
    const model = accelerate(graphModel(description));
    const x = tf.ones([20]);
    for (gain = 1; gain < 5; gain++) expect((await model.execute(x).data())[0]).toBe(gain);
    expect(whyEager(model)).toMatch(/custom op Gain/);
    accelerate(model, {replayCustomCode: true});
    expect(await settle(model, () => model.execute(x))).toBeNull();
    converter.deregisterOp('Gain');
  });

  it('reaches every model of a class, old or new, still runs overrides, and leaves other models alone', async () => {
    let overrides = 0;
    class GraphModel extends converter.GraphModel {
      execute(...args) {
        return super.execute(...args).mul(++overrides);
      }
    }
    const load = () => {
      const model = new GraphModel(tf.io.fromMemorySync(graphArtifacts(DENSE)));
      model.load();
      return model;
    };
    const [earlier, plain, given] = [load(), graphModel(DENSE), inputs()];
    const library = Object.freeze({GraphModel});
    expect(accelerate(library)).toBe(library);
    for (const model of [earlier, load()]) {
      expect(await settle(model, () => model.predict(given))).toBeNull();
      expectSameContents(await contentsOf(model.predict(given)), await contentsOf(plain.predict(given).mul(overrides)));
    }
    expect(whyEager(plain)).toMatch(/not given/);
  });

  it('names what is wrong with its argument', () => {
    for (const target of [null, undefined, 3, {}, tf]) expect(() => accelerate(target)).toThrowError(/takes a GraphModel/);
    expect(() => accelerate(Promise.resolve())).toThrowError(/Await/);
    expect(() => whyEager({})).toThrowError(/takes a model/);
  });

  it('records nothing for sizes that never come back, and little for those that come twice', async () => {
    const model = accelerate(graphModel(DENSE));
    const plain = graphModel(DENSE);
    const runsOf = async (each, sizes) => {
      const all = sizes.map(inputs);
      return (await kernelsOf(() => all.forEach(given => tf.tidy(() => void each.execute(given))))).filter(name => name === 'Relu').length;
    };
    const sizes = Array.from({length: 20}, (_, i) => 21 + i);
    expect(await runsOf(model, sizes)).toBe(await runsOf(plain, sizes));
    const planFor = spyOn(tf.backend().graph.plans, 'planFor').and.callThrough();
    await runsOf(model, sizes);
    expect(planFor.calls.allArgs().filter(([, level]) => level === 'replayed').length).toBe(4);
    const steady = inputs(50);
    expect(await settle(model, () => model.execute(steady))).toBeNull();
  });

  it('replays each of a hundred sizes that keep coming, as the lengths of texts do', async () => {
    const [model, plain] = [accelerate(graphModel(DENSE)), graphModel(DENSE)];
    const all = Array.from({length: 100}, (_, i) => inputs(21 + i));
    const pass = () => all.map(given => model.execute(given));
    for (let i = 0; i < 2; i++) await pass().at(-1).data();
    await warmUp(pass);
    let results;
    expect(await kernelsOf(() => results = pass())).toEqual([]);
    expectSameContents(await contentsOf(results[57]), await contentsOf(plain.execute(all[57])));
  });

  it('backs off when its weights change after every second call', async () => {
    const [model, given] = [accelerate(graphModel(DENSE)), inputs()];
    const planFor = spyOn(tf.backend().graph.plans, 'planFor').and.callThrough();
    for (let i = 0; i < 100; i++) {
      if (i % 2 === 0) model.weights.w = [tf.fill([3, 2], i)];
      model.execute(given).dispose();
    }
    expect(planFor.calls.allArgs().filter(([, level]) => level === 'replayed').length).toBeLessThan(12);
  });

  it('runs eagerly while its shaders compile, unless the caller never yields', async () => {
    const {runtime} = tf.backend().graph;
    const [model, given] = [accelerate(graphModel(DENSE)), inputs()];
    const isCompiled = spyOn(runtime, 'isCompiled').and.returnValue(false);
    for (let i = 0; i < 40; i++) await model.execute(given).data();
    expect(whyEager(model)).toMatch(/still compiling/);
    for (let i = 0; i < 40; i++) model.execute(given).dispose();
    expect(whyEager(model)).toBeNull();
    isCompiled.and.callThrough();
    await expectSame(model, graphModel(DENSE), given);
  });

  for (const method of ['execute', 'executeAsync']) {
    it(`replays ${method} from the first call after warmUp, and compiles nothing`, async () => {
      const model = accelerate(graphModel({...DENSE, nodes: {...DENSE.nodes, out: [method === 'execute' ? 'Asinh' : 'Atan', ['sum']]}}));
      const given = inputs();
      await warmUp(() => model[method](given));
      const {pipelinesCreated} = await countWork(() => model[method](given));
      expect([whyEager(model), pipelinesCreated]).toEqual([null, 0]);
    });
  }
});
