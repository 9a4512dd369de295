/**
 * A cache that grows by `concat([past, added])` lies in a store, whose rows have room to spare, and the tensor is a view of the
 * filled part. The next concat writes only what is added, into that room. No view reads there, so tensors stay immutable.
 */
import {roundUp} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand, operand} from '../graph/operand';
import {fill, reshape, slice} from './views';

/** Below this many elements for each thread that fills the device, a copy takes no longer than starting a dispatch. */
const LEAST_PER_THREAD = 8;
/** What is added is at most this part of a cache. */
const LARGEST_STEP = 1 / 8;
const GROWTH = 1.25;

/** Both are seen as `rows` rows. Null where `past` does not look like a large cache: the result of such a concat, in an earlier step. */
export function appendToCache(graph: Graph, past: Operand, added: Operand, rows: number): Operand|null {
  const {value} = past;
  // A view that something had to compute gained nothing from its store.
  const isCache = value.joinedRows === rows && (value.isCache ? value.isViewOfStore : value.operation === null) &&
      value.size >= graph.profile.threadsToFill * LEAST_PER_THREAD && added.value.size <= value.size * LARGEST_STEP;
  // A replay has fixed sizes, and takes new buffers for its results.
  if (!isCache || past.dtype !== added.dtype || graph.recorder !== null) return null;
  const [start, length] = [value.size / rows, added.value.size / rows];
  const end = start + length;
  const store = value.isViewOfStore ? value.inputs[0] : null;
  let grown: Operand;
  if (store?.freeFrom === start && end <= store.size / rows) {
    // A second text that branches from `past` finds the room taken, and copies.
    store.freeFrom = Infinity;
    const shape = [rows, store.size / rows];
    grown = addNode(graph, 'append', start, [reshape(added, [rows, length]), operand(store, shape)], shape, deviceDType(past));
  } else {
    const spare = roundUp(end * GROWTH, 4) - end;
    if (!graph.fits(rows * (end + spare))) return null;
    const parts = [past, added, fill(graph, [rows, spare], 0, past.dtype)];
    grown = addNode(graph, 'concat', {rows, lengths: [start, length, spare]}, parts, [rows, end + spare], deviceDType(past));
  }
  grown.value.freeFrom = end;
  if (end === grown.shape[1]) return grown;
  const filled = slice(graph, grown, [0, 0], [rows, end]);
  filled.value.isCache = true;
  return filled;
}
