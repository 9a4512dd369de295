/**
 * What flows along a graph's edges. A value has ONNX's shape, but its tensor may hold the axes in another order, so a
 * run of convolutions stays channels last and a Transpose costs nothing. Small values that depend on no input's
 * data stay on the host, where doubles and 64-bit integers are exact.
 */
import {reshape, type Tensor, tensor, tidy, transpose} from '@tensorflow/tfjs-core';
import {product, range, sameNumbers} from '../arithmetic';
import {check, shapeText} from './errors';
import {assertAtMost, MOST_ELEMENTS_BEHIND_SIZES} from './limits';

export type DType = 'float32'|'int32'|'bool';
export type Shape = readonly number[];
/** For each axis of a tensor, the ONNX axis that it is. */
export type Order = readonly number[];
/** An integer is a bigint if, and only if, a number cannot hold it. */
export type Element = number|bigint;

export type NumberArray = Float32Array|Int32Array|Uint8Array;

export const [INT32_MIN, INT32_MAX] = [-(2 ** 31), 2 ** 31 - 1];

function fitsInt32(number: Element): boolean {
  return number >= INT32_MIN && number <= INT32_MAX;
}

export function assertFitsInt32(number: Element): void {
  if (!fitsInt32(number)) throw new Error(`the integer ${number} does not fit int32, in which int64 and uint32 tensors are computed`);
}

function toInteger(element: Element): Element {
  const number = Math.trunc(Number(element)) || 0;
  return Number.isSafeInteger(number) ? number : BigInt(element);
}

const TO_DTYPE = {float32: Number, int32: toInteger, bool: (element: Element) => Number(Number(element) !== 0)};

export class OnnxValue {
  private asNumbers: readonly number[]|null = null;
  private asRead: NumberArray|null = null;

  /** `extremes` are known for a long list of integers from the file: the least of each column, then the greatest. */
  private constructor(
      readonly shape: Shape, readonly dtype: DType, readonly host: readonly Element[]|null, readonly stored: Tensor|null,
      readonly order: Order, readonly extremes: readonly number[] = []) {}

  static of(stored: Tensor, order: Order = range(stored.rank), extremes?: readonly number[]): OnnxValue {
    const shape = new Array<number>(order.length);
    order.forEach((axis, position) => shape[axis] = stored.shape[position]);
    return new OnnxValue(shape, stored.dtype as DType, null, stored, order, extremes);
  }

  static onHost(elements: readonly Element[], shape: Shape, dtype: DType): OnnxValue {
    return new OnnxValue(shape, dtype, elements.map<Element>(TO_DTYPE[dtype]), null, range(shape.length));
  }

  get rank(): number {
    return this.shape.length;
  }

  get size(): number {
    return product(this.shape);
  }

  get fitsTensor(): boolean {
    return this.dtype !== 'int32' || (this.host?.every(fitsInt32) ?? true);
  }

  readToHost(): OnnxValue {
    return this.host === null ? OnnxValue.onHost(this.numbers(), this.shape, this.dtype) : this;
  }

  /** The same value, with a tensor if it can have one. */
  withTensor(): OnnxValue {
    if (this.host === null || !this.fitsTensor) return this;
    return new OnnxValue(this.shape, this.dtype, this.host, this.tensor(), this.order);
  }

  /** Its tensor, with the axes in this order. A longer order adds leading axes, as broadcasting does. */
  tensor(order: Order = range(this.rank)): Tensor {
    const moved = this.broadcastable(order);
    return moved.rank === order.length ? moved : reshape(moved, this.shapeIn(order));
  }

  /** Like `tensor`, but it may leave out leading axes of size 1. */
  broadcastable(order: Order): Tensor {
    const stored = this.stored ?? this.upload();
    if (this.rank === 0 || sameNumbers(order, this.order)) return stored;
    const added = order.length - this.rank;
    const positions = order.filter(axis => axis >= added).map(axis => this.order.indexOf(axis - added));
    const staysInPlace = positions.filter(position => stored.shape[position] !== 1).every((position, i, all) => !(position < all[i - 1]));
    const moved = staysInPlace ? stored : transpose(stored, positions);
    const shape = this.shapeIn(order);
    return moved.size > 0 && sameNumbers(shape.slice(added), moved.shape) ? moved : reshape(moved, shape);
  }

  /** Reads the tensor if it must, which waits for the GPU where the value was computed there. */
  numbers(): readonly number[] {
    if (this.host === null) assertAtMost(this.size, MOST_ELEMENTS_BEHIND_SIZES, 'numbers from one input');
    return this.asNumbers ??= this.host?.map(Number) ?? (this.size === 0 ? [] : Array.from(this.elements()));
  }

  /** Like `numbers`, for data of any length. */
  elements(): ArrayLike<number> {
    return this.host !== null || this.size === 0 ? this.numbers() : this.asRead ??= tidy(() => this.tensor().dataSync());
  }

  /** After this, `numbers` and `elements` do not wait for the GPU. */
  async readAhead(): Promise<void> {
    if (this.host !== null || this.size === 0 || this.asRead !== null) return;
    let reading!: Promise<NumberArray>;
    tidy(() => void (reading = this.tensor().data()));
    this.asRead = await reading;
  }

  number(): number {
    check(this.size === 1, () => `a scalar is needed, not ${this.size} values`);
    return this.numbers()[0];
  }

  /** An axis that may count from the end, as one that does not. */
  axis(axis: number): number {
    return checkedAxis(axis, this.rank);
  }

  /** Where an ONNX axis is in the stored tensor. */
  positionOf(axis: number): number {
    return this.order.indexOf(this.axis(axis));
  }

  /** A list with an entry for each ONNX axis, in the stored order. */
  inStoredOrder<T>(byAxis: readonly T[]): T[] {
    return this.order.map(axis => byAxis[axis]);
  }

  /** Applies a function that leaves the axes in their order to the stored tensor. */
  map(apply: (stored: Tensor) => Tensor): OnnxValue {
    return OnnxValue.of(apply(this.tensor(this.order)), this.order);
  }

  private shapeIn(order: Order): number[] {
    return order.map(axis => this.shape[axis - order.length + this.rank] ?? 1);
  }

  private upload(): Tensor {
    if (this.dtype === 'int32') this.host?.forEach(assertFitsInt32);
    return tensor(this.numbers() as number[], this.shape as number[], this.dtype);
  }
}

export function checkedAxis(axis: number, rank: number): number {
  check(axis >= -rank && axis < rank, () => `the axis ${axis} is out of range for rank ${rank}`);
  return axis < 0 ? axis + rank : axis;
}

export function checkedAxes(axes: readonly number[], rank: number): number[] {
  const checked = axes.map(axis => checkedAxis(axis, rank));
  check(new Set(checked).size === axes.length, () => `the axes ${shapeText(axes)} name one twice`);
  return checked;
}
