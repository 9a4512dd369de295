/** Pad, in every mode. */
import {clamp, range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {check} from '../errors';
import {assertAtMost, assertBuildable, MOST_ENTRIES} from '../limits';
import {required} from '../lowering/graph_node';
import {elementAt, indexList} from '../values/host';
import {broadcastTo, concat, gather, padOrCrop, reshape} from '../values/rearrange';
import {where} from '../values/tensor_ops';
import {assertFitsInt32, checkedAxes, OnnxValue, type Shape} from '../values/value';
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

/** A padding that is in a tensor is not read, so that `capture` takes it. */
function paddedWith(x: OnnxValue, before: Shape, after: Shape, padding: OnnxValue): OnnxValue {
  if (padding.host !== null) return padOrCrop(x, before, after, elementAt(padding, []));
  const isInside = padOrCrop(broadcastTo(OnnxValue.onHost([1], [], 'bool'), x.shape), before, after);
  return elementwise({tensors: where}, isInside, padOrCrop(x, before, after), padding);
}

/** The input's own positions are listed only if they are few. */
function sourcesAlong(size: number, start: number, end: number, source: (index: number, size: number) => number): OnnxValue {
  assertAtMost(start + end, MOST_ENTRIES, 'elements of padding along one axis');
  const listed = (first: number, count: number): OnnxValue => indexList(new Int32Array(count).map((_, i) => source(first + i, size)));
  if (size <= MOST_LISTED_POSITIONS) return listed(-start, start + size + end);
  return concat([listed(-start, start), positionsAlong(0, size, 1), listed(size, end)], 0);
}

export const Pad: Operator = node => {
  const mode = node.choice('mode', ['constant', 'edge', 'reflect', 'wrap']);
  const padsOf = node.intsOrInput('pads', 11);
  const fixedPadding = node.float('value') ?? 0;
  return (x, padsInput?: OnnxValue, paddingInput?: OnnxValue, axesInput?: OnnxValue) => {
    const pads = pinned(required(padsOf(padsInput), 'pads'));
    const axes = checkedAxes(axesInput?.numbers() ?? range(x.rank), x.rank);
    check(pads.length === 2 * axes.length, () => `it has ${pads.length} pads for ${axes.length} axes`);
    pads.forEach(assertFitsInt32);
    const [before, after] = [0, axes.length].map(first =>
        x.shape.map((_, axis) => axes.includes(axis) ? pads[first + axes.indexOf(axis)] : 0));
    if (mode === 'constant') {
      return paddingInput?.size ? paddedWith(x, before, after, reshape(paddingInput, [])) : padOrCrop(x, before, after, fixedPadding);
    }
    assertBuildable(x.shape.map((size, axis) => before[axis] + size + after[axis]));
    const cropped = padOrCrop(x, before.map(amount => Math.min(amount, 0)), after.map(amount => Math.min(amount, 0)));
    return axes.reduce((padded, axis) => {
      const [size, start, end] = [cropped.shape[axis], Math.max(before[axis], 0), Math.max(after[axis], 0)];
      if (start + end === 0) return padded;
      check(size > 0, () => `axis ${axis} is empty, so it has no ${mode} padding`);
      return gather(padded, sourcesAlong(size, start, end, SOURCES[mode]), axis);
    }, cropped);
  };
};
