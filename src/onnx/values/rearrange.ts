/** Moves values' elements about, on the host or in whichever order their tensors have. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range, sameNumbers} from '../../arithmetic';
import {isSymbolic, now, pinned} from '../../symbolic/derived';
import {
  add, atMost, broadcastDim, type Dim, type Dims, equal, greatest, identicalDims, multiply, productOf, sameDims, subtract, sumOfAll,
} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import type {ElementType} from '../file/element_types';
import {assertBuildable, assertRank} from '../limits';
import {extendedCache} from './cache';
import {entryAt, isForSizes, numberAt, staysOnHost, tabulate} from './host';
import {fillTensor, padTensor, reshapeTensor, sliceTensor, tileTensor} from './tensor_ops';
import {assertFitsInt32, type Entry, OnnxValue, type Order, type Shape} from './value';

/** The order in which a value's elements are already stored for a new shape, if there is one at every size. */
function orderAfterReshape(x: OnnxValue, shape: Dims): Order|null {
  const longAxes = (sizes: Dims): number[] => range(sizes.length).filter(axis => sizes[axis] !== 1);
  const [from, to] = [longAxes(x.dims), longAxes(shape)];
  const stored = x.order.filter(axis => x.dims[axis] !== 1);
  if (x.isEmpty || sameNumbers(stored, from)) return null;
  // A block is the fewest old axes that hold the same elements as some new ones. They must be adjacent in storage.
  const blocks: number[][] = [];
  let j = 0;
  for (let i = 0; i < from.length;) {
    if (j === to.length) return null;
    let position = stored.indexOf(from[i]);
    const block = blocks[position] = [to[j]];
    for (let have = x.dims[from[i++]], want = shape[to[j++]]; have !== want && (now(have) !== now(want) || !equal(have, want));) {
      if (now(have) > now(want)) {
        block.push(to[j]);
        want = multiply(want, shape[to[j++]]);
      } else {
        if (stored[++position] !== from[i]) return null;
        have = multiply(have, x.dims[from[i++]]);
      }
    }
  }
  return j < to.length ? null : [...range(shape.length).filter(axis => shape[axis] === 1), ...blocks.flat()];
}

export function reshape(x: OnnxValue, shape: Dims): OnnxValue {
  check(equal(productOf(shape), x.count), () => `the shape ${shapeText(x.dims)} cannot become ${shapeText(shape)}`);
  if (identicalDims(shape, x.dims)) return x;
  if (x.isEmpty) assertBuildable(shape);
  assertRank(shape.length);
  if (x.entries !== null) return OnnxValue.onHost(x.entries, shape, x.dtype);
  const order = orderAfterReshape(x, shape);
  if (order === null) return OnnxValue.of(reshapeTensor(x.tensor(), shape));
  return OnnxValue.of(reshapeTensor(x.tensor(x.order), order.map(axis => shape[axis])), order);
}

export function withoutAxes(x: OnnxValue, axes: readonly number[]): OnnxValue {
  return reshape(x, x.dims.filter((_, axis) => !axes.includes(axis)));
}

/** With axes of size 1 added before its own, or after them. */
export function withRank(x: OnnxValue, rank: number, side: 'before'|'after' = 'before'): OnnxValue {
  const ones = range(rank - x.rank).fill(1);
  return reshape(x, side === 'before' ? [...ones, ...x.dims] : [...x.dims, ...ones]);
}

export function transpose(x: OnnxValue, perm: readonly number[]): OnnxValue {
  if (!x.isOnHost) return OnnxValue.of(x.tensor(x.order), x.order.map(axis => perm.indexOf(axis)));
  return tabulate(perm.map(axis => x.dims[axis]), x.dtype, coords => entryAt(x, x.dims.map((_, axis) => coords[perm.indexOf(axis)])));
}

/** `shape` elements from `begin` on. Steps may be negative, and default to 1. */
export function slice(x: OnnxValue, begin: Dims, shape: Dims, steps: Shape = shape.map(() => 1)): OnnxValue {
  if (x.isOnHost && (!isSymbolic([begin, shape]) || !x.fitsTensor || isForSizes())) {
    const first = pinned(begin);
    return tabulate(shape, x.dtype, coords => entryAt(x, coords.map((i, axis) => first[axis] + i * steps[axis])));
  }
  return x.map(stored => sliceTensor(stored, x.inStoredOrder(begin), x.inStoredOrder(shape), x.inStoredOrder(steps)));
}

