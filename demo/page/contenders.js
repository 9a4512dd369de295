import {CUSTOM, STOCK, WEBGL} from '../../bench/backend_names.js';

/** `key` names a backend's result in a row of the report. */
export const CONTENDERS = [
  {key: 'custom', backend: CUSTOM, label: 'This backend', needsWebGpu: true},
  {key: 'stock', backend: STOCK, label: 'Stock WebGPU', needsWebGpu: true},
  {key: 'webgl', backend: WEBGL, label: 'WebGL', needsWebGpu: false},
];

export const CAPTURED = {...CONTENDERS[0], key: 'captured', label: 'With capture', isCaptured: true};
