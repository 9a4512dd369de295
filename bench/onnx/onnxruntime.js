/** onnxruntime-web's WebGPU provider, over the same Dawn. */
import {readFileSync} from 'node:fs';
import {resolve} from 'node:path';
import {pathToFileURL} from 'node:url';
import {dawnLanguageFeatures, requestDawnAdapter} from '../../src/node/dawn_adapter';

const DIST = 'node_modules/onnxruntime-web/dist';

/** Its memory is a SharedArrayBuffer, whose views Dawn's writeBuffer rejects. */
function copySharedUploads({prototype}) {
  const {writeBuffer} = prototype;
  prototype.writeBuffer = function(buffer, offset, data, start = 0, count = undefined) {
    if (!((data.buffer ?? data) instanceof SharedArrayBuffer)) return writeBuffer.apply(this, arguments);
    const elements = ArrayBuffer.isView(data) ? data : new Uint8Array(data);
    return writeBuffer.call(this, buffer, offset, elements.slice(start, count === undefined ? undefined : start + count));
  };
}

export async function startOnnxRuntime() {
  const gpu = {requestAdapter: requestDawnAdapter, wgslLanguageFeatures: await dawnLanguageFeatures()};
  Object.defineProperty(globalThis, 'navigator', {value: {gpu, hardwareConcurrency: 1, userAgent: ''}, configurable: true});
  copySharedUploads(globalThis.GPUQueue);
  const ort = await import(pathToFileURL(resolve(DIST, 'ort.webgpu.bundle.min.mjs')).href);
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary = readFileSync(`${DIST}/ort-wasm-simd-threaded.asyncify.wasm`);
  return ort;
}
