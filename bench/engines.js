/** Starts either backend over Dawn, with the same toggles. */
import '@tensorflow/tfjs-backend-cpu';
import 'tfjs-backend-webgpu-custom/node';
import {requestDawnAdapter} from '../src/node/dawn_adapter';
import {CUSTOM, STOCK} from './backend_names.js';
import {startWebGpuEngine} from './webgpu_engine.js';

export {CUSTOM, STOCK};

export function startEngine(name, customFlags) {
  if (name === STOCK) {
    Object.defineProperty(globalThis, 'navigator', {value: {gpu: {requestAdapter: requestDawnAdapter}}, configurable: true});
    require('@tensorflow/tfjs-backend-webgpu');
  }
  return startWebGpuEngine(name, customFlags);
}
