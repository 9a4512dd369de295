/** Picks the tiles of attention from its sizes and the device. */
import {ceilDiv, ceilPowerOfTwo, clamp, floorPowerOfTwo, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {type Attention, keysInReach} from '../programs/attention/attention';
import {FEW_QUERIES_THREADS} from '../programs/attention/few_queries';
import {sumQuadsOf, TILE_KEYS, TILED_THREADS, tiledAttentionBytes, type TiledAttentionConfig} from '../programs/attention/tiles';
import {candidatesOf} from './candidates';
import {near, type Tunable} from './choices';

/** Up to this many queries, most of a tile would be empty. */
export const MOST_FEW_QUERIES = 8;
/** A split costs a second dispatch, and a write and a read of its partial results. */
const FEWEST_KEYS_PER_SPLIT = 384;
/** These threads have so many registers that this share of the usual number fills the device. */
const FULL = 0.7;
/** Five queries a thread are as fast as four, so they are taken where the last tile is then that much less empty, as of 197. */
const LEAST_GAIN = 1.08;
/** More shared memory than this for a workgroup would leave room for fewer of them. */
const MOST_SHARED_BYTES = 40 * 1024;
/** Of V at once. More take registers while they load, and shared memory, and up to a quarter longer on an H200. Tuning also tries more. */
const USUAL_VALUE_QUADS = 512;
/** Of K or V at once. A lean workgroup then takes about 10 KiB, so that three share an Adreno's core. */
const LEAN_STAGED_QUADS = 256;
/** Longer ones leave no shared memory for four queries a thread on default limits, and on some GPUs no registers for one. */
const LONGEST_USUAL_VALUES = 256;

/** Each tile of queries loads every key and value. With more queries than this, copying them once costs less than a view's arithmetic. */
export const MOST_QUERIES_FOR_VIEWS = 1024;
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
  const fillWith = (queriesPerThread: number): number => fillOf(attention, queries, queriesPerThread, profile);
  // The index arithmetic of views leaves no registers for six.
  const takesSix = attention.queries > MOST_QUERIES_FOR_VIEWS && hasRoomForEight(attention, profile) && fillWith(6) >= FULL;
  const takesFive = fillWith(5) >= FULL && roundUp(queries, 40) * LEAST_GAIN < roundUp(queries, 32);
  const wanted = takesSix ? 6 : takesFive ? 5 : fillWith(4) * mostSplitsOf(attention) >= 1 ? 4 : 2;
  const fitting = floorPowerOfTwo(profile.attentionSums / (4 * sumQuadsOf(attention)));
  return configWith(clamp(fitting, 1, Math.min(wanted, profile.attentionQueries)), attention, queries, isRagged, profile);
}

/** Every candidate is right for any number of queries, and with `isRagged` for any number of keys. */
export function tunableAttention(
    attention: Attention, queries: number, isRagged: boolean, profile: DeviceProfile): Tunable<TiledAttentionConfig> {
  const {batches, keys, headSize, valueSize, causality} = attention;
  const traits = `${causality ? ' causal' : ''}${attention.skipsMasked ? ' masked' : ''}${isRagged ? ' ragged' : ''}`;
  const keyOf = (sizes: readonly unknown[]): string => `attention ${[...sizes, headSize, valueSize].join('x')}${traits}`;
  return {
    key: () => keyOf([batches, queries, keys]),
    // Where the lengths of sequences are data, so is the work.
    classKey: causality?.heads == null ? () => keyOf([batches, queries, keys].map(near)) : undefined,
    candidates: () => candidatesOf(profile, each => tiledAttentionConfig(attention, queries, isRagged, each),
        each => [USUAL_VALUE_QUADS, Infinity].flatMap(quads =>
          queryCountsOf(attention, each).map(count => configWith(count, attention, queries, isRagged, each, quads)))),
  };
}

function hasRoomForEight({valueSize}: Attention, {maxWorkgroupBytes}: DeviceProfile): boolean {
  return valueSize <= 128 && maxWorkgroupBytes >= 32768;
}

function queryCountsOf(attention: Attention, profile: DeviceProfile): number[] {
  if (attention.valueSize > LONGEST_USUAL_VALUES) return profile.isLean ? [1] : [1, 2];
  if (profile.isLean) return profile.maxWorkgroupBytes >= 32768 ? [2, 4] : [2];
  return hasRoomForEight(attention, profile) ? [2, 4, 6, 8] : [2, 4];
}

function mostSplitsOf(attention: Attention): number {
  return ceilDiv(keysInReach(attention, 1), FEWEST_KEYS_PER_SPLIT);
}

/** The share of the device that the threads fill, with no split. */
function fillOf({batches}: Attention, queries: number, queriesPerThread: number, {threadsToFill}: DeviceProfile): number {
  return batches * ceilDiv(queries, queriesPerThread * 8) * TILED_THREADS / threadsToFill;
}

function configWith(
    queriesPerThread: number, attention: Attention, queries: number, isRagged: boolean, profile: DeviceProfile,
    mostValueQuads = USUAL_VALUE_QUADS): TiledAttentionConfig {
  const {keys, headSize, valueSize} = attention;
  const bytes = Math.min(profile.maxWorkgroupBytes, MOST_SHARED_BYTES);
  const fill = fillOf(attention, queries, queriesPerThread, profile);
  // Splits come in more than two waves, so that the last wave is a small part of the time.
  const splits = fill >= FULL ? 1 : clamp(Math.floor(2.25 / fill), 1, mostSplitsOf(attention));
  // Wide sums leave no registers for staging a whole tile at once, and light threads gain from room for more workgroups.
  const parts = valueSize > 64 || queriesPerThread < 8 ? 2 : 1;
  const reach = keysInReach(attention, 1);
  const config = {
    queriesPerThread, stagedQuads: Math.min(ceilPowerOfTwo(headSize / 4), 16 / parts), stagedKeys: TILE_KEYS / parts,
    splits: ceilDiv(reach, roundUp(reach / splits, TILE_KEYS)), width: keys % 4 === 0 && !isRagged ? 4 as const : 1 as const,
    loadFusion: attention.queries > MOST_QUERIES_FOR_VIEWS ? 'none' as const : 'views' as const,
  };
  if (profile.isLean) {
    const halvesValues = valueSize > LONGEST_USUAL_VALUES && 4 * sumQuadsOf(attention) > profile.attentionSums;
    const stagedKeys = Math.min(floorPowerOfTwo(LEAN_STAGED_QUADS / ceilDiv(valueSize, halvesValues ? 8 : 4)), TILE_KEYS);
    return {...config, stagedQuads: LEAN_STAGED_QUADS / TILE_KEYS, stagedKeys, isLean: true, ...halvesValues && {halvesValues}};
  }
  const fits = (changes: Partial<TiledAttentionConfig>): boolean => tiledAttentionBytes(attention, {...config, ...changes}) <= bytes;
  while (!fits({stagedKeys: 4})) config.stagedQuads /= 2;
  while (!fits({}) || config.stagedKeys * ceilDiv(valueSize, 4) > mostValueQuads) config.stagedKeys /= 2;
  return config;
}
