/** How many entries the store of a KV cache gets. */
import {clamp, floorPowerOfTwo, roundUp} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {GROWTH} from '../../ops/caches';

const LEAST_SPARE_ROWS = 128;
const MOST_SPARE_ELEMENTS = 2 ** 20;

/** Of a store that must take `needed` entries of `entrySize` elements. `present` is that of the store at hand, or 0. */
function entriesFor(needed: number, present: number, entrySize: number, mostElements: number): number {
  if (needed <= present) return present;
  const spare = Math.max(needed * (GROWTH - 1), Math.min(LEAST_SPARE_ROWS, MOST_SPARE_ELEMENTS / entrySize));
  // In few sizes, so that a new prompt can have the buffers of the last.
  return clamp(roundUp(needed + spare, Math.max(floorPowerOfTwo(Math.ceil(spare)), 16)), needed,
      Math.max(Math.floor(mostElements / entrySize / 4) * 4, needed));
}

/** The same, so that each of `rows` rows is whole quads. */
export function capacityFor(needed: number, present: number, rows: number, width: number, mostElements: number): number {
  return roundUp(entriesFor(needed, present, rows * width, mostElements), width % 4 === 0 ? 1 : 4);
}

export function mostElementsIn({profile}: Graph): number {
  return Math.floor(profile.maxBindingBytes / 4);
}

/** The capacity that a replay starts from. It is that of the store at hand, unless a prompt in chunks is going to need more. */
export function roomFor(graph: Graph, present: number, rows: number, width: number): number {
  return graph.comingCacheLength <= present ? present : capacityFor(graph.comingCacheLength, 0, rows, width, mostElementsIn(graph));
}
