/** The nodes of the graph. */
import type {DataType} from '@tensorflow/tfjs-core';
import type {Operation} from '../compiler/operation';
import type {FaultMessage, Verdict} from '../runtime/errors/verdicts';
import type {DeviceBuffer} from '../runtime/memory/device_buffer';
import type {OnnxNode} from '../runtime/plan';
import type {Derived} from '../symbolic/derived';
import type {StorageFormat} from '../wgsl/storage';
import type {Packed} from './packed';

export type NumericArray = Float32Array|Int32Array|Uint8Array;
export type HostArray = NumericArray|Uint8Array[];
/** A complex tensor is two float32 values. */
export type ValueDType = Exclude<DataType, 'complex64'>;

export const NO_INPUTS: readonly Value[] = [];

let lastOrder = 0;

/** A flat, immutable array: on the host, on the device, on both, packed, or pending. Shapes belong to those who read it. */
export class Value {
  /** Rises with creation, so inputs sort before their users. */
  readonly order = ++lastOrder;
  host: HostArray|null = null;
  buffer: DeviceBuffer|null = null;
  /** A tensor's own value is always in words, as reads and custom programs take it. A narrower one is reached through a view. */
  format: StorageFormat = 'word';
  /** Set with the buffer, if its contents depend on an assertion. */
  verdict: Verdict|null = null;
  /** Set for the scalar that stands for an assertion among the assertion's inputs. */
  faultMessage: FaultMessage|null = null;
  packed: Packed<Value>|null = null;
  /** Set for a model's float32 weight, which a product of a few rows reads as it does a packed one. */
  asPacked: Packed<Value>|null = null;
  /** Set while the value is pending. */
  operation: Operation|null = null;
  inputs = NO_INPUTS;
  /** The kernel that made it, for errors and profiles. */
  kernel = '';
  /** The ONNX nodes that it was made for. */
  nodes: readonly OnnxNode[]|null = null;
  /** Tensors, reads and captures that hold it. */
  holders = 0;
  /** Pending values that read it. */
  users = 0;
  /** Whether its data is kept only for pending values, and is counted as such. */
  isPinned = false;
  /** If a concat made it, how many rows that joined. */
  joinedRows = 0;
  /** Set for the store of a cache (ops/caches.ts): where the room starts in each row, or Infinity once an append has taken it. */
  freeFrom: number|null = null;
  /** If it was made as a view of a store, the elements of each row that it shows. */
  filled = 0;
  /** Set for an int32 host scalar of a trace that stands for a random word. Each replay calls it once, for the word to use. */
  redraw: (() => number)|null = null;
  /** In a recording: its size, if that follows symbols. */
  dim: Derived<number>|null = null;
  /** In a recording: its elements, if the host computes them from symbols. It has no `host`, so that nothing takes them for fixed. */
  derivedHost: Derived<NumericArray>|null = null;
  /** Its place in the snapshot that last visited it. */
  visit = 0;
  slot = 0;

  constructor(readonly size: number, readonly dtype: ValueDType) {}

  takeBuffer(buffer: DeviceBuffer): DeviceBuffer {
    this.verdict = buffer.verdict;
    return this.buffer = buffer;
  }

  /** Such a view stays pending, since computing it would copy the cache. */
  get isViewOfStore(): boolean {
    return this.filled > 0 && this.operation !== null;
  }

  /** Such a value travels in the uniform block, and needs no buffer. A table that has one element at present is none. */
  get isHostScalar(): boolean {
    return this.size === 1 && this.dim === null && (this.host !== null || this.derivedHost !== null);
  }
}

export function allocateHostArray(dtype: ValueDType, size: number): NumericArray {
  return dtype === 'float32' ? new Float32Array(size) : dtype === 'int32' ? new Int32Array(size) : new Uint8Array(size);
}

export function packedValue(packed: Packed<Value>, dtype: ValueDType): Value {
  const value = new Value(packed.unpacking.size, dtype);
  value.packed = packed;
  return value;
}
