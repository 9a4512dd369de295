/**
 * The caches of a decoder, while it generates. A layer's keys and values lie in one store that has rows to spare, and the tensors
 * are views of the filled part. A token is written into that room, where no view reads, so tensors stay immutable.
 *
 * The token's own work sees a store as a room: a value of a fixed, small size that shares its buffer. So no plan depends on a
 * length or a capacity. The result of the attention lies in the store too, and lasts until the store is opened again.
 */
import {roundUp, sameNumbers} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {addNode, type Operand, operand} from '../graph/operand';
import type {Value} from '../graph/value';
import {partialSize} from '../programs/attention/attention';
import {tokenSplits} from '../tuning/token_attention';
import {indexMap, mapAxis} from '../wgsl/index_map';
import {apply} from './elementwise';
import {fill, scalar, view} from './views';

const GROWTH = 1.25;
const LEAST_SPARE_ROWS = 128;
const ROOM_SIZE = 4;

interface Store {
  /** Of the caches, without their length: texts, heads and the size of a head. */
  readonly shape: readonly number[];
  readonly scratchSize: number;
  readonly capacity: number;
  readonly size: number;
  /** The rows that have been written, or given to a token to write. */
  taken: number;
}

/** What a cache tensor shows: `filled` rows of the keys (part 0) or the values of a store, and then zeros. */
interface Shown {
  readonly store: Store;
  readonly part: number;
  readonly filled: number;
}

const shown = new WeakMap<Value, Shown>();
const storesOfRooms = new WeakMap<Value, Store>();

export function scratchSizeFor({profile}: Graph, rows: number, headSize: number): number {
  return rows * tokenSplits(rows, profile) * partialSize(headSize);
}

/** `filled` rows of each head in `source`, which has `pitch` rows for each from `offset` on, and then zeros up to `length` rows. */
function rowsOf(graph: Graph, source: Value, {shape}: Store, offset: number, pitch: number, filled: number, length: number): Operand {
  const [texts, heads, headSize] = shape;
  const map = indexMap([mapAxis(texts * heads, pitch * headSize), mapAxis(length * headSize, 1, 0, filled * headSize)], offset);
  return view(graph, operand(source, [source.size]), map, [texts, heads, length, headSize]);
}

/** Another value on the buffer of one that is not pending. */
function aliasOf(graph: Graph, value: Value, size: number): Value {
  const buffer = graph.bufferOf(value);
  buffer.references++;
  return graph.fromBuffer(buffer, size, 'float32');
}

/** The store that both caches show, if nothing has been added to it since. A second text that branches from them finds the room taken. */
function storeWithRoom(caches: readonly Operand[], wanted: Store, position: number): Store|undefined {
  const store = shown.get(caches[0].value)?.store;
  const showsIt = ({value}: Operand, part: number): boolean => {
    const what = shown.get(value);
    return value.isViewOfStore && what !== undefined && what.store === store && what.part === part && what.filled === position;
  };
  const fits = store?.taken === position && position < store.capacity && store.scratchSize === wanted.scratchSize;
  return fits && sameNumbers(store.shape, wanted.shape) && caches.every(showsIt) ? store : undefined;
}

function copyInto(graph: Graph, store: Store, caches: readonly Operand[], position: number): Value {
  const parts = [
    fill(graph, [store.scratchSize], 0, 'float32'),
    ...caches.map(({value, shape}) => rowsOf(graph, value, store, 0, shape[2], position, store.capacity)),
  ];
  return addNode(graph, 'concat', {rows: 1, lengths: parts.map(({value}) => value.size)}, parts, [1, store.size], 'float32').value;
}

/**
 * Gives the row `position` of every layer to one token. `caches` are the keys and values of each layer in turn, and `heads` its
 * heads of queries. Returns a room for each layer and then the sizes for its attention, or nothing if a store would be too large.
 */
export function openCaches(graph: Graph, caches: readonly Operand[], heads: readonly number[], position: number): Operand[] {
  const layers = heads.map((_, i) => caches.slice(2 * i, 2 * i + 2));
  const capacity = roundUp(Math.max(position * GROWTH, position + LEAST_SPARE_ROWS), 64);
  const larger = layers.map(([{shape: [texts, kvHeads, , headSize]}], i): Store => {
    const scratchSize = scratchSizeFor(graph, texts * heads[i], headSize);
    const size = scratchSize + 2 * texts * kvHeads * capacity * headSize;
    return {shape: [texts, kvHeads, headSize], scratchSize, capacity, size, taken: position};
  });
  const found = layers.map((layer, i) => storeWithRoom(layer, larger[i], position));
  const hasRoom = new Set(found).size === found.length && found.every(store => store && store.capacity === found[0]?.capacity);
  if (!hasRoom && !larger.every(({size}) => graph.fits(size))) return [];
  const stores = hasRoom ? found as Store[] : larger;
  const values = layers.map((layer, i) => hasRoom ? layer[0].value.inputs[0] : copyInto(graph, stores[i], layer, position));
  for (const value of values) graph.hold(value);
  // This also ends all work that reads the results of the token before.
  graph.computeAll(values);
  const rooms = stores.map((store, i) => {
    const room = aliasOf(graph, values[i], ROOM_SIZE);
    graph.release(values[i]);
    store.taken++;
    storesOfRooms.set(room, store);
    return operand(room, [ROOM_SIZE]);
  });
  return [...rooms, operand(graph.fromHost(Int32Array.of(position, stores[0].capacity), 'int32'), [2])];
}

/** A dispatch cannot both read a buffer and write it, so an input that is still to be made from the room's own caches comes first. */
export function computeReadersOf(graph: Graph, room: Operand, inputs: readonly Operand[]): void {
  const sources = new Set(inputs.map(({value}) => value));
  for (const value of sources) value.inputs.forEach(input => sources.add(input));
  const {buffer} = room.value;
  if (buffer !== null && [...sources].some(value => value.buffer === buffer)) graph.computeAll(inputs.map(({value}) => value));
}

/**
 * Once the attention of each room is pending and held, or done. Returns the keys and the values of each layer, with `length` rows,
 * and then `results`, copied where they lie in a store.
 */
export function closeCaches(graph: Graph, rooms: readonly Operand[], results: readonly Operand[], length: number): Operand[] {
  graph.computeAll();
  const caches = rooms.flatMap(({value: room}) => {
    const store = storesOfRooms.get(room) as Store;
    const {scratchSize, capacity, size, taken} = store;
    const whole = aliasOf(graph, room, size);
    whole.freeFrom = Infinity;
    return [0, 1].map(part => {
      const cache = rowsOf(graph, whole, store, scratchSize + part * (size - scratchSize) / 2, capacity, taken, length);
      cache.value.isCache = true;
      shown.set(cache.value, {store, part, filled: taken});
      return cache;
    });
  });
  const isInStore = ({value}: Operand): boolean => rooms.some(room => room.value.buffer === value.buffer);
  return [...caches, ...results.map(result => isInStore(result) ? apply(graph, 'Multiply', result, scalar(graph, 1)) : result)];
}