export function sliceAxis(x: OnnxValue, axis: number, start: Dim, length: Dim, step = 1): OnnxValue {
  const along = <T>(own: T, others: (size: Dim) => T): T[] => x.dims.map((size, i) => i === axis ? own : others(size));
  return slice(x, along(start, () => 0), along(length, size => size), along(step, () => 1));
}

/** Negative amounts cut elements off. */
export function padOrCrop(x: OnnxValue, before: Dims, after: Dims, padding: Entry = 0): OnnxValue {
  const shape = x.dims.map((size, axis) => sumOfAll([before[axis], size, after[axis]]));
  check(shape.every(size => atMost(0, size)), () => `the pads cut more than the whole of the shape ${shapeText(x.dims)}`);
  assertBuildable(shape);
  if (staysOnHost([x], shape)) {
    const first = pinned(before);
    return tabulate(shape, x.dtype, coords => {
      const source = coords.map((i, axis) => i - first[axis]);
      return source.every((i, axis) => i >= 0 && i < x.shape[axis]) ? entryAt(x, source) : padding;
    });
  }
  if (x.dtype === 'int32') assertFitsInt32(padding);
  const number = typeof padding === 'object' ? padding : Number(padding);
  const [addedBefore, addedAfter] = [before, after].map(amounts => amounts.map(amount => greatest(amount, 0)));
  const kept = shape.map((size, axis) => greatest(subtract(size, add(addedBefore[axis], addedAfter[axis])), 0));
  if (equal(productOf(kept), 0)) return OnnxValue.of(fillTensor(shape, number, x.dtype));
  const cropped = slice(x, before.map((amount, axis) => subtract(addedBefore[axis], amount)), kept);
  if (identicalDims(kept, shape)) return cropped;
  const amounts = kept.map((_, axis) => [addedBefore[axis], addedAfter[axis]]);
  return cropped.map(stored => padTensor(stored, cropped.inStoredOrder(amounts), number));
}

export function tile(x: OnnxValue, repeats: Dims): OnnxValue {
  const shape = x.dims.map((size, axis) => multiply(size, repeats[axis]));
  if (identicalDims(shape, x.dims)) return x;
  assertBuildable(shape);
  if (equal(productOf(shape), 0)) return OnnxValue.onHost([], shape, x.dtype);
  if (staysOnHost([x], shape)) return tabulate(shape, x.dtype, coords => entryAt(x, coords.map((i, axis) => i % x.shape[axis])));
  return x.map(stored => tileTensor(stored, x.inStoredOrder(repeats)));
}

export function broadcastShape(shapes: readonly Dims[]): Dims {
  return shapes.reduce((a, b) => {
    const rank = Math.max(a.length, b.length);
    return range(rank).map(axis => {
      const size = broadcastDim(a[axis - rank + a.length] ?? 1, b[axis - rank + b.length] ?? 1);
      check(size !== null, () => `the shapes ${shapeText(a)} and ${shapeText(b)} do not broadcast`);
      return size;
    });
  });
}

/** Returns which of the shapes it has. An input that is left out passes for the first. */
export function assertShape(name: string, x: OnnxValue|undefined, ...shapes: Dims[]): number {
  if (x === undefined) return 0;
  const found = shapes.findIndex(shape => sameDims(x.dims, shape));
  check(found >= 0, () => `its ${name} must have the shape ${shapes.map(shapeText).join(' or ')}, not ${shapeText(x.dims)}`);
  return found;
}

export function assertBroadcastsTo(x: OnnxValue, shape: Dims, name: string): void {
  const fits = (size: Dim, axis: number): boolean => size === 1 || equal(size, shape[axis + shape.length - x.rank]) || equal(size, 1);
  check(x.rank <= shape.length && x.dims.every(fits), () =>
      `its ${name} of shape ${shapeText(x.dims)} does not broadcast to ${shapeText(shape)}`);
}

export function broadcastTo(x: OnnxValue, shape: Dims): OnnxValue {
  const ranked = withRank(x, shape.length);
  return tile(ranked, shape.map((size, axis) => ranked.dims[axis] !== 1 && equal(ranked.dims[axis], size) ? 1 : size));
}

