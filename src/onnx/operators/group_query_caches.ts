/** The caches of GroupQueryAttention: those that grow, those that keep only a window, and those that it borrows from another layer. */
import * as tf from '@tensorflow/tfjs-core';
import {derive} from '../../symbolic/derived';
import {add, atMost, type Dim, equal, greatest, subtract} from '../../symbolic/dim';
import {check} from '../errors';
import type {ElementType} from '../file/element_types';
import {assertBuildable} from '../limits';
import {extendedCache, filledCache} from '../values/cache';
import {broadcastTo, concat, padOrCrop, sliceAxis, transpose} from '../values/rearrange';
import {dimsOf, rangeTensor, reshapeTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {int} from './attend';

/** The keys or the values of one call. */
export interface Growth {
  readonly past: OnnxValue|undefined;
  /** [batch, tokens, heads, head size], or nothing where the past has them already. */
  readonly added: tf.Tensor|undefined;
  readonly type: ElementType;
}

export interface Lengths {
  readonly tokens: Dim;
  readonly total: Dim;
  /** The position of each sequence's first token. */
  readonly firsts: tf.Tensor;
  /** That of its last, where sequences may differ in length. */
  readonly lasts: tf.Tensor|undefined;
}

export interface Caches {
  /** For the keys and for the values: what the queries attend to, and the present. */
  readonly pairs: readonly (readonly OnnxValue[])[];
  /** The row of each sequence's last key, where sequences may differ in length. */
  readonly lasts: tf.Tensor|undefined;
  /** Of a bias with a column for each position, those for the rows. */
  columnsOf(bias: OnnxValue): OnnxValue;
}

export function headsFirst(x: tf.Tensor): OnnxValue {
  return transpose(OnnxValue.of(x), [0, 2, 1, 3]);
}

function withRows(cache: OnnxValue, rows: Dim): OnnxValue {
  return padOrCrop(cache, [0, 0, 0, 0], [0, 0, subtract(rows, cache.dims[2]), 0]);
}

function joined(past: OnnxValue|undefined, dropped: Dim, kept: Dim, entries: OnnxValue): OnnxValue {
  return past === undefined || equal(kept, 0) ? entries : concat([sliceAxis(past, 2, dropped, kept), OnnxValue.of(entries.tensor())], 2);
}

/** A cache of `filled` rows, which lacks the first `dropped` of the past, and the same with zeros up to `rows`. */
function extendedAlike({past, added, type}: Growth, filled: Dim, rows: Dim, dropped: Dim = 0): OnnxValue[] {
  if (added === undefined) return [filledCache(past as OnnxValue, filled) ?? sliceAxis(past as OnnxValue, 2, 0, filled), past as OnnxValue];
  const entries = headsFirst(added);
  const kept = subtract(filled, entries.dims[2]);
  const cache = past && extendedCache(past, entries, 2, type, kept, rows, dropped);
  if (cache) return cache;
  const all = joined(past, dropped, kept, entries);
  return [all, withRows(all, rows)];
}

/** Where sequences differ in length: each one's past up to its first row, then what is added, then zeros. */
function extendedApart(past: OnnxValue, added: tf.Tensor, firsts: tf.Tensor, rows: Dim): OnnxValue {
  const [batch, tokens] = dimsOf(added);
  const [zero, lastToken] = [0, subtract(tokens, 1)].map(int);
  const token = tf.sub(rangeTensor(rows), reshapeTensor(firsts, [batch, 1]));
  const spread = tokens === 1 ? added : tf.gather(added, tf.minimum(tf.maximum(token, zero), lastToken), 1, 1);
  const column = reshapeTensor(token, [batch, 1, rows, 1]);
  const later = where(tf.greater(column, lastToken), 0, tf.transpose(spread, [0, 2, 1, 3]));
  return OnnxValue.of(where(tf.less(column, zero), withRows(past, rows).tensor(), later));
}

/** Caches with a row for every position. */
export function wholeCaches(growths: readonly Growth[], {tokens, total, firsts, lasts}: Lengths): Caches {
  const [{past: pastKey, added: addedKeys}] = growths;
  const pastRows = pastKey?.dims[2] ?? 0;
  const addedRows = addedKeys === undefined ? 0 : tokens;
  check(atMost(total, add(pastRows, addedRows)), () =>
      `its total_sequence_length is ${total}, with ${addedRows} tokens after a past of ${pastRows}`);
  const rows = greatest(total, pastRows);
  if (pastKey !== undefined) assertBuildable(pastKey.dims.map((size, axis) => axis === 2 ? rows : size));
  const pairs = growths.map(growth => {
    if (growth.added === undefined || lasts === undefined || equal(total, tokens)) return extendedAlike(growth, total, rows);
    const present = extendedApart(growth.past as OnnxValue, growth.added, firsts, rows);
    return [sliceAxis(present, 2, 0, total), present];
  });
  return {pairs, lasts, columnsOf: bias => bias};
}

/** How many of the first `total` positions a cache of `rows` has let go. It lets `step` of them go whenever it is full. */
function evictedOf(total: number, rows: number, step: number): number {
  return Math.ceil(Math.max(total - rows, 0) / step) * step;
}

/** Caches of a fixed number of rows, which start with the last positions in order, and at least a window of them. */
export function windowedCaches(growths: readonly Growth[], lengths: Lengths, window: number): Caches {
  const [{tokens, total, lasts}, borrows, rows] = [lengths, growths[0].added === undefined, growths[0].past?.dims[2] ?? 0];
  check(atMost(window, rows), () => `with sliding_window_cache its pasts need at least the window's ${window} rows, and have ${rows}`);
  check(!borrows || equal(tokens, 1) || atMost(total, rows), () =>
      `it borrows a cache of ${rows} rows, which no longer has all the keys that its ${tokens} tokens see`);
  const step = subtract(rows, window - 1);
  if (lasts !== undefined) return windowedApart(growths, lengths, lasts, rows, step);
  const [before, after] = [subtract(total, tokens), total].map(count => derive(evictedOf, count, rows, step));
  const dropped = subtract(after, before);
  // One token sees none of the rows that it pushes out. Several may, and attend before those go.
  const dropsFirst = borrows || tokens === 1 || equal(dropped, 0);
  const pairs = growths.map(growth => {
    if (dropsFirst) return extendedAlike(growth, subtract(total, after), rows, dropped);
    const all = joined(growth.past, 0, subtract(total, add(before, tokens)), headsFirst(growth.added as tf.Tensor));
    return [all, withRows(sliceAxis(all, 2, dropped, subtract(total, after)), rows)];
  });
  const first = dropsFirst ? after : before;
  return {pairs, lasts, columnsOf: bias => sliceAxis(bias, 3, first, subtract(total, first))};
}

function windowedApart(growths: readonly Growth[], {tokens, total, firsts}: Lengths, lasts: tf.Tensor, rows: Dim, step: Dim): Caches {
  const [[batch], borrows] = [dimsOf(lasts), growths[0].added === undefined];
  const evicted = (count: tf.Tensor): tf.Tensor =>
      tf.mul(tf.floorDiv(tf.add(tf.maximum(tf.sub(count, int(rows)), int(0)), int(subtract(step, 1))), int(step)), int(step));
  /** For each sequence, `count` indices from its start on, which stay below `end`. */
  const runs = (starts: tf.Tensor, count: Dim, end: Dim): tf.Tensor =>
      tf.minimum(tf.add(rangeTensor(count), reshapeTensor(starts, [batch, 1])), int(subtract(end, 1)));
  const after = evicted(tf.add(lasts, int(1)));
  // The one more row is zeros, for those of the present that hold no position.
  const [first, allRows] = borrows ? [after, rows] : [evicted(firsts), add(rows, add(tokens, 1))];
  const pairs = (growths as readonly (Growth&{past: OnnxValue})[]).map(({past, added}) => {
    if (added === undefined) return [past, past];
    const all = extendedApart(past, added, tf.sub(firsts, first), allRows);
    return [all, OnnxValue.of(tf.gather(all.tensor(), runs(tf.sub(after, first), rows, allRows), 2, 1))];
  });
  const columnsOf = (bias: OnnxValue): OnnxValue =>
      OnnxValue.of(tf.gather(broadcastTo(bias, [batch, ...bias.dims.slice(1)]).tensor(), runs(first, allRows, total), 3, 1));
  return {pairs, lasts: tf.sub(lasts, first), columnsOf};
}
