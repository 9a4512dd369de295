/** Decides whether a product of 8-bit integers gains from multiplying four at a time, and picks its tiles. */
import {clamp, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {ByteGemmConfig} from '../programs/gemm/bytes/gemm';
import type {GemmProblem, GemmSizes} from '../programs/gemm/problem';
import {candidatesOf} from './candidates';
import type {Tunable} from './choices';
import {isLargeProduct, threadsForSlices, tunableGemm} from './gemm';

type Tile = Pick<ByteGemmConfig, 'rowThreads'|'columnThreads'|'rowQuads'|'columnQuads'>;

/** From threads down and across, then each one's quads down and across. */
function tilesOf(rows: readonly (readonly number[])[]): Tile[] {
  return rows.map(([rowThreads, columnThreads, rowQuads, columnQuads]) => ({rowThreads, columnThreads, rowQuads, columnQuads}));
}

/** The first reuse their loads most. */
const DEFAULT_TILES = tilesOf([[16, 16, 1, 1], [8, 16, 1, 1], [16, 8, 1, 1], [16, 4, 1, 1]]);
/** On an H100 these are no faster at any size. They read shared memory less, which may gain elsewhere. */
const LARGER_BLOCKS = tilesOf([[16, 16, 2, 2], [8, 16, 2, 1]]);

/** A split costs a second dispatch, and a write and a read of every partial result. */
const SHORTEST_SPLIT = 256;
/** Halving the depth gains about what its dispatch costs. */
const FEWEST_SPLITS = 3;
/** How much of its work a tile may spend past the edges, beyond what the tightest one does. */
const MOST_WASTE = 1.15;

/** A shallower product spends its time on its stores, and a narrower one leaves most of a tile empty. */
export function gainsFromByteDots(problem: GemmSizes, profile: DeviceProfile): boolean {
  return isLargeProduct(problem, profile) && problem.rows >= 24 && problem.columns >= 16 && problem.depth >= 64;
}

function sumsOf({rowQuads, columnQuads}: Tile): number {
  return 16 * rowQuads * columnQuads;
}

/** With those past the edges. */
function outputsOf({batches, rows, columns}: GemmSizes, tile: Tile): number {
  return batches * roundUp(rows, 4 * tile.rowThreads * tile.rowQuads) * roundUp(columns, 4 * tile.columnThreads * tile.columnQuads);
}

function configOf(problem: GemmSizes, tile: Tile, isUnrolled: boolean, profile: DeviceProfile): ByteGemmConfig {
  const {depth} = problem;
  const threads = outputsOf(problem, tile) / sumsOf(tile);
  const splits = clamp(Math.floor(threadsForSlices(problem, profile) / (2 * threads)), 1, Math.max(Math.floor(depth / SHORTEST_SPLIT), 1));
  // A small block has little work between two barriers.
  const isDeep = sumsOf(tile) === 16 && roundUp(depth, 64) <= depth * MOST_WASTE;
  // A thread keeps totals for each block that it stages, and a small GPU has registers for one of each side.
  const tileDepth = Math.min(isDeep ? 64 : 32, isUnrolled ? Infinity : 4 * Math.min(tile.rowThreads, tile.columnThreads));
  return {...tile, tileDepth, isUnrolled, splits: splits < FEWEST_SPLITS ? 1 : splits, loadFusion: 'none'};
}

/** For any size. It compiles soonest, and all of a model's products can share its shader. */
export function generalByteConfig(problem: GemmSizes, profile: DeviceProfile): ByteGemmConfig {
  return {...configOf(problem, DEFAULT_TILES[0], false, profile), tileDepth: 64};
}

function withLittleWaste(problem: GemmSizes, tiles: readonly Tile[]): Tile[] {
  const fewest = Math.min(...tiles.map(tile => outputsOf(problem, tile)));
  return tiles.filter(tile => outputsOf(problem, tile) <= fewest * MOST_WASTE);
}

export function defaultByteConfig(problem: GemmSizes, profile: DeviceProfile): ByteGemmConfig {
  return configOf(problem, withLittleWaste(problem, DEFAULT_TILES)[0], !profile.isLean, profile);
}

export function tunableByteGemm(problem: GemmProblem, profile: DeviceProfile): Tunable<ByteGemmConfig> {
  const plain = tunableGemm(problem, profile);
  return {
    key: () => `bytes ${plain.key()}`,
    classKey: () => `bytes ${plain.classKey?.()}`,
    candidates: () => candidatesOf(profile, each => defaultByteConfig(problem, each), each =>
        withLittleWaste(problem, [...LARGER_BLOCKS, ...DEFAULT_TILES]).map(tile => configOf(problem, tile, true, each))),
  };
}
