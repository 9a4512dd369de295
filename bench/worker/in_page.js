/** Offers the tasks to the driver in a page of Chromium. */
import {startBrowserEngine} from '../browser_engine.js';
import {loadModel} from '../site_models.js';
import {makeTasks} from './tasks.js';

const ADAPTER_WAIT_MS = 10000;

/** A Chromium that has just started offers no adapter until its GPU process is up. */
async function startEngine(name, flags) {
  if (!crossOriginIsolated) throw new Error('the page is not isolated, so its clock is too coarse');
  const deadline = performance.now() + ADAPTER_WAIT_MS;
  while (await navigator.gpu.requestAdapter() === null) {
    if (performance.now() > deadline) throw new Error('Chromium offers no WebGPU adapter');
    await new Promise(resolve => setTimeout(resolve, 100));
  }
  return startBrowserEngine(name, flags);
}

globalThis.benchTasks = makeTasks({startEngine, loadModel});
