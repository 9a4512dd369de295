/** Kernels as functions from operands to operands, and the wrapper that makes them TF.js KernelConfigs. */
import type {KernelConfig, KernelFunc, TensorInfo} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {noteHostWork} from '../ops/outgrown';
import type {Dim} from '../symbolic/dim';
import {hostForwarderFor} from './host/forwarding';

/** A kernel's inputs by name, or by position for one that takes a list. An optional input may be undefined. */
export type Inputs<D extends Dim = number> = Readonly<Record<string, Operand<D>>>;
type Run<D extends Dim, Attrs> =
    (inputs: Inputs<D>, attrs: Attrs, graph: Graph, backend: WebGPUCustomBackend) => Operand<Dim>|Operand<Dim>[];

type Tensors = Readonly<Record<string, TensorInfo|null|undefined>>;
type Reader = (tensors: Tensors, backend: WebGPUCustomBackend) => Inputs;

export interface Kernel {
  readonly name: string;
  readonly run: Run<number, never>;
  /** Its inputs' shapes may have symbols. Those of any other kernel are pinned. */
  readonly isSymbolic?: boolean;
  /** It never fuses into what came before it, so pending work may be submitted ahead of it. */
  readonly startsDispatch?: boolean;
  /** One of `READERS`, for a kernel that is called often. */
  readonly read?: Reader;
}

type Options = Pick<Kernel, 'startsDispatch'|'read'>;

export function kernel<Attrs = unknown>(name: string, run: Run<number, Attrs>, options: Options = {}): Kernel {
  return {name, run, ...options};
}

/** A kernel that a recording follows to other sizes. So its attributes must hold no size, except as a Dim. */
export function symbolicKernel<Attrs = unknown>(name: string, run: Run<Dim, Attrs>, options: Options = {}): Kernel {
  return {name, run, isSymbolic: true, ...options};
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

function readSymbolic(tensors: Tensors, backend: WebGPUCustomBackend): Inputs {
  const inputs: Record<string, Operand<Dim>> = {};
  for (const key in tensors) {
    const tensor = tensors[key];
    if (tensor != null) inputs[key] = backend.symbolicOperandOf(tensor);
  }
  return inputs as Inputs;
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

export function listOf<D extends Dim>(inputs: Inputs<D>): Operand<D>[] {
  return Object.values(inputs);
}

export function kernelConfig({name, run, isSymbolic = false, startsDispatch = false, read = readAny}: Kernel,
    backendName: string): KernelConfig {
  const forward = hostForwarderFor(name);
  const kernelFunc: KernelFunc = params => {
    const backend = params.backend as WebGPUCustomBackend;
    const {graph} = backend;
    const tensors = params.inputs as Tensors;
    const hasSymbols = graph.recorder?.scope !== undefined;
    const inputs = hasSymbols && isSymbolic ? readSymbolic(tensors, backend) : read(tensors, backend);
    graph.beginKernel(name, startsDispatch);
    try {
      const attrs = params.attrs as never;
      const forwarded = forward?.(inputs, attrs, backend) as Operand|null|undefined;
      if (forwarded) noteHostWork(graph, name + forwarded.dtype, inputs, (grown, other) => run(grown, attrs, other, backend) as Operand);
      const result = forwarded ?? run(inputs, attrs, graph, backend);
      if (Array.isArray(result)) return result.map(each => backend.tensorInfoOf(each));
      // A shape with symbols goes with its data id.
      return hasSymbols ? backend.tensorInfoOf(result) : tensorInfoOf(result as Operand, tensors, inputs, backend);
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
