/**
 * Proves that numeric kernels stay on the GPU. Core's suite calls every kernel with valid arguments, so some calls
 * of each are repeated with inputs that have no host copy, while read-backs are counted.
 */
import * as tf from '@tensorflow/tfjs-core';

const MAY_USE_HOST = /^(String|StaticRegexReplace|Ragged|SparseReshape|SparseFillEmptyRows|Unique|NonMaxSuppression|BroadcastArgs)/;
/** The last segment id is the output's first dimension, which a kernel must return at once. */
const SHAPE_INPUTS = {SparseSegmentSum: 'segmentIds', SparseSegmentMean: 'segmentIds'};
/** Core has specs for these only in a browser. */
const NEED_A_BROWSER = ['Draw', 'FromPixels', 'RotateWithOffset'];
const CALLS_PER_KERNEL = 25;

function copyOnGpu(backend, tensor) {
  const {graph, reader} = backend;
  const data = backend.operandOf(tensor);
  const upload = value => {
    if (value === null || value.size === 0) return value;
    const Type = value.dtype === 'float32' ? Float32Array : Int32Array;
    return graph.fromBuffer(graph.runtime.upload(Type.from(reader.readSync(value))), value.size, value.dtype);
  };
  return backend.tensorInfoOf({...data, value: upload(data.value), imag: upload(data.imag)});
}

function readsBack({kernelName, kernelFunc}, {inputs, attrs, backend}) {
  const tensors = Object.entries(inputs).filter(([name, input]) => input?.dataId !== undefined && SHAPE_INPUTS[kernelName] !== name);
  const copies = Object.fromEntries(tensors.map(([name, tensor]) => [name, copyOnGpu(backend, tensor)]));
  const before = backend.graph.runtime.counters.readBacks;
  const outputs = kernelFunc({inputs: {...inputs, ...copies}, attrs, backend});
  for (const {dataId} of [outputs, Object.values(copies)].flat()) {
    if (!Object.values(inputs).some(input => input?.dataId === dataId)) backend.disposeData(dataId);
  }
  return backend.graph.runtime.counters.readBacks > before;
}

/** Audits the specs of the suite that is being declared. */
export function auditReadBacks() {
  const calls = new Map();
  const readers = new Set();
  const kernels = tf.getKernelsForBackend('webgpu-custom').map(config => [config, config.kernelFunc]);
  beforeAll(() => kernels.forEach(([config, kernelFunc]) => {
    const {kernelName} = config;
    calls.set(kernelName, 0);
    config.kernelFunc = params => {
      const result = kernelFunc(params);
      const hasStrings = Object.values(params.inputs).some(input => input?.dtype === 'string');
      if (!hasStrings && calls.get(kernelName) < CALLS_PER_KERNEL) {
        calls.set(kernelName, calls.get(kernelName) + 1);
        if (readsBack({kernelName, kernelFunc}, params)) readers.add(kernelName);
      }
      return result;
    };
  }));
  afterAll(() => {
    for (const [config, kernelFunc] of kernels) config.kernelFunc = kernelFunc;
    const isExcused = name => MAY_USE_HOST.test(name) || (tf.env().platformName === 'node' && NEED_A_BROWSER.includes(name));
    expect([...calls].filter(([name, count]) => count === 0 && !isExcused(name))).withContext('kernels never audited').toEqual([]);
    expect([...readers].filter(name => !MAY_USE_HOST.test(name))).withContext('kernels that read back').toEqual([]);
    expect(readers).withContext('the audit notices a read').toContain('Unique');
  });
}
