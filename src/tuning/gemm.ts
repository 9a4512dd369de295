/** The GEMM's variants: the default for a shape and a device, and those worth timing. */
import {ceilDiv, ceilPowerOfTwo, clamp, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {DirectConfig} from '../programs/gemm/direct';
import type {LeanConfig} from '../programs/gemm/lean';
import {type GemmProblem, type GemmSizes, multiplyAdds, type Side} from '../programs/gemm/problem';
import {STAGED_QUADS, STAGED_THREADS, type StagedLayout} from '../programs/gemm/staged';
import {type TiledConfig, tiledSharedBytes} from '../programs/gemm/tiled';
import type {LoadFusion} from '../programs/program';
import {candidatesOf} from './candidates';
import {near, type Tunable} from './choices';
import {DEEP, LEAST_DEPTH_OF_WIDE_BLOCKS, middleCandidates, middleConfig} from './middle_gemm';

export type GemmConfig = TiledConfig|LeanConfig|DirectConfig;

/** Below this many multiplications for each thread that fills the device, latency matters more than reuse. */
const TILED_WORK_PER_THREAD = 1024;
/** A split costs a second dispatch, and a write and a read of every partial result. */
const SHORTEST_SPLIT = 128;
const SHALLOW = 64;
const DEEPEST_STEM = 80;
const WIDEST_STEM = 64;
/** One size of workgroup lets all numbers of lanes share a shader. More weights than these are streamed, and want wider loads. */
const COMMON_THREADS = 128;
const MOST_CACHED_WEIGHTS = 2 ** 20;

export function mostSplits(depth: number): number {
  return Math.max(1, Math.floor(depth / SHORTEST_SPLIT));
}

/** A long product runs in slices, and each should fill the device. The cap bounds the memory of the partial results. */
export function threadsForSlices(problem: GemmSizes, {threadsToFill, maxDispatchWork}: DeviceProfile): number {
  return threadsToFill * clamp(Math.ceil(multiplyAdds(problem) / maxDispatchWork), 1, 8);
}

/** Its variants stay among the candidates, because a tuning file may name them whatever the bound on a dispatch is. */
export function withoutSlices(profile: DeviceProfile): DeviceProfile {
  return {...profile, maxDispatchWork: Infinity};
}

function directThreads(depthLanes: number): number {
  return depthLanes === 32 ? 256 : 64;
}

export function isLargeProduct(problem: GemmSizes, {threadsToFill}: DeviceProfile): boolean {
  return multiplyAdds(problem) >= TILED_WORK_PER_THREAD * threadsToFill;
}

/** A small product takes microseconds whatever its variant, so it gets one that costs a first frame less compiling. */
export function defaultGemmConfig(problem: GemmSizes, profile: DeviceProfile): GemmConfig {
  const {columns, depth} = problem;
  const config = fastestConfig(problem, profile);
  if (isLargeProduct(problem, profile)) {
    if (profile.isLean) return config;
    return middleConfig(problem, profile) ?? withLoopedStore(withLighterThreads(config, problem), problem, profile);
  }
  if (config.kind === 'direct') {
    return config.depthLanes > 1 && depth * columns <= MOST_CACHED_WEIGHTS ? {...config, threads: COMMON_THREADS} : config;
  }
  // Such as the first layer on an RGB image, whose tiles can take longer to compile than all of a model's other shaders.
  const isStem = depth <= DEEPEST_STEM && columns <= WIDEST_STEM;
  return isStem ? {kind: 'direct', rowsPerThread: 1, threads: directThreads(1), depthLanes: 1, splits: 1, loadFusion: 'views'} : config;
}

/** Only a deep product repays the largest tiles. In any other, more and lighter workgroups overlap their stores with others' sums. */
function withLighterThreads(config: GemmConfig, {depth, a}: GemmSizes): GemmConfig {
  if (config.kind !== 'tiled' || config.columnQuads < 2 || config.splits > 1 || !a.vectorized || a.padded || depth >= DEEP) return config;
  const steps = {rowQuads: 2, tileDepth: 16, doubleBuffered: false};
  if (depth < LEAST_DEPTH_OF_WIDE_BLOCKS) return {...config, ...steps, rowThreads: 8, columnThreads: 16, columnQuads: 1};
  return config.rowQuads > 2 ? {...config, ...steps, rowThreads: 16, columnThreads: 8} : config;
}

/** Sixteen copies of a fused store can take half a second to compile. A loop over one copy runs a few percent longer. */
function withLoopedStore(config: GemmConfig, problem: GemmSizes, {threadsToFill}: DeviceProfile): GemmConfig {
  const isBrief = multiplyAdds(problem) <= 16 * TILED_WORK_PER_THREAD * threadsToFill && problem.depth >= SHORTEST_SPLIT;
  return isBrief && config.kind === 'tiled' && config.columnQuads === 2 && config.splits === 1 ? {...config, teams: 1} : config;
}

function fastestConfig(problem: GemmSizes, profile: DeviceProfile): GemmConfig {
  const {rows, columns, depth, a} = problem;
  const isLarge = isLargeProduct(problem, profile);
  // A tile pays for the four loads of a scattered quad once, not once for each four columns.
  const gathersOften = !a.vectorized && rows * columns >= profile.threadsToFill * 2;
  const fitsTiles = rows >= 24 && columns >= 16 && depth >= 16;
  const loadFusion = isLarge ? 'none' : 'views';
  if (!fitsTiles || !(isLarge || gathersOften)) return directConfig(problem, profile, loadFusion);
  return (profile.isLean ? leanConfig : tiledConfig)(problem, profile, loadFusion);
}

/** A tile's rows and columns, then those of one thread's block. */
type Tile = readonly [number, number, number, number];

/** The largest of `sides` that wastes little of its last tile. */
function side(size: number, sides: readonly number[]): number {
  return sides.find(tile => roundUp(size, tile) <= size * 1.1) ??
      sides.find(tile => size > tile / 2 && tile <= 64) ?? sides[sides.length - 1];
}

/** For threads that each sum so many outputs. */
function splitsFor(sums: number, problem: GemmSizes, profile: DeviceProfile): number {
  const threads = problem.batches * problem.rows * problem.columns / sums;
  return clamp(Math.floor(threadsForSlices(problem, profile) / (2 * threads)), 1, mostSplits(problem.depth));
}

function tileFor({batches, rows, columns, depth, a}: GemmSizes, {threadsToFill, productSums}: DeviceProfile): Tile {
  const outputs = batches * rows * columns;
  // Blocks of 8x8 halve the shared loads of 4x4, where enough of them remain to fill the device.
  if (Math.min(rows, columns) <= 32 || outputs * Math.max(5, mostSplits(depth)) < 64 * threadsToFill) {
    return [side(rows, [64, 32]), side(columns, [64, 32, 16]), 4, 4];
  }
  // Most of a shallow product's time is its stores, which more and lighter threads overlap better.
  if (depth <= SHALLOW && a.vectorized) return [64, 64, 8, 4];
  const tileRows = side(rows, [128, 64]);
  if (outputs < 128 * threadsToFill || depth < 256 || side(columns, [128, 64]) === 64) return [tileRows, 64, 8, 8];
  const isRoomy = tileRows === 128 && a.vectorized && !a.padded && productSums >= 128;
  return [tileRows, 128, isRoomy ? 16 : 8, 8];
}

function tiledConfig(problem: GemmSizes, profile: DeviceProfile, loadFusion: LoadFusion): TiledConfig {
  const [tileRows, tileColumns, blockRows, blockColumns] = tileFor(problem, profile);
  const takesShortSteps = blockRows === 8 && problem.depth < 256;
  const config: TiledConfig = {
    kind: 'tiled',
    rowThreads: tileRows / blockRows,
    columnThreads: tileColumns / blockColumns,
    rowQuads: blockRows / 4,
    columnQuads: blockColumns / 4,
    tileDepth: takesShortSteps ? 8 : 16,
    // Shared memory limits how many workgroups run at once, so two pages go only with short steps.
    doubleBuffered: takesShortSteps && blockColumns === 8,
    splits: splitsFor(blockRows * blockColumns, problem, profile),
    loadFusion,
  };
  return tiledSharedBytes(config) <= profile.maxWorkgroupBytes ? config : {...config, tileDepth: 8, doubleBuffered: false};
}

/** No load is in flight while a thread multiplies, so a block is only as large as leaves enough threads to hide that. */
function leanConfig(problem: GemmSizes, profile: DeviceProfile, loadFusion: LoadFusion): LeanConfig {
  const {batches, rows, columns} = problem;
  const isTall = profile.productSums >= 32 && rows > 32 && batches * rows * columns >= 16 * profile.threadsToFill;
  const rowQuads = isTall ? 2 : 1;
  return {
    kind: 'lean', rowThreads: side(rows, isTall ? [128, 64] : [64, 32]) / (4 * rowQuads), columnThreads: side(columns, [64, 32, 16]) / 4,
    rowQuads, columnQuads: 1, splits: splitsFor(16 * rowQuads, problem, profile), loadFusion,
  };
}

function directConfig(problem: GemmSizes, profile: DeviceProfile, loadFusion: LoadFusion): DirectConfig {
  const {batches, rows, columns, depth, a} = problem;
  const {threadsToFill, blockRows} = profile;
  // An element that is loaded by itself has an address of its own, and two rows of them do not fit the fewest registers.
  const rowsPerThread = rows >= 3 && (blockRows === 4 || a.vectorized) ? blockRows : 1;
  const blocks = batches * ceilDiv(rows, rowsPerThread) * ceilDiv(columns, 4);
  const depthQuads = ceilDiv(depth, 4);
  const fitting = Math.min(threadsToFill * 2 / blocks, ceilPowerOfTwo(depthQuads));
  const depthLanes = [32, 8, 2].find(lanes => lanes <= fitting) ?? 1;
  const steps = depthQuads / depthLanes;
  const splits = steps > 16 ? clamp(Math.floor(threadsToFill * 2 / (blocks * depthLanes)), 1, Math.floor(steps / 4)) : 1;
  return {kind: 'direct', rowsPerThread, threads: directThreads(depthLanes), depthLanes, splits, loadFusion};
}

/** Workgroups that share the columns of the same rows each compute those rows. This bounds the work that is repeated. */
const MOST_STAGED_REPEATS = 4;
const MOST_STAGED_LANES = 32;
/** With more steps along the depth, so few workgroups take longer than a second dispatch that fills the device. */
const MOST_STAGED_STEPS = 24;

/** Null where rows do not fit a workgroup, or where another GEMM gains more than a dispatch costs. */
export function stagedLayout(problem: GemmSizes, profile: DeviceProfile): StagedLayout|null {
  const {batches, rows, columns, depth, a} = problem;
  if (batches > 1 || a.along !== 'depth' || !a.vectorized || isLargeProduct(problem, profile)) return null;
  const [depthQuads, columnQuads] = [depth / 4, ceilDiv(columns, 4)];
  // The direct GEMM runs so large an output with no barrier, and barriers take most of a software adapter's time.
  if (ceilDiv(rows, 4) * columnQuads > profile.threadsToFill) return null;
  const groupsToFill = profile.threadsToFill / STAGED_THREADS / 2;
  const rowsPerThread = rows >= groupsToFill && profile.blockRows * depthQuads <= STAGED_QUADS ? profile.blockRows : 1;
  const strips = ceilDiv(rows, rowsPerThread);
  const repeats = clamp(Math.floor(groupsToFill / strips), 1, Math.min(MOST_STAGED_REPEATS, ceilDiv(columnQuads, 4)));
  const columnThreads = ceilDiv(columnQuads, repeats);
  const mostRowThreads = Math.floor(Math.min(STAGED_THREADS / columnThreads, STAGED_QUADS / (depthQuads * rowsPerThread)));
  if (mostRowThreads === 0) return null;
  const rowThreads = clamp(Math.floor(strips / groupsToFill), 1, mostRowThreads);
  const depthLanes = Math.min(Math.floor(STAGED_THREADS / (rowThreads * columnThreads)), depthQuads, MOST_STAGED_LANES);
  return depthQuads <= depthLanes * MOST_STAGED_STEPS ? {rowsPerThread, rowThreads, columnThreads, depthLanes} : null;
}

/** Threads down and across, then each one's quads down and across. */
const TILES = [[8, 16, 4, 2], [16, 16, 2, 2], [16, 8, 2, 2], [8, 8, 2, 2], [8, 16, 2, 1], [16, 16, 1, 1], [16, 8, 1, 1], [8, 8, 1, 1]];
/** Each fits WebGPU's default workgroup memory. */
const LEAN_TILES = [[16, 8, 2, 2], [8, 16, 2, 1], [8, 16, 1, 1]];
const STAGING = [{tileDepth: 16, doubleBuffered: false}, {tileDepth: 8, doubleBuffered: true}];

export function tunableGemm(problem: GemmProblem, profile: DeviceProfile): Tunable<GemmConfig> {
  const {batches, rows, columns, depth, a, b} = problem;
  const describe = ({along, vectorized, padded}: Side): string => `${along}${vectorized ? '4' : ''}${padded ? 'p' : ''}`;
  return {
    key: () => `gemm ${batches}x${rows}x${columns}x${depth} ${describe(a)} ${describe(b)}`,
    classKey: () => `gemm ${[batches, rows, columns, depth].map(near).join('x')} ${describe(a)} ${describe(b)}`,
    candidates: () => candidatesOf(profile, each => defaultGemmConfig(problem, each), each => alternativesFor(problem, each)),
  };
}

function alternativesFor(problem: GemmProblem, profile: DeviceProfile): GemmConfig[] {
  const {batches, rows, columns, depth} = problem;
  const {loadFusion} = defaultGemmConfig(problem, profile);
  const splitChoices = (threads: number): number[] =>
      [1, clamp(Math.floor(profile.threadsToFill / (2 * threads)), 1, mostSplits(depth))];
  const configs = [fastestConfig(problem, profile), fastestConfig(problem, withoutSlices(profile))];
  const suits = ([rowThreads, columnThreads, rowQuads, columnQuads]: readonly number[]): boolean =>
      rowThreads * rowQuads * 4 < rows * 2 && columnThreads * columnQuads * 4 < columns * 2;
  for (const [rowThreads, columnThreads, rowQuads, columnQuads] of profile.isLean ? LEAN_TILES.filter(suits) : []) {
    const splits = splitsFor(16 * rowQuads * columnQuads, problem, profile);
    configs.push({kind: 'lean', rowThreads, columnThreads, rowQuads, columnQuads, splits, loadFusion});
  }
  // A tuning file may name the largest tile with a looped store, also where lighter threads are the default.
  if (isLargeProduct(problem, profile)) configs.push(...middleCandidates(profile), withLoopedStore(configs[0], problem, profile));
  for (const [rowThreads, columnThreads, rowQuads, columnQuads] of TILES.filter(suits)) {
    for (const staging of STAGING) {
      for (const splits of splitChoices(batches * rows * columns / (16 * rowQuads * columnQuads))) {
        const config = {kind: 'tiled', rowThreads, columnThreads, rowQuads, columnQuads, ...staging, splits, loadFusion} as const;
        if (tiledSharedBytes(config) <= profile.maxWorkgroupBytes) configs.push(config);
      }
    }
  }
  for (const rowsPerThread of rows > 1 ? [1, 4] as const : [1] as const) {
    for (const depthLanes of [1, 2, 8, 32].filter(lanes => lanes <= ceilPowerOfTwo(depth / 4))) {
      for (const splits of splitChoices(batches * ceilDiv(rows, rowsPerThread) * ceilDiv(columns, 4) * depthLanes)) {
        configs.push({kind: 'direct', rowsPerThread, threads: directThreads(depthLanes), depthLanes, splits, loadFusion});
      }
    }
  }
  return configs;
}
