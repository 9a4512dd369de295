/** Picks the tiles of attention from its sizes and the device. */
import {ceilDiv, ceilPowerOfTwo, clamp, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {Attention} from '../programs/attention/attention';
import {FEW_QUERIES_THREADS} from '../programs/attention/few_queries';
import {TILE_KEYS, TILED_THREADS, tiledAttentionBytes, type TiledAttentionConfig} from '../programs/attention/tiled';

/** Up to this many queries, most of a tile would be empty. */
export const MOST_FEW_QUERIES = 8;
/** A split costs a second dispatch, and a write and a read of its partial results. */
const FEWEST_KEYS_PER_SPLIT = 384;
/** More shared memory than this for a workgroup would leave room for fewer of them. */
const MOST_SHARED_BYTES = 40 * 1024;

/** Each tile of queries loads every key and value. With more queries than this, copying them once costs less than a view's arithmetic. */
const MOST_QUERIES_FOR_VIEWS = 1024;
/** Up to this many keys, one workgroup for each of a few queries takes less time than a second dispatch. */
const MOST_UNSPLIT_KEYS = 512;
const MOST_SPLITS_OF_CACHE = 16;

export function isLongCache(keys: number, window: number): boolean {
  return Math.min(keys, window) > MOST_UNSPLIT_KEYS;
}

/** Into how many parts a long cache is cut, whatever its length, for this many queries in all. */
export function splitsOfCache(rows: number, {threadsToFill}: DeviceProfile): number {
  return Math.min(ceilDiv(threadsToFill, rows * FEW_QUERIES_THREADS), MOST_SPLITS_OF_CACHE);
}

/** `queries` may stand for a class of sizes. */
export function tiledAttentionConfig(
    attention: Attention, queries: number, isRagged: boolean, profile: DeviceProfile): TiledAttentionConfig {
  const {batches, keys, headSize, valueSize} = attention;
  const bytes = Math.min(profile.maxWorkgroupBytes, MOST_SHARED_BYTES);
  const threadsWith = (queriesPerThread: number): number => batches * ceilDiv(queries, queriesPerThread * 8) * TILED_THREADS;
  // These threads have so many registers that fewer of them fill the device.
  const fills = (queriesPerThread: number): boolean => threadsWith(queriesPerThread) >= 0.7 * profile.threadsToFill;
  const mostSplits = ceilDiv(keys, FEWEST_KEYS_PER_SPLIT);
  const queriesPerThread =
      valueSize <= 128 && bytes >= 32768 && fills(8) ? 8 : threadsWith(4) * mostSplits >= profile.threadsToFill ? 4 : 2;
  // Splits come in more than two waves, so that the last wave is a small part of the time.
  const splits =
      fills(queriesPerThread) ? 1 : clamp(Math.floor(2.25 * profile.threadsToFill / threadsWith(queriesPerThread)), 1, mostSplits);
  // Wide sums leave no registers for staging a whole tile at once, and light threads gain from room for more workgroups.
  const parts = valueSize > 64 || queriesPerThread < 8 ? 2 : 1;
  const config = {
    queriesPerThread, stagedQuads: Math.min(ceilPowerOfTwo(headSize / 4), 16 / parts), stagedKeys: TILE_KEYS / parts,
    splits: ceilDiv(keys, roundUp(keys / splits, TILE_KEYS)), width: keys % 4 === 0 && !isRagged ? 4 as const : 1 as const,
    loadFusion: attention.queries > MOST_QUERIES_FOR_VIEWS ? 'none' as const : 'views' as const,
  };
  const fits = (changes: Partial<TiledAttentionConfig>): boolean => tiledAttentionBytes(attention, {...config, ...changes}) <= bytes;
  while (!fits({stagedKeys: 4})) config.stagedQuads /= 2;
  while (!fits({})) config.stagedKeys /= 2;
  return config;
}
