/**
 * The Tensor that `/ort` exports. Up to onnxruntime 1.15 `data` was a plain field, and @xenova/transformers 2 relies on that: it copies
 * a tensor's own fields into an object of its own, and feeds that. So here `data` is an own, enumerable property again.
 */
import {Tensor as OrtTensor} from 'onnxruntime-common';

/** onnxruntime's Tensor as it is. Its declared type hides a constructor and two fields, and has these getters as fields. */
export interface RealTensor {
  readonly type: OrtTensor.Type;
  readonly dims: readonly number[];
  readonly size: number;
  dataLocation: OrtTensor.DataLocation;
  cpuData: OrtTensor.DataType|undefined;
  get location(): OrtTensor.DataLocation;
  get data(): OrtTensor.DataType;
  get gpuBuffer(): GPUBuffer;
  getData(releaseData?: boolean): Promise<OrtTensor.DataType>;
  reshape(dims: readonly number[]): RealTensor;
  dispose(): void;
}

export const BaseTensor = OrtTensor as unknown as {
  new (...parameters: unknown[]): RealTensor,
  readonly prototype: RealTensor,
  fromImage(...parameters: unknown[]): Promise<RealTensor>,
};

/** It goes along when a tensor's fields are copied, though not with a structured clone. */
const MARK = Symbol('Tensor');

/** The getter `data` of a class, for `showData`. */
export function dataGetterOf({prototype}: {prototype: object}): PropertyDescriptor {
  return {...Object.getOwnPropertyDescriptor(prototype, 'data'), enumerable: true};
}

export function showData(tensor: object, getter: PropertyDescriptor): void {
  (Object.defineProperty(tensor, 'data', getter) as Record<symbol, boolean>)[MARK] = true;
}

/** For a disposed tensor. Its getter throws, which must not stop whoever walks over its fields. */
export function hideData(tensor: object): void {
  Reflect.deleteProperty(tensor, 'data');
}

export function isCopyOfFields(feed: OrtTensor): boolean {
  return feed.location === undefined && MARK in feed;
}

const HOST_DATA = dataGetterOf(BaseTensor);

export class Tensor extends BaseTensor {
  constructor(...parameters: unknown[]) {
    super(...parameters);
    if (this.cpuData !== undefined) showData(this, HOST_DATA);
  }

  /** Tensors on the GPU are of the base class, or of other subclasses. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return Function.prototype[Symbol.hasInstance].call(this === Tensor ? BaseTensor : this, value);
  }

  static override async fromImage(...parameters: unknown[]): Promise<RealTensor> {
    const {type, data, dims} = await super.fromImage(...parameters);
    return new Tensor(type, data, dims);
  }

  override reshape(dims: readonly number[]): RealTensor {
    return this.location === 'cpu' ? new Tensor(this.type, this.data, dims) : super.reshape(dims);
  }

  override dispose(): void {
    super.dispose();
    hideData(this);
  }
}

export function tensorOnHost(type: OrtTensor.Type, data: OrtTensor.DataType, dims: readonly number[]): OrtTensor {
  return new Tensor(type, data, dims) as unknown as OrtTensor;
}
