/** Data ids, which the engine counts. Each holds a value of the graph; the graph's temporaries have none. */
import {type DataType, engine, type KernelBackend} from '@tensorflow/tfjs-core';
import type {Graph} from './graph/graph';
import type {Operand} from './graph/operand';
import type {Value} from './graph/value';

export class Handle {
  constructor(
      public table: HandleTable|null, public value: Value, readonly imag: Value|null, readonly dtype: DataType,
      public refCount: number) {}
}

export class HandleTable {
  count = 0;
  /** An id made here is its own handle. Only ids that were moved here need a look-up. */
  private readonly moved = new WeakMap<object, Handle>();

  constructor(private readonly backend: KernelBackend, private readonly graph: Graph) {}

  create({value, imag, dtype}: Operand, refCount = 1): Handle {
    this.graph.hold(value);
    if (imag !== null) this.graph.hold(imag);
    this.count++;
    return new Handle(this, value, imag, dtype, refCount);
  }

  adopt(dataId: object, data: Operand, refCount: number): void {
    this.moved.set(dataId, this.create(data, refCount));
  }

  /** Every tensor with this id gets the new value. Pending work that read the old one still does. */
  overwrite(dataId: object, value: Value): void {
    const handle = this.get(dataId);
    this.graph.hold(value);
    this.graph.release(handle.value);
    handle.value = value;
  }

  find(dataId: object): Handle|undefined {
    return dataId instanceof Handle && dataId.table === this ? dataId : this.moved.get(dataId);
  }

  /** Moves the data here if another backend has it. */
  get(dataId: object): Handle {
    const handle = this.find(dataId);
    if (handle !== undefined) return handle;
    if (!engine().state.tensorInfo.has(dataId)) throw new Error('Tensor is disposed.');
    engine().moveData(this.backend, dataId);
    return this.moved.get(dataId) as Handle;
  }

  remove(dataId: object, handle: Handle): void {
    if (handle !== dataId) this.moved.delete(dataId);
    handle.table = null;
    this.count--;
    this.graph.release(handle.value);
    if (handle.imag !== null) this.graph.release(handle.imag);
  }
}
