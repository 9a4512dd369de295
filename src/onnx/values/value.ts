/**
 * What flows along a graph's edges. A value has ONNX's shape, but its tensor may hold the axes in another order, so a
 * run of convolutions stays channels last and a Transpose costs nothing. Small values that depend on no input's
 * data stay on the host, where doubles and 64-bit integers are exact.
 *
 * While a model is recorded, its sizes and the host values made of them may be symbols. `dims`, `count` and `entries` keep those.
 * `shape`, `size`, `host` and `numbers` give plain numbers, which is always right, but ties the recording to them.
 */
import {type Tensor, tidy, transpose} from '@tensorflow/tfjs-core';
import {range, sameNumbers} from '../../arithmetic';
import {decide, type Derived, pinned} from '../../symbolic/derived';
import {type Dim, type Dims, equal, identicalDims, productOf} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {assertAtMost, MOST_ELEMENTS_BEHIND_SIZES} from '../limits';
import {dimsOf, type DType, listTensor, type NumberArray, reshapeTensor} from './tensor_ops';

export type Shape = readonly number[];
/** For each axis of a tensor, the ONNX axis that it is. */
export type Order = readonly number[];
/** An integer is a bigint if, and only if, a number cannot hold it. */
export type Element = number|bigint;
/** An element that may follow symbols. An integer that does is always one that a number holds. */
export type Entry = Element|Derived<number>;

export const [INT32_MIN, INT32_MAX] = [-(2 ** 31), 2 ** 31 - 1];

function fitsInt32(number: Element): boolean {
  return number >= INT32_MIN && number <= INT32_MAX;
}

export function assertFitsInt32(number: Entry): void {
  checkSupported(decide(fitsInt32, number), () =>
      `the integer ${number} does not fit int32, in which int64 and uint32 tensors are computed`);
}

function toInteger(element: Element): Element {
  const number = Math.trunc(Number(element)) || 0;
  return Number.isSafeInteger(number) ? number : BigInt(element);
}

export const TO_DTYPE = {float32: Number, int32: toInteger, bool: (element: Element) => Number(Number(element) !== 0)};

export class OnnxValue {
  private asNumbers: readonly number[]|null = null;
  private asRead: NumberArray|null = null;

  /**
   * A value that has `entries` is on the host, and has no symbols in its `dims`. `extremes` are known for a long list of integers from
   * the file: the least of each column, then the greatest.
   */
  private constructor(
      readonly dims: Dims, readonly dtype: DType, readonly entries: readonly Entry[]|null, readonly stored: Tensor|null,
      readonly order: Order, readonly extremes: readonly number[] = []) {}

  static of(stored: Tensor, order: Order = range(stored.rank), extremes?: readonly number[]): OnnxValue {
    const [dims, own] = [new Array<Dim>(order.length), dimsOf(stored)];
    order.forEach((axis, position) => dims[axis] = own[position]);
    return new OnnxValue(dims, stored.dtype as DType, null, stored, order, extremes);
  }

  /** Entries that follow symbols must suit the dtype already. */
  static onHost(entries: readonly Entry[], shape: Dims, dtype: DType): OnnxValue {
    const convert = TO_DTYPE[dtype];
    const converted = entries.map<Entry>(entry => typeof entry === 'object' ? entry : convert(entry));
    return new OnnxValue(pinned(shape), dtype, converted, null, range(shape.length));
  }

  get rank(): number {
    return this.dims.length;
  }

  /** Of its elements. */
  get count(): Dim {
    return productOf(this.dims);
  }

  get isEmpty(): boolean {
    return equal(this.count, 0);
  }

  get isOnHost(): boolean {
    return this.entries !== null;
  }

  get shape(): Shape {
    return pinned(this.dims);
  }

  get size(): number {
    return pinned(this.count);
  }

  get host(): readonly Element[]|null {
    return pinned(this.entries);
  }

  get fitsTensor(): boolean {
    return this.dtype !== 'int32' || (this.entries?.every(entry => decide(fitsInt32, entry)) ?? true);
  }

  readToHost(): OnnxValue {
    return this.isOnHost ? this : OnnxValue.onHost(this.numbers(), this.dims, this.dtype);
  }

  /** The same value, with a tensor if it can have one. */
  withTensor(): OnnxValue {
    if (!this.isOnHost || !this.fitsTensor) return this;
    return new OnnxValue(this.dims, this.dtype, this.entries, this.tensor(), this.order);
  }

  /** Its tensor, with the axes in this order. A longer order adds leading axes, as broadcasting does. */
  tensor(order: Order = range(this.rank)): Tensor {
    const moved = this.broadcastable(order);
    return moved.rank === order.length ? moved : reshapeTensor(moved, this.dimsIn(order));
  }

  /** Like `tensor`, but it may leave out leading axes of size 1. */
  broadcastable(order: Order): Tensor {
    const stored = this.stored ?? this.upload();
    if (this.rank === 0 || sameNumbers(order, this.order)) return stored;
    const added = order.length - this.rank;
    const positions = order.filter(axis => axis >= added).map(axis => this.order.indexOf(axis - added));
    const staysInPlace = positions.filter(position => dimsOf(stored)[position] !== 1).every((position, i, all) => !(position < all[i - 1]));
    const moved = staysInPlace ? stored : transpose(stored, positions);
    const dims = this.dimsIn(order);
    const lacksOnlyOnes = dims.slice(0, added).every(size => size === 1) && identicalDims(dims.slice(added), dimsOf(moved));
    return lacksOnlyOnes && !this.isEmpty ? moved : reshapeTensor(moved, dims);
  }

  /** Reads the tensor if it must, which waits for the GPU where the value was computed there. */
  numbers(): readonly number[] {
    if (!this.isOnHost) assertAtMost(this.size, MOST_ELEMENTS_BEHIND_SIZES, 'numbers from one input');
    // Each use must pin, so that it is the one to be blamed.
    const {host} = this;
    return this.asNumbers ??= host?.map(Number) ?? (this.size === 0 ? [] : Array.from(this.elements()));
  }

  /** Like `numbers`, but it keeps their symbols. */
  symbolicNumbers(): Dims {
    return this.entries?.map(entry => typeof entry === 'object' ? entry : Number(entry)) ?? this.numbers();
  }

  /** Like `numbers`, for data of any length. */
  elements(): ArrayLike<number> {
    return this.isOnHost || this.isEmpty ? this.numbers() : this.asRead ??= tidy(() => this.tensor().dataSync());
  }

  /** After this, `numbers` and `elements` do not wait for the GPU. */
  async readAhead(): Promise<void> {
    if (this.isOnHost || this.isEmpty || this.asRead !== null) return;
    let reading!: Promise<NumberArray>;
    tidy(() => void (reading = this.tensor().data()));
    this.asRead = await reading;
  }

  number(): number {
    return pinned(this.symbolicNumber());
  }

  symbolicNumber(): Dim {
    check(this.size === 1, () => `a scalar is needed, not ${this.size} values`);
    return this.symbolicNumbers()[0];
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

  private dimsIn(order: Order): Dims {
    return order.map(axis => this.dims[axis - order.length + this.rank] ?? 1);
  }

  private upload(): Tensor {
    if (this.dtype === 'int32') this.entries?.forEach(assertFitsInt32);
    return listTensor(this.symbolicNumbers(), this.shape, this.dtype);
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
