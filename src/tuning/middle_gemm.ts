/**
 * Variants for the products of a transformer at batch 1, such as 197x768 by 768x768. They have too few large tiles to fill a device,
 * so they get small ones, with several teams of threads along the depth.
 */
import {ceilDiv, clamp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {DirectConfig} from '../programs/gemm/direct';
import {type GemmSizes, multiplyAdds} from '../programs/gemm/problem';
import {type TiledConfig, tiledSharedBytes} from '../programs/gemm/tiled';

type Layout = Pick<TiledConfig, 'rowThreads'|'columnThreads'|'rowQuads'|'tileDepth'|'teams'>;

const TILE_64X64: Layout = {rowThreads: 8, columnThreads: 16, rowQuads: 2, tileDepth: 16, teams: 1};

/** Each serves up to this many outputs for each thread that fills the device. */
const LAYOUTS: readonly (readonly [number, Layout])[] = [
  [3.5, {rowThreads: 4, columnThreads: 8, rowQuads: 1, tileDepth: 64, teams: 4}],
  [9, {rowThreads: 4, columnThreads: 8, rowQuads: 2, tileDepth: 32, teams: 4}],
  [14, {rowThreads: 8, columnThreads: 8, rowQuads: 2, tileDepth: 32, teams: 2}],
  [24, {...TILE_64X64, tileDepth: 32, teams: 2}],
  [96, TILE_64X64],
];

const [LEAST_DEPTH, MOST_DEPTH] = [128, 4096];
/** From this depth on, a second dispatch that adds up splits costs less than small tiles do. */
export const DEEP = 2048;
/** From this depth on, blocks of 8x8 sums beat those of 8x4, given this many outputs for each thread that fills the device. */
export const LEAST_DEPTH_OF_WIDE_BLOCKS = 512;
const LEAST_OUTPUTS_OF_WIDE_BLOCKS = 40;
/** With no more work than this for each thread that fills the device, an output that is smaller still is best left to the cache. */
const MOST_DIRECT_WORK = 2048;

function configOf(layout: Layout, splits: number, {maxWorkgroupBytes}: DeviceProfile): TiledConfig {
  const config: TiledConfig = {kind: 'tiled', ...layout, columnQuads: 1, doubleBuffered: false, splits, loadFusion: 'none'};
  return tiledSharedBytes(config) <= maxWorkgroupBytes ? config : {...config, tileDepth: config.tileDepth / 2};
}

export function middleCandidates(profile: DeviceProfile): TiledConfig[] {
  return LAYOUTS.map(([, layout]) => configOf(layout, 1, profile));
}

/** For a large product. Null where it is not of this kind. */
export function middleConfig(problem: GemmSizes, profile: DeviceProfile): TiledConfig|DirectConfig|null {
  const {batches, rows, columns, depth, a} = problem;
  const {threadsToFill, maxDispatchWork} = profile;
  const work = multiplyAdds(problem);
  if (a.padded || !a.vectorized || rows < 24 || columns < 64) return null;
  if (depth < LEAST_DEPTH || depth > MOST_DEPTH || work > maxDispatchWork) return null;
  const outputs = batches * rows * columns / threadsToFill;
  if (outputs <= 1 && work <= MOST_DIRECT_WORK * threadsToFill) {
    return {kind: 'direct', rowsPerThread: 4, threads: 256, depthLanes: 32, splits: 1, loadFusion: 'none'};
  }
  if (outputs <= 1 || (depth >= DEEP && outputs > 2 && outputs <= 8)) {
    const threads = batches * ceilDiv(rows, 64) * ceilDiv(columns, 64) * 128;
    return configOf(TILE_64X64, clamp(Math.round(0.8 * threadsToFill / threads), 1, Math.floor(depth / LEAST_DEPTH)), profile);
  }
  if (depth >= LEAST_DEPTH_OF_WIDE_BLOCKS && outputs > LEAST_OUTPUTS_OF_WIDE_BLOCKS) return null;
  const layout = LAYOUTS.find(([most]) => outputs <= most)?.[1];
  return layout === undefined ? null : configOf(layout, 1, profile);
}
