import {CUSTOM, STOCK, WEBGL} from '../../bench/backend_names.js';
import {hasWebGpu} from './adapter.js';

/** `key` names a backend's result in a row of the report. */
export const CONTENDERS = [
  {key: 'custom', backend: CUSTOM, label: 'This backend', needsWebGpu: true},
  {key: 'stock', backend: STOCK, label: 'Stock WebGPU', needsWebGpu: true},
  {key: 'webgl', backend: WEBGL, label: 'WebGL', needsWebGpu: false},
];

export const ACCELERATED = {...CONTENDERS[0], key: 'accelerated', label: 'With accelerate', isAccelerated: true};
export const CAPTURED = {...CONTENDERS[0], key: 'captured', label: 'With capture', isCaptured: true};
export const ONNXRUNTIME = {key: 'onnxruntime', label: 'onnxruntime-web', needsWebGpu: true};

/** Those that each get a worker. A row may list their keys. */
export function contendersOf(row) {
  return row.contenders?.map(key => [...CONTENDERS, ACCELERATED, ONNXRUNTIME].find(each => each.key === key)) ?? CONTENDERS;
}

export function whyUnavailable({needsWebGpu}, adapter) {
  if (needsWebGpu) return hasWebGpu(adapter) ? undefined : 'no WebGPU';
  return adapter.webgl === null ? 'no WebGL 2' : undefined;
}
