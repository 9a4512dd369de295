/** Kernels as functions from operands to operands, and the wrapper that makes them TF.js KernelConfigs. */
import type {KernelConfig, KernelFunc, TensorInfo} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {hostForwarderFor} from './host/forwarding';

/** A kernel's inputs by name, or by position for one that takes a list. An optional input may be undefined. */
export type Inputs = Readonly<Record<string, Operand>>;

type Tensors = Readonly<Record<string, TensorInfo|null|undefined>>;
type Reader = (tensors: Tensors, backend: WebGPUCustomBackend) => Inputs;

export interface Kernel {
  readonly name: string;
  readonly run: (inputs: Inputs, attrs: never, graph: Graph, backend: WebGPUCustomBackend) => Operand|Operand[];
  /** It never fuses into what came before it, so pending work may be submitted ahead of it. */
  readonly startsDispatch?: boolean;
  /** One of `READERS`, for a kernel that is called often. */
  readonly read?: Reader;
}

export function kernel<Attrs = unknown>(
    name: string, run: (inputs: Inputs, attrs: Attrs, graph: Graph, backend: WebGPUCustomBackend) => Operand|Operand[],
    options: Pick<Kernel, 'startsDispatch'|'read'> = {}): Kernel {
  return {name, run, ...options};
}

export const STARTS_DISPATCH = {startsDispatch: true};

function readAny(tensors: Tensors, backend: WebGPUCustomBackend): Inputs {
  const inputs: Record<string, Operand> = {};
  for (const key in tensors) {
    const tensor = tensors[key];
    // FromPixels gets an image, which passes through.
    if (tensor != null) inputs[key] = tensor.dataId === undefined ? tensor as unknown as Operand : backend.operandOf(tensor);
  }
  return inputs;
}

function optional(tensor: Tensors[string], backend: WebGPUCustomBackend): Operand {
  return (tensor == null ? undefined : backend.operandOf(tensor)) as Operand;
}

/** For the commonest sets of inputs. Walking over the keys, as `readAny` must, is a large part of a kernel call's time. */
export const READERS = {
  'x': ({x}, backend) => ({x: optional(x, backend)}),
  'a,b': ({a, b}, backend) => ({a: optional(a, backend), b: optional(b, backend)}),
  'fused': ({x, filter, a, b, bias, preluActivationWeights: weights}, backend) => ({
    x: optional(x, backend), filter: optional(filter, backend), a: optional(a, backend), b: optional(b, backend),
    bias: optional(bias, backend), preluActivationWeights: optional(weights, backend),
  }),
} satisfies Record<string, Reader>;

export const UNARY = {read: READERS.x};
/** A matMul or a convolution, with or without a bias and an activation. */
export const PRODUCT = {startsDispatch: true, read: READERS.fused};

export function listOf(inputs: Inputs): Operand[] {
  return Object.values(inputs);
}

export function kernelConfig({name, run, startsDispatch = false, read = readAny}: Kernel, backendName: string): KernelConfig {
  const forward = hostForwarderFor(name);
  const kernelFunc: KernelFunc = params => {
    const backend = params.backend as WebGPUCustomBackend;
    const {graph} = backend;
    const tensors = params.inputs as Tensors;
    const inputs = read(tensors, backend);
    graph.beginKernel(name, startsDispatch);
    try {
      const result = forward?.(inputs, params.attrs, backend) ?? run(inputs, params.attrs as never, graph, backend);
      return Array.isArray(result) ? result.map(each => backend.tensorInfoOf(each)) : tensorInfoOf(result, tensors, inputs, backend);
    } finally {
      graph.endKernel();
    }
  };
  return {kernelName: name, backendName, kernelFunc};
}

/** A result that is an input in another shape shares that input's data id. */
function tensorInfoOf(result: Operand, tensors: Tensors, inputs: Inputs, backend: WebGPUCustomBackend): TensorInfo {
  if (result.value.holders === 0) return backend.tensorInfoOf(result);
  for (const key in inputs) {
    if (inputs[key]?.value !== result.value || inputs[key].imag !== result.imag) continue;
    const {dataId} = tensors[key] as TensorInfo;
    backend.handles.get(dataId).refCount++;
    return {dataId, shape: result.shape as number[], dtype: result.dtype};
  }
  return backend.tensorInfoOf(result);
}
