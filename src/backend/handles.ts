/** Data ids, which the engine counts. Each holds a value of the graph; the graph's temporaries have none. */
import {type DataType, engine, type KernelBackend, type Tensor, type TensorInfo, Variable} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import type {Value} from '../graph/value';

export class Handle {
  constructor(
      public table: HandleTable|null, public value: Value, readonly imag: Value|null, readonly dtype: DataType,
      public refCount: number) {}
}

export class HandleTable {
  count = 0;
  /** Called before a custom program replaces a handle's value. */
  readonly overwriteObservers = new Set<(handle: Handle) => void>();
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

  /**
   * Gives `output` a new value, and with it every tensor that shares its id. Pending work that read the old value still
   * does. A variable first gets an id of its own, except inside a kernel, which may be counting references to the id.
   */
  overwrite(output: TensorInfo, value: Value): void {
    const handle = this.get(output.dataId);
    if (output instanceof Variable && handle.refCount > 1 && engine().state.kernelDepth === 0) {
      const {shape, dtype} = output;
      output.assign({dataId: this.create({value, imag: null, shape, dtype}, 0), shape, dtype} as unknown as Tensor);
      return;
    }
    for (const observer of this.overwriteObservers) observer(handle);
    this.replaceValue(handle, value);
  }

  replaceValue(handle: Handle, value: Value): void {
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
