/** Seeing into the sessions of `/ort`, with no TF.js backend set. */
import {mkdirSync, writeFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {resolve} from 'node:path';
import {pathToFileURL} from 'node:url';
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import * as ort from 'tfjs-backend-webgpu-custom/ort';
import {Lineage} from '../../src/graph/lineage';
import {BACKEND} from '../support/backends.js';
import {int64, modelBytes, node, noise} from '../support/onnx_models.js';
import {OWN, REFUSED} from '../support/refused_models.js';

const {env, InferenceSession, Tensor} = ort;
// Not bundled, because it finds its wasm beside itself.
const web = createRequire(resolve('package.json'))('onnxruntime-web');

const layer = (prefix = '') => ({
  inputs: {x: {type: 'float32', shape: ['rows', 64]}}, weights: {w: noise([64, 64])},
  nodes: [['MatMul', 'x', 'p'], ['Relu', 'p', 'r'], ['Softmax', 'r', 'y']].map(([opType, input, output]) =>
    node(opType, opType === 'MatMul' ? [input, 'w'] : [input], output, {}, {name: `${prefix}/${opType}`})),
});
const LAYER_NODES = [[{name: '/MatMul', opType: 'MatMul'}, {name: '/Relu', opType: 'Relu'}], [{name: '/Softmax', opType: 'Softmax'}]];
/** The length of a transform decides its steps. */
const TRANSFORM = {
  opset: 17, inputs: {x: {type: 'float32', shape: [1, 'length', 1]}},
  nodes: [node('Neg', ['x'], 'n'), node('DFT', ['n'], 'y', {}, {name: 'spectrum'})],
};
const filled = (...dims) => ({x: new Tensor('float32', new Float32Array(tf.util.sizeFromShape(dims)).fill(0.5), dims)});
const feeds = () => filled(96, 64);
const nodesIn = dispatches => dispatches.map(({nodes}) => nodes);

describe('seeing into a session:', () => {
  let sessions, logged, tensorsBefore;
  const open = async (source, options) => {
    const session = await InferenceSession.create(source.nodes ? modelBytes(source) : source, {logSeverityLevel: 4, ...options});
    sessions.push(session);
    return session;
  };
  const hasTimestamps = () => env.webgpu.device.features.has('timestamp-query');

  beforeAll(() => {
    tf.engine().reset();
    tf.env().setFlags({...globalThis.testOptions.flags, IS_TEST: true, WEBGPU_CPU_FORWARD: true});
    web.env.wasm.numThreads = 1;
  });
  beforeEach(() => {
    [sessions, logged, tensorsBefore] = [[], [], tf.engine().state.numTensors];
    spyOn(console, 'log').and.callFake(text => logged.push(text));
  });
  afterEach(async () => {
    for (const session of sessions) await session.release();
    delete env.logSummary;
    delete env.fallback;
    delete env.webgpu.profiling;
    expect([tf.getBackend(), tf.engine().state.numTensors]).toEqual([null, tensorsBefore]);
  });
  afterAll(() => tf.engine().reset());

  describe('whyEager', () => {
    it('tells of the last run, and names the node that does not replay', async () => {
      const session = await open(TRANSFORM);
      const reasons = [ort.whyEager(session)];
      for (const length of [200, 201, 202, 203, 204]) {
        await session.run(filled(1, length, 1));
        reasons.push(whyEager(session));
      }
      expect([reasons[0], reasons[1], reasons.at(-1)])
          .toEqual(['it has not been called yet', null, jasmine.stringMatching(/^node 'spectrum' \(DFT\) needs plain numbers/)]);
    });

    it('tells of a run on the host', async () => {
      const session = await open({
        inputs: {x: {type: 'float32'}}, weights: {k: int64(2)}, nodes: [node('TopK', ['x', 'k'], ['y', 'i'])],
      });
      spyOn(console, 'warn');
      expect(await listDispatches(session, filled(1, 5000))).toEqual([]);
      expect(console.warn).toHaveBeenCalledOnceWith(jasmine.stringMatching(/made no dispatch\. It ran on the host/));
      expect(whyEager(session)).toMatch(/the host computes/);
    });
  });

  describe('listDispatches', () => {
    it('takes feeds or a function, and gives nodes and times', async () => {
      for (const preferredOutputLocation of ['cpu', 'gpu-buffer']) {
        const session = await open(layer(), {preferredOutputLocation});
        const run = async () => (await session.run(feeds())).y.dispose();
        for (const list of [() => ort.listDispatches(session, feeds()), () => listDispatches(session, run), () => listDispatches(run)]) {
          const dispatches = await list();
          expect(nodesIn(dispatches)).toEqual(LAYER_NODES);
          expect(dispatches.map(({gpuMs}) => hasTimestamps() ? gpuMs > 0 : gpuMs === null)).toEqual([true, true]);
        }
      }
    });

    it('lists each dispatch once where runs overlap, and only those of the session that it was given', async () => {
      const [a, b] = [await open(layer()), await open(layer('b'))];
      const all = () => Promise.all([a, b, a].map(session => session.run(feeds())));
      expect(nodesIn(await listDispatches(a, all))).toEqual([...LAYER_NODES, ...LAYER_NODES]);
      expect((await listDispatches(all)).map(({nodes}) => nodes[0].name).sort())
          .toEqual(['/MatMul', '/MatMul', '/Softmax', '/Softmax', 'b/MatMul', 'b/Softmax']);
    });

    it('follows a session that the function creates, and lists TF.js\'s own dispatches too', async () => {
      await tf.setBackend(BACKEND);
      try {
        let y;
        const dispatches = await listDispatches(async () => {
          const session = await open(layer(), {preferredOutputLocation: 'gpu-buffer'});
          ({y} = await session.run(feeds()));
          return [y, tf.tidy(() => tf.softmax(tf.ones([64, 64])))];
        });
        expect(nodesIn(dispatches)).toEqual([[], ...LAYER_NODES]);
        expect((await y.getData(true)).length).toBe(96 * 64);
      } finally {
        Object.assign(tf.engine(), {backendName: null, backendInstance: null});
      }
    });

    it('says what is wrong, and can run again', async () => {
      const session = await open(layer());
      await expectAsync(listDispatches(session)).toBeRejectedWithError(/a session and its feeds/);
      await expectAsync(listDispatches(session, () => undefined)).toBeRejectedWithError(/did not run the session/);
      await expectAsync(listDispatches(() => undefined)).toBeRejectedWithError(/ran none, and no backend is set/);
      await expectAsync(listDispatches(session, filled(2, 3))).toBeRejectedWithError(/the input 'x'/);
      expect(nodesIn(await listDispatches(session, feeds()))).toEqual(LAYER_NODES);
      const foreign = await web.InferenceSession.create(modelBytes(OWN));
      sessions.push(foreign);
      expect(() => whyEager(foreign)).toThrowError(/a session of onnxruntime itself/);
      await expectAsync(listDispatches(foreign, filled(1, 2))).toBeRejectedWithError(/a session of onnxruntime itself/);
    });
  });

  describe('a profile', () => {
    const namesIn = events => events.map(({name}) => name);
    const RUN = ['model_run', '/MatMul+/Relu_kernel_time', '/Softmax_kernel_time'];

    it('runs from create to endProfiling with enableProfiling, and is logged as a trace', async () => {
      const [session, other] = [await open(layer(), {enableProfiling: true}), await open(layer('other'))];
      const [{y}, wanted] = await Promise.all([session.run(feeds()), other.run(feeds())]);
      await session.run(feeds());
      session.endProfiling();
      await session.run(feeds());
      session.endProfiling();
      expect([y.data, logged.length]).toEqual([wanted.y.data, 1]);
      const events = JSON.parse(logged[0]);
      expect(namesIn(events)).toEqual(['session_initialization', ...RUN, ...RUN]);
      const [, run, product, softmax] = events;
      expect(product.args).toEqual({op_name: 'MatMul+Relu', provider: 'webgpu-custom', nodes: LAYER_NODES[0]});
      expect([run.dur > 0, product.ts, product.cat]).toEqual([true, run.ts, 'Node']);
      expect(hasTimestamps() ? product.dur > 0 && softmax.ts > product.ts : product.ph === 'i').toBe(true);
    });

    it('can start later, and is logged at a release', async () => {
      const session = await open(layer());
      await session.run(feeds());
      session.startProfiling();
      await session.run(feeds());
      await session.release();
      expect(logged.map(text => namesIn(JSON.parse(text)))).toEqual([RUN]);
    });

    it('of env.webgpu.profiling goes to ondata or the console, and a callback that throws loses no results', async () => {
      const session = await open(layer());
      const seen = [];
      env.webgpu.profiling = {mode: 'default', ondata: data => seen.push(data)};
      await session.run(feeds());
      expect(seen.map(({kernelName, kernelType, startTime, endTime}) => [kernelName, kernelType, endTime > startTime]))
          .toEqual([['/MatMul+/Relu', 'MatMul+Relu', hasTimestamps()], ['/Softmax', 'Softmax', hasTimestamps()]]);
      env.webgpu.profiling = {mode: 'default'};
      await session.run(feeds());
      expect(logged).toEqual([/^\[profiling] \/MatMul\+\/Relu \(MatMul\+Relu\)/, /Softmax/].map(jasmine.stringMatching));
      spyOn(console, 'warn');
      env.webgpu.profiling.ondata = jasmine.createSpy().and.throwError('mine');
      expect([(await session.run(feeds())).y.dims, console.warn.calls.argsFor(0)[1].message]).toEqual([[96, 64], 'mine']);
    });

    it('has no times on a device without timestamps', async () => {
      const {device} = await open(layer()).then(() => env.webgpu);
      const value = new Set([...device.features].filter(name => name !== 'timestamp-query'));
      const ownFeatures = Object.getOwnPropertyDescriptor(device, 'features');
      Object.defineProperty(device, 'features', {value, configurable: true});
      try {
        env.logSummary = true;
        const session = await open(layer(), {enableProfiling: true});
        expect((await listDispatches(session, feeds())).map(({gpuMs}) => gpuMs)).toEqual([null, null]);
        await session.release();
        expect(JSON.parse(logged[1]).slice(2).map(({ph, dur}) => [ph, dur])).toEqual([['i', undefined], ['i', undefined]]);
        expect(logged[2]).toMatch(/Call 1: 2 dispatches\. The device has no timestamps\.$/);
      } finally {
        delete device.features;
        if (ownFeatures !== undefined) Object.defineProperty(device, 'features', ownFeatures);
      }
    });
  });

  describe('env.logSummary', () => {
    it('logs the load, and then the calls once they pause', async () => {
      env.logSummary = true;
      mkdirSync('build/ort_inspect_test', {recursive: true});
      writeFileSync('build/ort_inspect_test/layer.onnx', modelBytes(layer()));
      const session = await open(`${pathToFileURL('build/ort_inspect_test/layer.onnx')}?token=secret`);
      expect(logged)
          .toEqual([jasmine.stringMatching(/: session \d+ \(layer\.onnx; x -> y\) loaded in [\d.]+ ms, and runs on this engine\.$/)]);
      for (let i = 0; i < 5; i++) await session.run(feeds());
      await expectAsync(session.run(filled(2, 3))).toBeRejected();
      logged.length = 0;
      while (logged.length === 0) await new Promise(done => setTimeout(done, 50));
      await session.release();
      const [, calls, dispatches, longest] = logged[0].split('\n  ');
      expect([logged.length, calls])
          .toEqual([1, jasmine.stringMatching(/^6 calls, 5 replayed, 1 failed\. The first took [\d.]+ ms\. Later/)]);
      expect(dispatches).toMatch(hasTimestamps() ? /^Call 4: 2 dispatches, [\d.]+ ms on the GPU: .*\d+% in MatMul\+Relu/ : /2 dispatches/);
      if (hasTimestamps()) expect(longest).toMatch(/^The longest, [\d.]+ ms: '\/(MatMul|Softmax)' \(/);
    });

    it('says why calls did not replay, for a session that was made before it was set', async () => {
      const session = await open(TRANSFORM);
      env.logSummary = true;
      for (const length of [200, 201, 202, 203, 204]) await session.run(filled(1, length, 1));
      await session.release();
      expect(logged.at(-1)).toMatch(/5 calls, [1-4] replayed\.[^]*\n {2}[1-4] not replayed: node 'spectrum' \(DFT\)/);
    });
  });

  it('on the fallback, each gives the reason', async () => {
    Object.assign(env, {logSummary: true, fallback: async () => web});
    const session = await open(REFUSED);
    expect(whyEager(session)).toBe(session.engine.reason);
    await expectAsync(listDispatches(session, filled(1, 2))).toBeRejectedWithError(/on the fallback.*Binarizer/s);
    await expectAsync(listDispatches(() => session.run(filled(1, 2)))).toBeRejectedWithError(/on the fallback.*Binarizer/s);
    await session.release();
    expect(logged.at(-1)).toMatch(/runs on the fallback: .*Binarizer.*\n {2}1 call\. The first took [\d.]+ ms\.$/s);
  });

  it('with all of it off, a run times nothing and logs nothing', async () => {
    const session = await open(layer());
    await listDispatches(session, feeds());
    const {device} = env.webgpu;
    const [querySets, naming] = [spyOn(device, 'createQuerySet').and.callThrough(), spyOn(Lineage.prototype, 'nodesIn').and.callThrough()];
    for (let i = 0; i < 3; i++) await session.run(feeds());
    await session.release();
    expect([querySets.calls.count(), naming.calls.count(), logged]).toEqual([0, 0, []]);
  });
});
