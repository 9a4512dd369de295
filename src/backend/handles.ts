/** Data ids, which the engine counts. Each holds a value of the graph; the graph's temporaries have none. */
import {type DataType, engine, type KernelBackend, Tensor, type TensorInfo, Variable} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import type {Value} from '../graph/value';
import type {Dim, Dims} from '../symbolic/dim';

export class Handle {
  /** In a recording: the shape of its tensor, if that has symbols. */
  dims: Dims|null = null;

  constructor(
      public table: HandleTable|null, public value: Value, readonly imag: Value|null, readonly dtype: DataType,
      public refCount: number) {}
}

/** Changes whenever a tensor is made, and so when a kernel ends. */
function nextTensorId(): number {
  return (engine().constructor as unknown as {nextTensorId: number}).nextTensorId;
}

export class HandleTable {
  count = 0;
  /** Called before a custom program replaces a handle's value. */
  readonly overwriteObservers = new Set<(handle: Handle) => void>();
  /** An id made here is its own handle. Only ids that were moved here need a look-up. */
  private readonly moved = new WeakMap<object, Handle>();
  /** References that the running kernel has taken, which belong to no tensor. */
  private kernelReferences = {since: -1, handles: [] as Handle[]};

  constructor(private readonly backend: KernelBackend, private readonly graph: Graph) {}

  create({value, imag, dtype}: Operand<Dim>, refCount = 1): Handle {
    this.graph.hold(value);
    if (imag !== null) this.graph.hold(imag);
    this.count++;
    return new Handle(this, value, imag, dtype, refCount);
  }

  adopt(dataId: object, data: Operand, refCount: number): void {
    this.moved.set(dataId, this.create(data, refCount));
  }

  addReference(dataId: object): void {
    const handle = this.get(dataId);
    handle.refCount++;
    if (engine().state.kernelDepth === 0) return;
    if (this.kernelReferences.since !== nextTensorId()) this.kernelReferences = {since: nextTensorId(), handles: []};
    this.kernelReferences.handles.push(handle);
  }

  /** Whether `output` can change alone. If it shares its id, it must be a tensor, which can be given another. */
  canOverwrite(output: TensorInfo): boolean {
    return !this.isShared(output.dataId) || (output instanceof Tensor && this.countKernelReferences(output.dataId) === 0);
  }

  /** Gives `output` a new value. Its clones, and pending work that read the old value, keep that. */
  overwrite(output: TensorInfo, value: Value): void {
    const {dataId, shape, dtype} = output;
    let handle = this.get(dataId);
    if (this.isShared(dataId)) {
      if (output instanceof Variable) {
        output.assign({dataId: this.create({value, imag: null, shape, dtype}, 0), shape, dtype} as unknown as Tensor);
        return;
      }
      // The engine's own way to count a new id would also hand the tensor to the innermost tidy.
      const {state} = engine();
      handle.refCount--;
      output.dataId = handle = this.create({value: handle.value, imag: null, shape, dtype});
      state.tensorInfo.set(handle, {...state.tensorInfo.get(dataId) as {backend: KernelBackend, bytes: number}, shape, dtype});
      state.numDataBuffers++;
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

  /** Whether several tensors have the id. A kernel's own temporaries may share one, and the engine does not know it. */
  private isShared(dataId: object): boolean {
    return engine().state.tensorInfo.has(dataId) && this.get(dataId).refCount - this.countKernelReferences(dataId) > 1;
  }

  private countKernelReferences(dataId: object): number {
    const {since, handles} = this.kernelReferences;
    const isCurrent = engine().state.kernelDepth > 0 && since === nextTensorId();
    return isCurrent ? handles.filter(handle => handle === this.get(dataId)).length : 0;
  }
}
