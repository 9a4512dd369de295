/** An output that stays on the GPU. It holds the engine's own tensor, so passing it back costs no copy. */
import {clone, type GPUData, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {Tensor as OrtTensor} from 'onnxruntime-common';
import type {ElementType} from '../onnx/file/element_types';
import type {NumberArray} from '../onnx/values/tensor_ops';
import {packed, wordsIn} from './buffers';
import {narrowed, typeNameOf, widened} from './elements';
import type {Engine} from './engine';

/** What onnxruntime-common's Tensor allows in a GPUBuffer. */
export const GPU_TYPES: ReadonlySet<string> = new Set(['float32', 'float16', 'int32', 'int64', 'uint32', 'uint8', 'bool', 'uint4', 'int4']);

/** Frees what an application drops without `dispose`. */
const abandoned = new FinalizationRegistry<Contents>(contents => contents.dispose());

/** Apart from its tensor, so that it can outlive it. */
class Contents {
  /** Made when the application asks for it. It may write there, so the buffer then has the last word. */
  private lent: GPUData|null = null;

  constructor(readonly engine: Engine, private readonly tensor: Tensor, private readonly type: ElementType) {}

  get unchanged(): Tensor|null {
    return this.lent === null ? this.tensor : null;
  }

  buffer(): GPUBuffer {
    const {engine, tensor, type} = this;
    if (this.lent === null) {
      engine.enter(() => tidy(() => void keep((this.lent = packed(engine, clone(tensor), type).dataToGPU()).tensorRef)));
    }
    return this.lent?.buffer as GPUBuffer;
  }

  async read(): Promise<OrtTensor.DataType> {
    const source = this.source();
    const reading = this.engine.backend.read(source.dataId);
    source.dispose();
    // What is copied back from a lent buffer does not know what it was computed from.
    const [values] = await Promise.all([reading, this.lent && this.engine.backend.confirm(this.lent.tensorRef)]);
    return this.decode(values as NumberArray);
  }

  readSync(): OrtTensor.DataType {
    const source = this.source();
    try {
      return this.decode(this.engine.backend.readSync(source.dataId) as NumberArray);
    } finally {
      source.dispose();
    }
  }

  dispose(): void {
    this.tensor.dispose();
    this.lent?.tensorRef.dispose();
  }

  private source(): Tensor {
    const {lent, tensor, type} = this;
    return this.engine.make(() => lent === null ? clone(tensor) : wordsIn(lent.buffer as GPUBuffer, type, tensor.size));
  }

  private decode(values: NumberArray): OrtTensor.DataType {
    const {lent, tensor, type} = this;
    return narrowed(lent === null ? values : widened(values, type, tensor.size), type);
  }
}

/** onnxruntime's Tensor as it is. Its declared type hides this constructor, and has these getters as fields. */
interface RealTensor {
  readonly size: number;
  get location(): OrtTensor.DataLocation;
  get data(): OrtTensor.DataType;
  get gpuBuffer(): GPUBuffer;
  getData(releaseData?: boolean): Promise<OrtTensor.DataType>;
  dispose(): void;
}

export class ResidentTensor extends (OrtTensor as unknown as new (parameters: object) => RealTensor) {
  /** Private to JavaScript, so that libraries which walk over their results do not walk the engine. */
  readonly #contents: Contents;
  readonly #readsOnDemand: boolean;
  #read: OrtTensor.DataType|null = null;

  /** Takes over `tensor`. With `readsOnDemand`, `data` waits for the GPU where it would throw. */
  constructor(engine: Engine, tensor: Tensor, type: ElementType, readsOnDemand: boolean) {
    const contents = new Contents(engine, tensor, type);
    super({
      location: 'gpu-buffer', type: typeNameOf(type), dims: tensor.shape.slice(),
      download: () => contents.read(), dispose: () => contents.dispose(),
    });
    this.#contents = contents;
    this.#readsOnDemand = readsOnDemand;
    // Registering is slow, and a session holds its caches anyway.
    if (!readsOnDemand) this.freeWhenCollected();
  }

  override get location(): OrtTensor.DataLocation {
    return this.#read === null ? super.location : 'cpu';
  }

  override get data(): OrtTensor.DataType {
    if (this.#readsOnDemand && this.location === 'gpu-buffer') this.#moveToHost(this.#contents.readSync());
    return this.#read ?? super.data;
  }

  override get gpuBuffer(): GPUBuffer {
    return this.location === 'gpu-buffer' ? this.#contents.buffer() : super.gpuBuffer;
  }

  override async getData(releaseData?: boolean): Promise<OrtTensor.DataType> {
    if (!this.#readsOnDemand) return super.getData(releaseData);
    await this.leaveGpu();
    return this.data;
  }

  override dispose(): void {
    super.dispose();
    this.#read = null;
  }

  freeWhenCollected(): void {
    abandoned.register(this, this.#contents);
  }

  /** The tensor that `engine` can take as it is, if there is one. */
  tensorOn(engine: Engine): Tensor|null {
    return this.location === 'gpu-buffer' && this.#contents.engine === engine ? this.#contents.unchanged : null;
  }

  /** Unlike onnxruntime's download, this lets the tensor be used or disposed meanwhile. */
  async leaveGpu(): Promise<void> {
    if (this.location === 'gpu-buffer') this.#moveToHost(await this.#contents.read());
  }

  #moveToHost(data: OrtTensor.DataType): void {
    if (this.location !== 'gpu-buffer') return;
    this.#read = data;
    this.#contents.dispose();
  }
}
