/** Runs a model's list of calls through onnxruntime's API, in a page in which no engine has started yet. */
import {countCompiles, describeAdapter, faultOf, trackMemory} from '../../device_watch.js';
import {profiled} from '../../profiling.js';
import {elapsedMs} from '../../timing.js';
import {loadSession} from '../worker/onnxruntime_engine.js';
import {measureHeavy, measureSizes} from './calls.js';
import {measureChat} from './chat.js';
import {measureRepeats} from './repeats.js';

const SUBGROUP_MATRIX = 'chromium-experimental-subgroup-matrix';
const MEASURES = {sizes: measureSizes, chat: measureChat, heavy: measureHeavy};

function hideFeature(name) {
  const {prototype} = globalThis.GPUAdapter;
  const {get} = Object.getOwnPropertyDescriptor(prototype, 'features');
  Object.defineProperty(prototype, 'features', {
    get() {
      return new Set([...get.call(this)].filter(feature => feature !== name));
    },
  });
}

/** Resolves with the counters of the first device that the page opens. */
function watchNextDevice() {
  const {prototype} = globalThis.GPUAdapter;
  const {requestDevice} = prototype;
  return new Promise(resolve => prototype.requestDevice = async function(descriptor) {
    const device = await requestDevice.call(this, descriptor);
    resolve({device, memory: trackMemory(device), compiled: countCompiles(device), fault: faultOf(device)});
    return device;
  });
}

/**
 * Gives the function that measures. A table's own function gets `load()`, which gives the model, `counted()`, for the shaders and
 * the memory so far, and `compiled()`, which waits for those shaders.
 */
export async function prepareColdRun(ort, {bytes, external, cacheOutputs}, {workload, offersMatrices}) {
  const lacksMatrices = offersMatrices && !(await navigator.gpu.requestAdapter()).features.has(SUBGROUP_MATRIX);
  if (!offersMatrices) hideFeature(SUBGROUP_MATRIX);
  const watching = watchNextDevice();
  let watched, loadMs;
  const page = {
    async load() {
      let model;
      loadMs = await profiled('load', () => elapsedMs(async () => model = await loadSession(ort, bytes, external, cacheOutputs)));
      watched = await watching;
      return model;
    },
    counted: () => ({shaders: watched.compiled.count, peakBytes: watched.memory.peakBytes}),
    compiled: () => watched.compiled.done,
  };
  return async settings => {
    const measure = settings.repeats > 0 ? measureRepeats : MEASURES[workload.table];
    const result = await Promise.race([measure(page, workload, settings), watching.then(({fault}) => fault)]);
    return {
      ...result, loadMs, coldMs: loadMs + result.firstMs, adapter: describeAdapter(watched.device),
      note: lacksMatrices ? 'the adapter has no subgroup matrices' : undefined,
    };
  };
}
