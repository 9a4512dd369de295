/** Starts one backend in this worker. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import {WEBGL} from '../../bench/backend_names.js';
import {startBrowserEngine} from '../../bench/browser_engine.js';
import {startWebGlEngine} from './webgl_engine.js';

/** The engine of a row, with `guard(promise)`, which also waits for the GPU and rejects on any fault of it. */
export async function startEngine(name, flags) {
  if (name !== WEBGL) return startBrowserEngine(name, flags);
  const engine = await startWebGlEngine();
  return {...engine, guard: work => work.finally(engine.finished)};
}

export function startCpu() {
  return tf.setBackend('cpu');
}
