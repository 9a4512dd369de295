/** Pad, in every mode, and CenterCropPad. */
import {concat as concatTensors} from '@tensorflow/tfjs-core';
import {clamp, range} from '../../arithmetic';
import {derive} from '../../symbolic/derived';
import {add, atMost, type Dim, type Dims, less, subtract, sumOfAll} from '../../symbolic/dim';
import {check} from '../errors';
import {assertAtMost, assertBuildable, MOST_ENTRIES} from '../limits';
import {required} from '../lowering/graph_node';
import {entryAt, indexTable, sizesIn} from '../values/host';
import {broadcastTo, concat, gather, padOrCrop, reshape, sliceAxis, tile} from '../values/rearrange';
import {where} from '../values/tensor_ops';
import {assertFitsInt32, checkedAxes, OnnxValue} from '../values/value';
import {elementwise} from './elementwise';
import {positionsAlong} from './indexing';
import type {Operator} from './operator';

const MOST_LISTED_POSITIONS = 2 ** 16;

function modulo(index: number, period: number): number {
  return (index % period + period) % period;
}

/** Which element stands at an index beyond the ends. */
const SOURCES = {
  edge: (index: number, size: number) => clamp(index, 0, size - 1),
  reflect: (index: number, size: number) => size === 1 ? 0 : size - 1 - Math.abs(modulo(index, 2 * size - 2) - size + 1),
  wrap: modulo,
};

type Mode = keyof typeof SOURCES;

/** A padding that is in a tensor is not read, so that `capture` takes it. */
function paddedWith(x: OnnxValue, before: Dims, after: Dims, padding: OnnxValue): OnnxValue {
  if (padding.isOnHost) return padOrCrop(x, before, after, entryAt(padding, []));
  const isInside = padOrCrop(broadcastTo(OnnxValue.onHost([1], [], 'bool'), x.dims), before, after);
  return elementwise({tensors: where}, isInside, padOrCrop(x, before, after), padding);
}

function sourcesFrom(first: number, count: number, size: number, mode: Mode): Int32Array {
  return new Int32Array(count).map((_, i) => SOURCES[mode](first + i, size));
}

/** The input's own positions are listed only if they are few. */
function sourcesAlong(size: Dim, start: Dim, end: Dim, mode: Mode): OnnxValue {
  const listed = (first: Dim, count: Dim): OnnxValue => indexTable(derive(sourcesFrom, first, count, size, mode), count);
  if (atMost(size, MOST_LISTED_POSITIONS)) return listed(subtract(0, start), sumOfAll([start, size, end]));
  const parts = [[subtract(0, start), start], null, [size, end]].flatMap(ends =>
      ends === null ? positionsAlong(0, size, 1) : less(0, ends[1]) ? listed(ends[0], ends[1]) : []);
  return concat(parts, 0);
}

/** Amounts that are shorter than the axis are slices of it, and need no new list for each size. */
function paddedBySlices(x: OnnxValue, axis: number, start: number, end: number, mode: Mode): OnnxValue {
  const size = x.dims[axis];
  const side = (first: Dim, count: number): OnnxValue[] => count === 0 ? [] :
      mode === 'edge' ? [tile(sliceAxis(x, axis, first, 1), x.dims.map((_, i) => i === axis ? count : 1))] :
                        [sliceAxis(x, axis, first, count, mode === 'reflect' ? -1 : 1)];
  const firsts = {edge: [0, subtract(size, 1)], reflect: [start, subtract(size, 2)], wrap: [subtract(size, start), 0]}[mode];
  const parts = [...side(firsts[0], start), x, ...side(firsts[1], end)];
  return x.map(() => concatTensors(parts.map(part => part.tensor(x.order)), x.positionOf(axis)));
}

function paddedAlong(x: OnnxValue, axis: number, start: Dim, end: Dim, mode: Mode): OnnxValue {
  const size = x.dims[axis];
  if (start === 0 && end === 0) return x;
  if (!less(0, size)) {
    check(!less(0, add(start, end)), () => `axis ${axis} is empty, so it has no ${mode} padding`);
    return x;
  }
  assertAtMost(add(start, end), MOST_ENTRIES, 'elements of padding along one axis');
  const takesSlices = typeof size !== 'number' && typeof start === 'number' && typeof end === 'number' &&
      (mode === 'edge' || less(Math.max(start, end) - (mode === 'wrap' ? 1 : 0), size));
  return takesSlices ? paddedBySlices(x, axis, start, end, mode) : gather(x, sourcesAlong(size, start, end, mode), axis);
}

export const Pad: Operator = node => {
  const mode = node.choice('mode', ['constant', 'edge', 'reflect', 'wrap']);
  const padsOf = node.intsOrInput('pads', 11);
  const fixedPadding = node.float('value') ?? 0;
  return (x, padsInput?: OnnxValue, paddingInput?: OnnxValue, axesInput?: OnnxValue) => {
    const pads = required(padsOf(padsInput), 'pads');
    const axes = checkedAxes(axesInput?.numbers() ?? range(x.rank), x.rank);
    check(pads.length === 2 * axes.length, () => `it has ${pads.length} pads for ${axes.length} axes`);
    pads.forEach(assertFitsInt32);
    const [before, after] = [0, axes.length].map(first =>
        x.dims.map((_, axis) => axes.includes(axis) ? pads[first + axes.indexOf(axis)] : 0));
    if (mode === 'constant') {
      return paddingInput?.size ? paddedWith(x, before, after, reshape(paddingInput, [])) : padOrCrop(x, before, after, fixedPadding);
    }
    assertBuildable(x.dims.map((size, axis) => sumOfAll([before[axis], size, after[axis]])));
    const [cutBefore, cutAfter] = [before, after].map(amounts => amounts.map(amount => less(amount, 0) ? amount : 0));
    return axes.reduce(
        (padded, axis) => paddedAlong(padded, axis, subtract(before[axis], cutBefore[axis]), subtract(after[axis], cutAfter[axis]), mode),
        padOrCrop(x, cutBefore, cutAfter));
  };
};

/** An odd element is added or cut at the end. */
const halfOf = (amount: number): number => Math.trunc(amount / 2) + 0;

export const CenterCropPad: Operator = node => {
  const givenAxes = node.ints('axes');
  return (x, shape) => {
    const [axes, sizes] = [checkedAxes(givenAxes ?? range(x.rank), x.rank), sizesIn(shape)];
    check(sizes.length === axes.length, () => `it has ${sizes.length} sizes for ${axes.length} axes`);
    const amounts = x.dims.map((size, axis) => axes.includes(axis) ? subtract(sizes[axes.indexOf(axis)], size) : 0);
    const before = amounts.map(amount => derive(halfOf, amount));
    return padOrCrop(x, before, amounts.map((amount, axis) => subtract(amount, before[axis])));
  };
};
