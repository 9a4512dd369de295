/** onnxruntime-web's WebGPU provider, over the same Dawn. */
import {readFileSync} from 'node:fs';
import {join} from 'node:path';
import {pathToFileURL} from 'node:url';
import {env} from '@tensorflow/tfjs-core';
import {dawnLanguageFeatures, requestDawnAdapter} from '../../../src/node/dawn_adapter';
import {ONNXRUNTIME_FILES} from '../names.js';

/** Its memory is a SharedArrayBuffer, whose views Dawn's writeBuffer rejects. */
function copySharedUploads({prototype}) {
  const {writeBuffer} = prototype;
  prototype.writeBuffer = function(buffer, offset, data, start = 0, count = undefined) {
    if (!((data.buffer ?? data) instanceof SharedArrayBuffer)) return writeBuffer.apply(this, arguments);
    const elements = ArrayBuffer.isView(data) ? data : new Uint8Array(data);
    return writeBuffer.call(this, buffer, offset, elements.slice(start, count === undefined ? undefined : start + count));
  };
}

export async function importOnnxRuntime(folder) {
  // With this flag Dawn offers f16 on NVIDIA too, which onnxruntime needs for models of that type.
  env().set('WEBGPU_CUSTOM_MIXED_PRECISION', true);
  const gpu = {requestAdapter: requestDawnAdapter, wgslLanguageFeatures: await dawnLanguageFeatures()};
  Object.defineProperty(globalThis, 'navigator', {value: {gpu, hardwareConcurrency: 1, userAgent: ''}, configurable: true});
  copySharedUploads(globalThis.GPUQueue);
  const ort = await import(pathToFileURL(join(folder, ONNXRUNTIME_FILES.script)).href);
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary = readFileSync(join(folder, ONNXRUNTIME_FILES.wasm));
  return ort;
}
