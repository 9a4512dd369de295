/** Offers the tasks to the driver in a page of Chromium. */
import * as ourOrt from 'tfjs-backend-webgpu-custom/ort';
import {CUSTOM} from '../../backend_names.js';
import {startBrowserEngine} from '../../browser_engine.js';
import {whenPageIsReady} from '../../worker/page_ready.js';
import {ONNXRUNTIME_FILES} from '../names.js';
import {makeTasks} from './tasks.js';

globalThis.benchTasks = makeTasks({
  startBackend: () => whenPageIsReady().then(() => startBrowserEngine(CUSTOM)),
  importOnnxRuntime: () => whenPageIsReady().then(() => import(new URL(ONNXRUNTIME_FILES.script, location).href)),
  importOurOrt: () => whenPageIsReady().then(() => ourOrt),
  readFile: async address => new Uint8Array(await (await fetch(address)).arrayBuffer()),
});
