/** Outputs that stay on the GPU. They hold the engine's own tensor, so passing one back costs no copy. */
import {util} from '@tensorflow/tfjs-core';
import type {Tensor as OrtTensor} from 'onnxruntime-common';
import {check, shapeText} from '../onnx/errors';
import type {Contents} from './contents';
import {narrowed, typeNameOf} from './elements';
import {lazyArray} from './lazy_array';
import {BaseTensor, dataGetterOf, hideData, type RealTensor, showData, Tensor} from './tensor';

/** What onnxruntime-common's Tensor allows in a GPUBuffer. */
export const GPU_TYPES: ReadonlySet<string> = new Set(['float32', 'float16', 'int32', 'int64', 'uint32', 'uint8', 'bool', 'uint4', 'int4']);

/** Frees what an application drops without `dispose`. */
const abandoned = new FinalizationRegistry<Contents>(contents => contents.release());
const byLazyArray = new WeakMap<object, ResidentTensor>();

export abstract class ResidentTensor extends BaseTensor {
  /** Private to JavaScript, so that libraries which walk over their results do not walk the engine. */
  #contents: Contents|null;
  #isRegistered = false;

  protected constructor(contents: Contents, dims: readonly number[], callbacks?: object) {
    super({location: 'gpu-buffer', type: typeNameOf(contents.type), dims, ...callbacks});
    check(this.size === contents.size, () => `Cannot reshape a tensor of ${contents.size} elements to ${shapeText(dims)}`);
    contents.hold();
    this.#contents = contents;
  }

  /** Null once the tensor has let go of them. */
  get contents(): Contents|null {
    return this.#contents;
  }

  override get gpuBuffer(): GPUBuffer {
    return this.location === 'gpu-buffer' ? (this.#contents as Contents).buffer() : super.gpuBuffer;
  }

  override reshape(dims: readonly number[]): RealTensor {
    if (this.location !== 'gpu-buffer') return new Tensor(this.type, this.data, dims);
    const reshaped = this.withShape(this.#contents as Contents, dims);
    reshaped.freeWhenCollected();
    return reshaped;
  }

  freeWhenCollected(): void {
    if (this.#isRegistered || this.#contents === null) return;
    abandoned.register(this, this.#contents, this);
    this.#isRegistered = true;
  }

  protected letGo(): void {
    if (this.#isRegistered) abandoned.unregister(this);
    this.#contents?.release();
    this.#contents = null;
  }

  protected abstract withShape(contents: Contents, dims: readonly number[]): ResidentTensor;
}

/** What `preferredOutputLocation` asks for. As in onnxruntime, `data` throws until `getData` has brought it. */
export class BufferTensor extends ResidentTensor {
  constructor(contents: Contents, dims: readonly number[]) {
    super(contents, dims, {download: () => contents.read(), dispose: () => this.letGo()});
    this.freeWhenCollected();
  }

  protected withShape(contents: Contents, dims: readonly number[]): ResidentTensor {
    return new BufferTensor(contents, dims);
  }
}

/**
 * A decoder's cache that nobody asked to keep on the GPU. So it does all that a tensor on the host does, and goes there when its elements
 * are needed. It is not registered to be freed, as that is slow: its session holds it.
 */
export class CacheTensor extends ResidentTensor {
  /** For a caller that copies the fields of each output, `data` reads nothing until it is used. */
  readonly #lazyData: OrtTensor.DataType|null = null;

  constructor(contents: Contents, dims: readonly number[], willBeCopied: boolean) {
    super(contents, dims);
    // A structured clone takes the fields in this order, so it is that of a tensor on the host.
    this.dataLocation = 'cpu';
    showData(this, CACHE_DATA);
    this.cpuData = undefined;
    if (!willBeCopied) return;
    const {type} = contents;
    const prototype = Object.getPrototypeOf(narrowed(new Float32Array(), type)) as object;
    this.#lazyData = lazyArray(prototype, type.bits === 4 ? Math.ceil(this.size / 2) : this.size, () => this.#read());
    byLazyArray.set(this.#lazyData, this);
  }

  override get location(): OrtTensor.DataLocation {
    return this.contents?.isOnGpu ? 'gpu-buffer' : this.dataLocation;
  }

  override get data(): OrtTensor.DataType {
    return this.contents?.isOnGpu && this.#lazyData || this.#read();
  }

  override async getData(): Promise<OrtTensor.DataType> {
    await this.contents?.leaveGpu();
    return this.#read();
  }

  override dispose(): void {
    super.dispose();
    this.letGo();
    hideData(this);
  }

  protected withShape(contents: Contents, dims: readonly number[]): ResidentTensor {
    return new CacheTensor(contents, dims, this.#lazyData !== null);
  }

  #read(): OrtTensor.DataType {
    if (this.cpuData !== undefined) return this.cpuData;
    this.contents?.leaveGpuNow();
    this.cpuData = this.contents?.onHost ?? undefined;
    return super.data;
  }
}

const CACHE_DATA = dataGetterOf(CacheTensor);

/** The output that a feed is, or whose unread `data` it carries. */
export function residentBehind(feed: OrtTensor): ResidentTensor|undefined {
  if (feed instanceof ResidentTensor) return feed;
  const resident = (feed.location ?? 'cpu') === 'cpu' ? byLazyArray.get(feed.data) : undefined;
  return resident?.type === feed.type && resident.size === util.sizeFromShape([...feed.dims]) ? resident : undefined;
}

export function unreadContentsOf(feed: OrtTensor): Contents|null {
  const resident = residentBehind(feed);
  return resident?.location === 'gpu-buffer' ? resident.contents : null;
}