/** Products of two stacks of matrices, and what is computed from them. An attention fuses only while its scores keep their order. */
export const SCORES = new WeakSet<tf.Tensor>();

export function isScores({stored}: OnnxValue): boolean {
  return stored !== null && SCORES.has(stored);
}

/** The order in which to combine values: that of the largest, and among those of scores, or of one that was moved for a reason. */
export function commonOrder(operands: readonly OnnxValue[], rank: number): Order {
  const isMoved = ({order}: OnnxValue): boolean => order.some((axis, position) => axis !== position);
  const gain = (best: OnnxValue, next: OnnxValue): number =>
      now(next.count) - now(best.count) || Number(isScores(next)) - Number(isScores(best)) || Number(isMoved(next));
  const {order} = operands.reduce((best, next) => gain(best, next) > 0 ? next : best);
  const added = rank - order.length;
  return added === 0 ? order : [...range(added), ...order.map(axis => axis + added)];
}

/**
 * As in onnxruntime, an empty part of any shape is skipped. Exporters start a cache with one. If the result is a cache, `type` says how
 * it is stored.
 */
export function concat(given: readonly OnnxValue[], givenAxis: number, type?: ElementType): OnnxValue {
  const cache = given.length === 2 ? extendedCache(given[0], given[1], givenAxis, type) : null;
  if (cache !== null) return cache[0];
  const first = given.find(({isEmpty}) => !isEmpty) ?? given[0];
  const axis = first.axis(givenAxis);
  const parts = given.filter(({dims, isEmpty}) => {
    const joins = dims.length === first.rank && dims.every((size, i) => i === axis || equal(size, first.dims[i]));
    check(joins || isEmpty, () => `the shapes ${shapeText(first.dims)} and ${shapeText(dims)} do not join along axis ${axis}`);
    return joins && (!isEmpty || first.isEmpty);
  });
  const shape = first.dims.map((size, i) => i === axis ? sumOfAll(parts.map(part => part.dims[axis])) : size);
  assertBuildable(shape);
  if (first.isEmpty) return OnnxValue.onHost([], shape, first.dtype);
  if (staysOnHost(parts, shape)) {
    const rows = product(first.shape.slice(0, axis));
    const rowOf = ({entries, size}: OnnxValue, row: number): Entry[] => entries?.slice(row * size / rows, (row + 1) * size / rows) ?? [];
    return OnnxValue.onHost(range(rows).flatMap(row => parts.flatMap(part => rowOf(part, row))), shape, first.dtype);
  }
  const order = commonOrder(parts, first.rank);
  return OnnxValue.of(tf.concat(parts.map(part => part.tensor(order)), order.indexOf(axis)), order);
}

/** A larger weight may lie in several buffers, which a gather can read and a slice cannot. */
const MOST_ELEMENTS_NEVER_SPLIT = 2 ** 25;

/** `indices` are not negative. */
export function gather(x: OnnxValue, indices: OnnxValue, axis: number): OnnxValue {
  const shape = [...x.dims.slice(0, axis), ...indices.dims, ...x.dims.slice(axis + 1)];
  const end = axis + indices.rank;
  assertBuildable(shape);
  if (staysOnHost([x, indices], shape) && (!isSymbolic(indices.entries) || !x.fitsTensor || isForSizes())) {
    return tabulate(shape, x.dtype, coords =>
        entryAt(x, [...coords.slice(0, axis), numberAt(indices, coords.slice(axis, end)), ...coords.slice(end)]));
  }
  if (indices.entries?.length === 1 && (typeof x.count !== 'number' || x.count <= MOST_ELEMENTS_NEVER_SPLIT)) {
    return reshape(sliceAxis(x, axis, indices.symbolicNumber(), 1), shape);
  }
  const order = x.order.flatMap(own => own < axis ? own : own > axis ? own + indices.rank - 1 : range(indices.rank).map(i => axis + i));
  const gathered = OnnxValue.of(tf.gather(x.tensor(x.order), indices.tensor(), x.positionOf(axis)), order);
  // A tied embedding is the transpose of the head's weight. Its order would pass to every layer's residual sum, and cost each a copy.
  return x.rank === 2 && axis === 0 ? OnnxValue.of(gathered.tensor()) : gathered;
}
