/** Runs the cpu backend's kernels on operands. */
import {
  buffer, type DataType, type KernelConfig, type NamedAttrMap, type NamedTensorInfoMap, type Rank, SparseFillEmptyRows, type TensorBuffer,
  type TensorInfo, util,
} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {flag} from '../flags';
import {type Operand, operand} from '../graph/operand';
import {allocateHostArray, type HostArray, type NumericArray, type ValueDType} from '../graph/value';

/** Float tensors past this size are data, not shapes: on the GPU they fuse, and on the host they would be uploaded. */
const MOST_HOST_FLOATS = 16;

/** Of a result, in work whose inputs and outputs are all on the host. */
export const MOST_PREFERRED_ON_HOST = 1024;

let isHostPreferred = false;

/** Runs such work. Any dispatch in it would cost a trip to the GPU and back. */
export function preferringHost<Result>(work: () => Result): Result {
  isHostPreferred = true;
  try {
    return work();
  } finally {
    isHostPreferred = false;
  }
}

export function prefersHost(): boolean {
  return isHostPreferred;
}

/** Whether a result of this size is better kept on the host, where the converter can read it at once. */
export function belongsOnHost(size: number, dtype: Operand['dtype']): boolean {
  if (dtype === 'string' || (isHostPreferred && size <= MOST_PREFERRED_ON_HOST)) return true;
  if (dtype === 'complex64' || (dtype === 'float32' && size > MOST_HOST_FLOATS)) return false;
  return flag('WEBGPU_CPU_FORWARD') && size < flag('WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD');
}

/** Whether float32 holds this number and every integer nearer zero, so that host and GPU round nothing. */
export function isExactInteger(number: number): boolean {
  return Number.isInteger(number) && Math.abs(number) <= 2 ** 24;
}

export type HostInputs = Readonly<Record<string, Operand|readonly Operand[]>>;

/** Inputs that exist only on the GPU are read back, synchronously. */
export function runOnHost(config: KernelConfig, inputs: HostInputs, attrs: unknown, backend: WebGPUCustomBackend): Operand|Operand[] {
  const write = ({value, shape, dtype}: Operand): TensorInfo => {
    if (dtype === 'complex64') throw new Error(`${config.kernelName} does not support complex64 tensors.`);
    return scratchBackend.makeTensorInfo([...shape], dtype, backend.reader.readSync(value));
  };
  const read = ({dataId, shape, dtype}: TensorInfo): Operand => {
    const {values} = scratchBackend.data.get(dataId);
    const host = dtype === 'string' ? values : typed(values as NumericArray, dtype as ValueDType);
    return operand(backend.graph.fromHost(host, dtype as ValueDType), shape);
  };
  const entries = Object.entries(inputs).map(([key, input]) => [key, 'value' in input ? write(input) : input.map(write)] as const);
  const tensors = '0' in inputs ? entries.map(([, tensor]) => tensor) : Object.fromEntries(entries);
  const result = config.kernelFunc({inputs: tensors as NamedTensorInfoMap, attrs: attrs as NamedAttrMap, backend: scratchBackend});
  return Array.isArray(result) ? result.map(read) : read(result);
}

/**
 * Runs a cpu kernel that only moves elements, with each string replaced by a number, and 0 for the empty string. The cpu
 * backend refuses strings in some such kernels, and in others decodes them, which spoils bytes that are not UTF-8.
 */
export function moveOnHost(config: KernelConfig, inputs: HostInputs, attrs: unknown, backend: WebGPUCustomBackend): Operand|Operand[] {
  const {graph} = backend;
  const strings: Uint8Array[] = [new Uint8Array(0)];
  let hasStrings = false;
  const numbered = Object.entries(inputs).map(([key, input]) => {
    if (!('value' in input) || input.dtype !== 'string') return [key, input] as const;
    hasStrings = true;
    const numbers = Int32Array.from(input.value.host as Uint8Array[], string => strings.push(string) - 1);
    return [key, operand(graph.fromHost(numbers, 'int32'), input.shape)] as const;
  });
  const result = runOnHost(config, Object.fromEntries(numbered), attrs, backend);
  if (!hasStrings) return result;
  const restore = ({value, shape}: Operand): Operand =>
      operand(graph.fromHost(Array.from(value.host as Int32Array, number => strings[number]), 'string'), shape);
  if (!Array.isArray(result)) return restore(result);
  // Of several outputs, RaggedGather's last and SparseFillEmptyRows' second hold the elements.
  const moved = config.kernelName === SparseFillEmptyRows ? 1 : result.length - 1;
  return result.map((output, i) => i === moved ? restore(output) : output);
}

/** Some cpu kernels hand back a plain array, or one of another type than their dtype. */
function typed(values: ArrayLike<number>, dtype: ValueDType): NumericArray {
  const result = allocateHostArray(dtype, values.length);
  result.set(values);
  return result;
}

interface Data {
  readonly values: HostArray;
}

const scratchBackend = {
  data: {get: (dataId: object): Data => dataId as Data},
  write: (values: HostArray): Data => ({values}),
  makeTensorInfo(shape: number[], dtype: DataType, values: HostArray|string[]): TensorInfo {
    const isText = dtype === 'string' && typeof values[0] === 'string';
    return {dataId: {values: isText ? (values as string[]).map(text => util.encodeString(text)) : values}, shape, dtype};
  },
  /** Strings never come here: `moveOnHost` numbers them. */
  bufferSync: ({dataId, shape, dtype}: TensorInfo): TensorBuffer<Rank> =>
      buffer(shape, dtype as 'float32', (dataId as Data).values as Float32Array),
  incRef: (): void => undefined,
  disposeIntermediateTensorInfo: (): void => undefined,
};
