/** Moves values' elements about, on the host or in whichever order their tensors have. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range, sameNumbers} from '../arithmetic';
import {check, shapeText} from './errors';
import {elementAt, numberAt, staysOnHost, tabulate} from './host';
import {assertBuildable, assertRank} from './limits';
import {assertFitsInt32, type Element, OnnxValue, type Order, type Shape} from './value';

/** The order in which a value's elements are already stored for a new shape, if there is one. */
function orderAfterReshape(x: OnnxValue, shape: Shape): Order|null {
  const longAxes = (sizes: Shape): number[] => range(sizes.length).filter(axis => sizes[axis] !== 1);
  const [from, to] = [longAxes(x.shape), longAxes(shape)];
  const stored = x.order.filter(axis => x.shape[axis] !== 1);
  if (x.size === 0 || sameNumbers(stored, from)) return null;
  // A block is the fewest old axes that hold the same elements as some new ones. They must be adjacent in storage.
  const blocks: number[][] = [];
  for (let i = 0, j = 0; i < from.length;) {
    let position = stored.indexOf(from[i]);
    const block = blocks[position] = [to[j]];
    for (let have = x.shape[from[i++]], want = shape[to[j++]]; have !== want;) {
      if (have > want) {
        block.push(to[j]);
        want *= shape[to[j++]];
      } else {
        if (stored[++position] !== from[i]) return null;
        have *= x.shape[from[i++]];
      }
    }
  }
  return [...range(shape.length).filter(axis => shape[axis] === 1), ...blocks.flat()];
}

export function reshape(x: OnnxValue, shape: Shape): OnnxValue {
  check(product(shape) === x.size, () => `the shape ${shapeText(x.shape)} cannot become ${shapeText(shape)}`);
  if (sameNumbers(shape, x.shape)) return x;
  if (x.size === 0) assertBuildable(shape);
  assertRank(shape.length);
  if (x.host !== null) return OnnxValue.onHost(x.host, shape, x.dtype);
  const order = orderAfterReshape(x, shape);
  if (order === null) return OnnxValue.of(tf.reshape(x.tensor(), shape as number[]));
  return OnnxValue.of(tf.reshape(x.tensor(x.order), order.map(axis => shape[axis])), order);
}

export function withoutAxes(x: OnnxValue, axes: readonly number[]): OnnxValue {
  return reshape(x, x.shape.filter((_, axis) => !axes.includes(axis)));
}

/** With axes of size 1 added before its own, or after them. */
export function withRank(x: OnnxValue, rank: number, side: 'before'|'after' = 'before'): OnnxValue {
  const ones = range(rank - x.rank).fill(1);
  return reshape(x, side === 'before' ? [...ones, ...x.shape] : [...x.shape, ...ones]);
}

export function transpose(x: OnnxValue, perm: readonly number[]): OnnxValue {
  if (x.host === null) return OnnxValue.of(x.tensor(x.order), x.order.map(axis => perm.indexOf(axis)));
  return tabulate(perm.map(axis => x.shape[axis]), x.dtype, coords => elementAt(x, x.shape.map((_, axis) => coords[perm.indexOf(axis)])));
}

/** `shape` elements from `begin` on. Steps may be negative, and default to 1. */
export function sliceTensor(x: tf.Tensor, begin: Shape, shape: Shape, steps: Shape = shape.map(() => 1)): tf.Tensor {
  if (product(shape) === 0) return tf.zeros(shape as number[], x.dtype);
  const spans = shape.map((size, axis) => (size - 1) * Math.abs(steps[axis]) + 1);
  const first = begin.map((start, axis) => steps[axis] < 0 ? start - spans[axis] + 1 : start);
  const ascending = sameNumbers(shape, x.shape) ? x :
      sameNumbers(shape, spans)                 ? tf.slice(x, first, spans) :
          tf.stridedSlice(x, first, first.map((start, axis) => start + spans[axis]), steps.map((step, axis) =>
              shape[axis] === 1 ? 1 : Math.abs(step)));
  const reversed = range(shape.length).filter(axis => steps[axis] < 0);
  return reversed.length > 0 ? tf.reverse(ascending, reversed) : ascending;
}

export function slice(x: OnnxValue, begin: Shape, shape: Shape, steps: Shape = shape.map(() => 1)): OnnxValue {
  if (x.host !== null) return tabulate(shape, x.dtype, coords => elementAt(x, coords.map((i, axis) => begin[axis] + i * steps[axis])));
  return x.map(stored => sliceTensor(stored, x.inStoredOrder(begin), x.inStoredOrder(shape), x.inStoredOrder(steps)));
}

export function sliceAxis(x: OnnxValue, axis: number, start: number, length: number, step = 1): OnnxValue {
  const along = (own: number, others: (size: number) => number): number[] => x.shape.map((size, i) => i === axis ? own : others(size));
  return slice(x, along(start, () => 0), along(length, size => size), along(step, () => 1));
}

