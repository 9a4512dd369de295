/** The elements of an output that stays on the GPU. They are apart from its tensor, so that they outlive it and `reshape` shares them. */
import {clone, type GPUData, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import type {Tensor as OrtTensor} from 'onnxruntime-common';
import type {ElementType} from '../onnx/file/element_types';
import type {NumberArray} from '../onnx/values/tensor_ops';
import {packed, wordsIn} from './buffers';
import {narrowed, widened} from './elements';
import type {Engine} from './engine';

export class Contents {
  /** Set once they have left the GPU. */
  onHost: OrtTensor.DataType|null = null;
  /** Made when the application asks for it. It may write there, so the buffer then has the last word. */
  private lent: GPUData|null = null;
  private holders = 0;

  /** Takes over `tensor`. */
  constructor(private readonly engine: Engine, private readonly tensor: Tensor, readonly type: ElementType) {}

  get isOnGpu(): boolean {
    return this.holders > 0 && this.onHost === null;
  }

  get size(): number {
    return this.tensor.size;
  }

  /** The same for the caches of successive tokens, as far as they grew in one buffer. */
  get storage(): object {
    const {value} = this.engine.backend.handles.get(this.tensor.dataId);
    return (value.isViewOfStore ? value.inputs[0] : value).buffer ?? value;
  }

  hold(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders > 0) return;
    this.freeGpu();
    this.onHost = null;
  }

  /** The tensor that `engine` can take as it is, if there is one. */
  tensorOn(engine: Engine): Tensor|null {
    return this.isOnGpu && this.engine === engine && this.lent === null ? this.tensor : null;
  }

  buffer(): GPUBuffer {
    const {engine, tensor, type} = this;
    if (this.lent === null) {
      engine.enter(() => tidy(() => void keep((this.lent = packed(engine, clone(tensor), type).dataToGPU()).tensorRef)));
    }
    return this.lent?.buffer as GPUBuffer;
  }

  async read(): Promise<OrtTensor.DataType> {
    const {lent} = this;
    const source = this.source();
    const reading = this.engine.backend.read(source.dataId);
    source.dispose();
    // What is copied back from a lent buffer does not know what it was computed from.
    const [values] = await Promise.all([reading, lent && this.engine.backend.confirm(lent.tensorRef)]);
    return this.decode(values as NumberArray, lent);
  }

  /** Unlike onnxruntime's download, this lets the tensor be used or disposed meanwhile. */
  async leaveGpu(): Promise<void> {
    if (this.isOnGpu) this.moveToHost(await this.read());
  }

  leaveGpuNow(): void {
    if (!this.isOnGpu) return;
    const source = this.source();
    try {
      this.moveToHost(this.decode(this.engine.backend.readSync(source.dataId) as NumberArray, this.lent));
    } finally {
      source.dispose();
    }
  }

  private moveToHost(data: OrtTensor.DataType): void {
    if (!this.isOnGpu) return;
    this.onHost = data;
    this.freeGpu();
  }

  private freeGpu(): void {
    this.tensor.dispose();
    this.lent?.tensorRef.dispose();
  }

  private source(): Tensor {
    const {lent, tensor, type} = this;
    return this.engine.make(() => lent === null ? clone(tensor) : wordsIn(lent.buffer as GPUBuffer, type, tensor.size));
  }

  private decode(values: NumberArray, lent: GPUData|null): OrtTensor.DataType {
    const {tensor, type} = this;
    return narrowed(lent === null ? values : widened(values, type, tensor.size), type);
  }
}
