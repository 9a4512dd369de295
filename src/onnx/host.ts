/** Building blocks of the shape arithmetic that stays in JavaScript. */
import {tensor} from '@tensorflow/tfjs-core';
import {product, range, stridesOf} from '../arithmetic';
import {check, shapeText} from './errors';
import {assertRank, MOST_ELEMENTS_BEHIND_SIZES} from './limits';
import {type DType, type Element, OnnxValue, type Shape} from './value';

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

export function staysOnHost(operands: readonly OnnxValue[], resultShape: Shape): boolean {
  return operands.every(({host}) => host !== null) && product(resultShape) <= hostLimit;
}

export function tabulate(shape: Shape, dtype: DType, element: (coords: number[]) => Element): OnnxValue {
  const strides = stridesOf(shape);
  const elements = range(product(shape)).map(index => element(shape.map((size, axis) => Math.floor(index / strides[axis]) % size)));
  return OnnxValue.onHost(elements, shape, dtype);
}

/** The element at `coords`, with broadcasting. */
export function elementAt(x: OnnxValue, coords: readonly number[]): Element {
  const added = coords.length - x.rank;
  return (x.host ?? x.numbers())[x.shape.reduce((index, size, axis) => index * size + (size === 1 ? 0 : coords[added + axis]), 0)];
}

export function numberAt(x: OnnxValue, coords: readonly number[]): number {
  return Number(elementAt(x, coords));
}

/** Replaces each group of elements that differ only along `axes` by a list, which lies along the first of those axes. */
export function mapGroups(
    x: OnnxValue, axes: readonly number[], length: number, dtype: DType, apply: (group: Element[]) => readonly Element[]): OnnxValue {
  const outer = x.shape.map((size, axis) => axes.includes(axis) ? 1 : size);
  const groupSize = x.size / product(outer);
  // As in the sum of a decoder's mask, which is long and comes with each token.
  if (length === 1 && axes.every(axis => axis >= x.rank - axes.length)) {
    return OnnxValue.onHost(
        range(product(outer)).map(i => apply(x.host?.slice(i * groupSize, (i + 1) * groupSize) ?? [])[0]), outer, dtype);
  }
  const strides = stridesOf(outer);
  const groupOf = (coords: number[]): number => coords.reduce((sum, i, axis) => axes.includes(axis) ? sum : sum + i * strides[axis], 0);
  const groups = range(product(outer)).map((): Element[] => []);
  const owners = tabulate(x.shape, 'int32', groupOf).numbers();
  x.host?.forEach((element, i) => groups[owners[i]].push(element));
  const lists = groups.map(apply);
  const shape = outer.map((size, axis) => axis === axes[0] ? length : size);
  return tabulate(shape, dtype, coords => lists[groupOf(coords)][coords[axes[0]] ?? 0]);
}

export function integers(elements: readonly Element[], shape: Shape = [elements.length]): OnnxValue {
  return OnnxValue.onHost(elements, shape, 'int32');
}

export function sizesIn(value: OnnxValue): Shape {
  assertRank(value.size);
  const sizes = value.numbers();
  check(sizes.every(size => Number.isInteger(size) && size >= 0), () => `${shapeText(sizes)} is not a list of sizes`);
  return sizes;
}

/** A long list is data, and gets a tensor. */
export function listOf(elements: readonly Element[], dtype: DType): OnnxValue {
  const value = OnnxValue.onHost(elements, [elements.length], dtype);
  return staysOnHost([], value.shape) ? value : OnnxValue.of(value.tensor());
}

/** Typed, as a long one would fill the heap. */
export function indexList(indices: Int32Array): OnnxValue {
  return staysOnHost([], [indices.length]) ? integers([...indices]) : OnnxValue.of(tensor(indices));
}