/** Negative amounts cut elements off. */
export function padOrCrop(x: OnnxValue, before: Shape, after: Shape, padding: Element = 0): OnnxValue {
  const shape = x.shape.map((size, axis) => before[axis] + size + after[axis]);
  check(shape.every(size => size >= 0), () => `the pads cut more than the whole of the shape ${shapeText(x.shape)}`);
  assertBuildable(shape);
  if (staysOnHost([x], shape)) {
    return tabulate(shape, x.dtype, coords => {
      const source = coords.map((i, axis) => i - before[axis]);
      return source.every((i, axis) => i >= 0 && i < x.shape[axis]) ? elementAt(x, source) : padding;
    });
  }
  if (x.dtype === 'int32') assertFitsInt32(padding);
  const kept = x.shape.map((size, axis) => Math.max(0, size + Math.min(before[axis], 0) + Math.min(after[axis], 0)));
  if (product(kept) === 0) return OnnxValue.of(tf.fill(shape, Number(padding), x.dtype));
  const cropped = slice(x, before.map(amount => Math.max(-amount, 0)), kept);
  if (sameNumbers(kept, shape)) return cropped;
  const amounts = kept.map((_, axis): [number, number] => [Math.max(before[axis], 0), Math.max(after[axis], 0)]);
  return cropped.map(stored => tf.pad(stored, cropped.inStoredOrder(amounts), Number(padding)));
}

export function tile(x: OnnxValue, repeats: Shape): OnnxValue {
  const shape = x.shape.map((size, axis) => size * repeats[axis]);
  if (sameNumbers(shape, x.shape)) return x;
  assertBuildable(shape);
  if (shape.includes(0)) return OnnxValue.onHost([], shape, x.dtype);
  if (staysOnHost([x], shape)) return tabulate(shape, x.dtype, coords => elementAt(x, coords.map((i, axis) => i % x.shape[axis])));
  return x.map(stored => tf.tile(stored, x.inStoredOrder(repeats)));
}

export function broadcastShape(shapes: readonly Shape[]): Shape {
  return shapes.reduce((a, b) => {
    const rank = Math.max(a.length, b.length);
    return range(rank).map(axis => {
      const [left, right] = [a[axis - rank + a.length] ?? 1, b[axis - rank + b.length] ?? 1];
      check(left === right || left === 1 || right === 1, () => `the shapes ${shapeText(a)} and ${shapeText(b)} do not broadcast`);
      return left === 1 ? right : left;
    });
  });
}

export function assertBroadcastsTo(x: OnnxValue, shape: Shape, name: string): void {
  check(x.rank <= shape.length && x.shape.every((size, axis) => size === 1 || size === shape[axis + shape.length - x.rank]), () =>
      `its ${name} of shape ${shapeText(x.shape)} does not broadcast to ${shapeText(shape)}`);
}

export function broadcastTo(x: OnnxValue, shape: Shape): OnnxValue {
  const ranked = withRank(x, shape.length);
  return tile(ranked, shape.map((size, axis) => ranked.shape[axis] === size ? 1 : size));
}

/** The order in which to combine values: that of the largest, and among those of one that was moved for a reason. */
export function commonOrder(operands: readonly OnnxValue[], rank: number): Order {
  const isMoved = ({order}: OnnxValue): boolean => order.some((axis, position) => axis !== position);
  const {order} = operands.reduce((best, next) => next.size > best.size || (next.size === best.size && isMoved(next)) ? next : best);
  const added = rank - order.length;
  return added === 0 ? order : [...range(added), ...order.map(axis => axis + added)];
}

/** As in onnxruntime, an empty part of any shape is skipped. Exporters start a cache with one. */
export function concat(given: readonly OnnxValue[], givenAxis: number): OnnxValue {
  const first = given.find(({size}) => size > 0) ?? given[0];
  const axis = first.axis(givenAxis);
  const parts = given.filter(({shape, size: elements}) => {
    const joins = shape.length === first.rank && shape.every((size, i) => i === axis || size === first.shape[i]);
    check(joins || elements === 0, () => `the shapes ${shapeText(first.shape)} and ${shapeText(shape)} do not join along axis ${axis}`);
    return joins && (elements > 0 || first.size === 0);
  });
  const shape = first.shape.map((size, i) => i === axis ? parts.reduce((sum, part) => sum + part.shape[axis], 0) : size);
  assertBuildable(shape);
  if (first.size === 0) return OnnxValue.onHost([], shape, first.dtype);
  if (staysOnHost(parts, shape)) {
    const rows = product(shape.slice(0, axis));
    const rowOf = ({host, size}: OnnxValue, row: number): Element[] => host?.slice(row * size / rows, (row + 1) * size / rows) ?? [];
    return OnnxValue.onHost(range(rows).flatMap(row => parts.flatMap(part => rowOf(part, row))), shape, first.dtype);
  }
  const order = commonOrder(parts, first.rank);
  return OnnxValue.of(tf.concat(parts.map(part => part.tensor(order)), order.indexOf(axis)), order);
}

/** A larger weight may lie in several buffers, which a gather can read and a slice cannot. */
const MOST_ELEMENTS_NEVER_SPLIT = 2 ** 25;

/** `indices` are not negative. */
export function gather(x: OnnxValue, indices: OnnxValue, axis: number): OnnxValue {
  const shape = [...x.shape.slice(0, axis), ...indices.shape, ...x.shape.slice(axis + 1)];
  const end = axis + indices.rank;
  assertBuildable(shape);
  if (staysOnHost([x, indices], shape)) {
    return tabulate(shape, x.dtype, coords =>
        elementAt(x, [...coords.slice(0, axis), numberAt(indices, coords.slice(axis, end)), ...coords.slice(end)]));
  }
  if (indices.host?.length === 1 && x.size <= MOST_ELEMENTS_NEVER_SPLIT) return reshape(sliceAxis(x, axis, indices.number(), 1), shape);
  const order = x.order.flatMap(own => own < axis ? own : own > axis ? own + indices.rank - 1 : range(indices.rank).map(i => axis + i));
  return OnnxValue.of(tf.gather(x.tensor(x.order), indices.tensor(), x.positionOf(axis)), order);
}
