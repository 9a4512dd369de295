/**
 * A KV cache lies in a store, whose rows have room to spare, and its tensor is a view of the filled part. An append writes only
 * into that room. No view reads there, so tensors stay immutable. Only the first append to a cache may use the room: a second,
 * which branches from the same cache, finds it taken and copies.
 */
import {roundUp} from '../arithmetic';
import {viewOperation} from '../compiler/primitive';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand, operand} from '../graph/operand';
import type {Value} from '../graph/value';
import type {Dim} from '../symbolic/dim';
import {indexMap, mapAxis} from '../wgsl/index_map';
import {type StorageFormat, storedBytes} from '../wgsl/storage';
import {reshape, view} from './views';

/** Below this many elements for each thread that fills the device, a copy takes no longer than starting a dispatch. */
const LEAST_PER_THREAD = 8;
/** What is added is at most this part of a cache. */
const LARGEST_STEP = 1 / 8;
export const GROWTH = 1.25;

/** The store that a cache of `rows` rows shows, if it has this format, and its room starts at `start` in each and is free. */
export function storeWithRoom(cache: Value, rows: number, start: number, format: StorageFormat): Value|null {
  const [store] = cache.inputs;
  return cache.isViewOfStore && cache.joinedRows === rows && store.freeFrom === start && store.format === format ? store : null;
}

/**
 * `store` is [rows, pitch], in whole quads, and `added` has as many rows, of which `length` elements are taken. The result shares the
 * store's buffer. A dispatch cannot read the buffer that it writes, so what may be made of the store is computed beforehand.
 */
export function appended<D extends Dim>(
    graph: Graph, store: Operand<D>, added: Operand<D>, start: Dim, length: Dim, mayReadStore = false): Operand<D> {
  const result = addNode(graph, 'append', {start, length, mayReadStore}, [added, store], store.shape, deviceDType(store));
  result.value.format = store.value.format;
  return result;
}

/** A store of [rows, pitch] with the `start` elements of each row of `past` after any `dropped`. Its room is the caller's to fill. */
export function takeRoom(
    graph: Graph, past: Value, rows: number, start: number, pitch: number, format: StorageFormat, dropped = 0): Value {
  const own = dropped === 0 ? storeWithRoom(past, rows, start, format) : null;
  if (own?.size === rows * pitch) {
    own.freeFrom = Infinity;
    return own;
  }
  const empty = graph.fromBuffer(graph.runtime.allocate(storedBytes({size: rows * pitch, format})), rows * pitch, past.dtype);
  empty.format = format;
  if (start === 0) return empty;
  // Reading the old store itself, and not the view, lets one shader serve every copy.
  const source = past.isViewOfStore && past.joinedRows === rows && past.filled >= dropped + start ? past.inputs[0] : past;
  const whole = operand(source, [rows, source.size / rows]);
  const kept = dropped === 0 ? whole :
      view(graph, whole, indexMap([mapAxis(rows, source.size / rows), mapAxis(start, 1)], dropped), [rows, start]);
  return appended(graph, operand(empty, [rows, pitch]), kept, 0, start).value;
}

/** The first `filled` elements of each row of a store, and then zeros up to `length`. */
export function filledPart<D extends Dim>(graph: Graph, store: Operand<D>, filled: Dim, length: D): Operand<D> {
  const [rows, pitch] = store.shape;
  return view(graph, store, indexMap([mapAxis(rows, pitch), mapAxis(length, 1, 0, filled)]), [rows, length]);
}

/** The same, as a cache that a later append can extend in place. */
export function cacheIn(graph: Graph, store: Operand, filled: number, length = filled): Operand {
  let cache = filledPart(graph, store, filled, length);
  if (cache.value === store.value) {
    const {size, dtype, format} = store.value;
    if (format === 'word') return cache;
    // A full store would be its own view, and so a tensor's value.
    cache = operand(graph.add(viewOperation(indexMap([mapAxis(size, 1)])), [store.value], size, dtype), cache.shape);
  }
  store.value.freeFrom = cache.value.filled = filled;
  cache.value.joinedRows = store.shape[0];
  return cache;
}

/**
 * For `concat([past, added])`, with both seen as `rows` rows. Null where `past` does not look like a large cache: the result of such a
 * concat, in an earlier step. A recording of an ONNX model knows its caches, and does not come here.
 */
export function appendToCache(graph: Graph, past: Operand<Dim>, added: Operand<Dim>, rows: Dim): Operand|null {
  // A capture has fixed sizes, and takes new buffers for its results.
  if (graph.recorder !== null || typeof rows !== 'number') return null;
  const {value} = past;
  // A view that something had to compute gained nothing from its store.
  const isCache = value.joinedRows === rows && (value.filled > 0 ? value.isViewOfStore : value.operation === null) &&
      value.size >= graph.profile.threadsToFill * LEAST_PER_THREAD && added.value.size <= value.size * LARGEST_STEP;
  if (!isCache || past.dtype !== added.dtype) return null;
  const [start, length] = [value.size / rows, added.value.size / rows];
  const room = (storeWithRoom(value, rows, start, 'word')?.size ?? 0) / rows;
  const pitch = start + length <= room ? room : roundUp((start + length) * GROWTH, 4);
  if (!graph.fits(rows * pitch)) return null;
  const store = operand(takeRoom(graph, value, rows, start, pitch, 'word'), [rows, pitch]);
  return cacheIn(graph, appended(graph, store, reshape(added, [rows, length]), start, length, true), start + length);
}
