/** Building blocks of the shape arithmetic that stays in JavaScript. */
import {tensor} from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {decide, type Derived, isSymbolic, pinned} from '../../symbolic/derived';
import {atMost, type Dim, type Dims, productOf, stridesOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertRank, MOST_ELEMENTS_BEHIND_SIZES} from '../limits';
import {type DType, tableTensor} from './tensor_ops';
import {type Element, type Entry, OnnxValue, type Shape} from './value';

/** Enough for any shape or list of pads. Anything larger is data, unless a size is computed from it. */
export const MOST_HOST_ELEMENTS = 64;

let hostLimit = MOST_HOST_ELEMENTS;

/** Runs work whose result becomes a size, which is worth long lists on the host. */
export function forSizes<T>(work: () => T): T {
  const outer = hostLimit;
  hostLimit = MOST_ELEMENTS_BEHIND_SIZES;
  try {
    return work();
  } finally {
    hostLimit = outer;
  }
}

export function isForSizes(): boolean {
  return hostLimit !== MOST_HOST_ELEMENTS;
}

/** A result whose shape has symbols is computed on the GPU, however small it is now, unless a size needs it. */
export function staysOnHost(operands: readonly OnnxValue[], resultShape: Dims): boolean {
  if (!operands.every(({isOnHost}) => isOnHost) || (!isForSizes() && isSymbolic(resultShape))) return false;
  return atMost(productOf(resultShape), hostLimit);
}

export function tabulate(dims: Dims, dtype: DType, entry: (coords: number[]) => Entry): OnnxValue {
  const shape = pinned(dims);
  const strides = stridesOf(shape);
  const entries = range(product(shape)).map(index => entry(shape.map((size, axis) => Math.floor(index / strides[axis]) % size)));
  return OnnxValue.onHost(entries, shape, dtype);
}

/** The entry at `coords`, with broadcasting. */
export function entryAt(x: OnnxValue, coords: readonly number[]): Entry {
  const added = coords.length - x.rank;
  return (x.entries ?? x.numbers())[x.shape.reduce((index, size, axis) => index * size + (size === 1 ? 0 : coords[added + axis]), 0)];
}

export function elementAt(x: OnnxValue, coords: readonly number[]): Element {
  return pinned(entryAt(x, coords));
}

const isNumber = (element: Element): boolean => typeof element === 'number';

/** Only a number may follow symbols. A bool becomes a guard, as it mostly chooses between sizes. */
export function asEntry(element: Element|Derived<Element>, dtype: DType): Entry {
  if (typeof element !== 'object') return element;
  if (dtype === 'bool') return decide(Number, element);
  return decide(isNumber, element) ? element as Derived<number> : pinned(element);
}

export function numberAt(x: OnnxValue, coords: readonly number[]): number {
  return Number(elementAt(x, coords));
}

/** Replaces each group of elements that differ only along `axes` by a list, which lies along the first of those axes. */
export function mapGroups(
    x: OnnxValue, axes: readonly number[], length: number, dtype: DType, apply: (group: Entry[]) => readonly Entry[]): OnnxValue {
  const outer = x.shape.map((size, axis) => axes.includes(axis) ? 1 : size);
  const groupSize = x.size / product(outer);
  // As in the sum of a decoder's mask, which is long and comes with each token.
  if (length === 1 && axes.every(axis => axis >= x.rank - axes.length)) {
    return OnnxValue.onHost(
        range(product(outer)).map(i => apply(x.entries?.slice(i * groupSize, (i + 1) * groupSize) ?? [])[0]), outer, dtype);
  }
  const strides = stridesOf(outer);
  const groupOf = (coords: number[]): number => coords.reduce((sum, i, axis) => axes.includes(axis) ? sum : sum + i * strides[axis], 0);
  const groups = range(product(outer)).map((): Entry[] => []);
  const owners = tabulate(x.shape, 'int32', groupOf).numbers();
  x.entries?.forEach((entry, i) => groups[owners[i]].push(entry));
  const lists = groups.map(apply);
  const shape = outer.map((size, axis) => axis === axes[0] ? length : size);
  return tabulate(shape, dtype, coords => lists[groupOf(coords)][coords[axes[0]] ?? 0]);
}

export function integers(elements: readonly Entry[], shape: Shape = [elements.length]): OnnxValue {
  return OnnxValue.onHost(elements, shape, 'int32');
}

export function isSize(number: number): boolean {
  return Number.isInteger(number) && number >= 0;
}

export function sizesIn(value: OnnxValue): Dims {
  assertRank(value.size);
  const sizes = value.symbolicNumbers();
  check(sizes.every(size => decide(isSize, size)), () => `${shapeText(sizes)} is not a list of sizes`);
  return sizes;
}

/** A long list is data, and gets a tensor. */
export function listOf(elements: readonly Element[], dtype: DType): OnnxValue {
  const value = OnnxValue.onHost(elements, [elements.length], dtype);
  return staysOnHost([], value.shape) ? value : OnnxValue.of(value.tensor());
}

/** Indices that JavaScript computes from sizes, with `derive`. */
export function indexTable(indices: Int32Array|Derived<Int32Array>, count: Dim): OnnxValue {
  return indices instanceof Int32Array ? indexList(indices) : OnnxValue.of(tableTensor(indices, [count], 'int32'));
}

/** Typed, as a long one would fill the heap. */
export function indexList(indices: Int32Array, shape = [indices.length]): OnnxValue {
  return staysOnHost([], shape) ? integers([...indices], shape) : OnnxValue.of(tensor(indices, shape));
}
