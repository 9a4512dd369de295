/** Decides whether a product gains from f16 operands, and picks its tiles. */
import {ceilDiv, clamp, product, roundUp} from '../arithmetic';
import type {DeviceProfile, MatrixUnits} from '../device_profile';
import {type GemmSides, type HalfConfig, HalfLayout} from '../programs/gemm/half/gemm';
import {type GemmProblem, multiplyAdds, type SideName} from '../programs/gemm/problem';
import {candidatesOf} from './candidates';
import type {Tunable} from './choices';
import {threadsForSlices, tunableGemm, withoutSlices} from './gemm';

/** Largest first: subgroups down and across, then each one's matrices down and across. */
const MATRIX_TILES = [[2, 4, 4, 4], [2, 2, 4, 4], [2, 2, 4, 2], [2, 2, 2, 2]];
/** Threads down and across. */
const THREAD_TILES = [[16, 8], [8, 8]];
const MOST_THREADS = 256;
const SHORTEST_SPLIT = 512;
/** Of the device. With fewer threads, a smaller tile is faster. */
export const LEAST_FILL = 0.5;
/** Halving an element moves 6 bytes through memory, and saves 2 bytes of cache traffic and a rounding in each of its loads. */
const LEAST_LOADS_TO_HALVE = 6;

/** `elements` counts both operands. */
export function gainsFromHalves({batches, rows, columns, depth}: GemmProblem, elements: number, {mixedPrecision}: DeviceProfile): boolean {
  const work = batches * rows * columns * depth;
  return mixedPrecision !== null && work >= mixedPrecision.leastWork && work >= mixedPrecision.leastReuse * elements;
}

/** Whether an operand is best rounded once, into a temporary. Its elements are adjacent for the length of its last axis. */
export function gainsFromHalving(problem: GemmProblem, config: HalfConfig, name: SideName, shape: readonly number[]): boolean {
  const {rows, columns} = new HalfLayout(problem, config);
  const [side, usesPerLoad] = name === 'A' ? [problem.a, columns] : [problem.b, rows];
  const hasWholeOctets = side.vectorized && shape[shape.length - 1] % 8 === 0;
  return hasWholeOctets && multiplyAdds(problem) >= LEAST_LOADS_TO_HALVE * usesPerLoad * product(shape);
}

/** The last always fits. A second page of tiles lost on an H100 at every size, because fewer workgroups then run at once. */
function tilesOf(problem: GemmSides, profile: DeviceProfile): HalfConfig[] {
  const matrixUnits = profile.mixedPrecision?.matrixUnits ?? null;
  return fitting(problem, profile.maxWorkgroupBytes, matrixUnits !== null ? matrixTiles(MATRIX_TILES, matrixUnits) :
      THREAD_TILES.map(([rowUnits, columnUnits]) =>
          ({matrixUnits, rowUnits, columnUnits, blockRows: 8, blockColumns: 8, tileDepth: 32, splits: 1})));
}

export function matrixTiles(tiles: readonly (readonly number[])[], matrixUnits: MatrixUnits): HalfConfig[] {
  const {rows, columns, depth} = matrixUnits.shape;
  return tiles.map(([rowUnits, columnUnits, down, across]) =>
      ({matrixUnits, rowUnits, columnUnits, blockRows: down * rows, blockColumns: across * columns, tileDepth: depth * 2, splits: 1}));
}

export function fitting(problem: GemmSides, mostBytes: number, configs: readonly HalfConfig[]): HalfConfig[] {
  return configs.filter(config => {
    const {threads, sharedBytes} = new HalfLayout(problem, config);
    return threads <= MOST_THREADS && sharedBytes <= mostBytes;
  });
}

function threadsOf(problem: GemmSides, config: HalfConfig): number {
  const {rows, columns, threads} = new HalfLayout(problem, config);
  return problem.batches * ceilDiv(problem.rows, rows) * ceilDiv(problem.columns, columns) * threads;
}

function withSplits(problem: GemmSides, config: HalfConfig, profile: DeviceProfile): HalfConfig {
  const threadsToFill = threadsForSlices(problem, profile);
  const threads = threadsOf(problem, config);
  const splits = clamp(Math.floor(threadsToFill / threads), 1, Math.max(1, Math.floor(problem.depth / SHORTEST_SPLIT)));
  return threads * 4 >= threadsToFill ? config : {...config, splits};
}

function fillOf(problem: GemmSides, config: HalfConfig, {threadsToFill}: DeviceProfile): number {
  return threadsOf(problem, config) / threadsToFill;
}

/** The first tile that wastes little and leaves enough workgroups to fill the device, or else the last. */
export function firstThatSuits(
    problem: GemmSides, tiles: readonly HalfConfig[], profile: DeviceProfile,
    leastFillOf: (config: HalfConfig) => number = () => LEAST_FILL): HalfConfig {
  const suits = (config: HalfConfig): boolean => {
    const {rows, columns} = new HalfLayout(problem, config);
    return roundUp(problem.rows, rows) * roundUp(problem.columns, columns) <= problem.rows * problem.columns * 1.2 &&
        fillOf(problem, config, profile) >= leastFillOf(config);
  };
  return withSplits(problem, tiles.find(suits) ?? tiles[tiles.length - 1], profile);
}

export function defaultHalfConfig(problem: GemmSides, profile: DeviceProfile): HalfConfig {
  const tiles = tilesOf(problem, profile)
      .filter(config => config.columnUnits <= config.rowUnits || (fillOf(problem, config, profile) >= 2 && problem.depth >= 1024));
  return firstThatSuits(problem, tiles, profile);
}

/** All its candidates use f16, so tuning never changes a product's precision. */
export function tunableHalfGemm(problem: GemmProblem, profile: DeviceProfile): Tunable<HalfConfig> {
  return {
    key: () => `f16 ${tunableGemm(problem, profile).key()}`,
    candidates: () => candidatesOf(profile, each => defaultHalfConfig(problem, each), each => tilesOf(problem, each)
        .flatMap(config => [config, withSplits(problem, config, each), withSplits(problem, config, withoutSlices(each))])),
  };
}
