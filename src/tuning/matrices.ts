/**
 * Decides whether a product of a float16 or quantized model gains from subgroup matrices, and picks its tiles. They are not tuned, as a
 * trial reads arbitrary bits, on which these programs take their slow ways.
 */
import type {DeviceProfile, MatrixUnits} from '../device_profile';
import type {GemmSides, HalfConfig} from '../programs/gemm/half/gemm';
import {MOST_PEAK_BYTES} from '../programs/gemm/half/line_scales';
import {isPlainHalves} from '../programs/gemm/half/octets';
import {type GemmSizes, multiplyAdds} from '../programs/gemm/problem';
import type {Unpacking} from '../programs/packed/unpack';
import {MOST_FEW_ROWS} from './few_rows';
import {firstThatSuits, fitting, LEAST_FILL, matrixTiles} from './half';

/**
 * As in half.ts. On an H100 few rows and many columns win, as an element of A costs more to stage than one of B. Small blocks leave
 * room for more subgroups, which hide the time of the stores. The third is for devices with too many lanes for eight subgroups.
 */
const TILES = [[1, 4, 4, 4], [2, 4, 2, 2], [2, 2, 2, 4], [2, 2, 2, 2]];
/** Where B is dequantized, more rows share that work, and then more columns that of rounding A. */
const TILES_OF_CODES = [[2, 4, 4, 4], [4, 2, 2, 4], [2, 4, 2, 2], [2, 2, 2, 2]];
/** With less, the largest tile spends its time on storing. */
const LEAST_DEPTH_OF_LARGEST = 512;
/** For each thread that fills the device. With fewer multiply-adds, latency matters more than arithmetic. */
const LEAST_WORK_PER_THREAD = 1024;
/** A thread with more sums is heavy: it takes twice the registers. */
const MOST_LIGHT_SUMS = 64;
/** So a little over half as many of them fill the device. */
const HEAVY_SHARE = 0.52;
const LEAST_COLUMNS = 24;
/** A shallower product spends its time on its stores, which the float32 programs do sooner. */
const LEAST_DEPTH = 32;

export function gainsFromMatrices(problem: GemmSizes, threadsToFill: number): boolean {
  const {rows, columns, depth} = problem;
  return rows > MOST_FEW_ROWS && columns >= LEAST_COLUMNS && depth >= LEAST_DEPTH &&
      multiplyAdds(problem) >= LEAST_WORK_PER_THREAD * threadsToFill;
}

export function matrixConfig(problem: GemmSides, weight: Unpacking|null, profile: DeviceProfile): HalfConfig {
  const units = profile.matrixUnits as MatrixUnits;
  const mayBeLargest = weight !== null && problem.depth >= LEAST_DEPTH_OF_LARGEST;
  const tiles = matrixTiles(weight !== null && !isPlainHalves(weight) ? TILES_OF_CODES : TILES.slice(mayBeLargest ? 0 : 1), units);
  const inRegisters = tiles.filter(({blockRows, blockColumns}, i) =>
      blockRows * blockColumns <= profile.productSums * units.lanes.min || i === tiles.length - 1);
  return firstThatSuits(problem, fitting(problem, profile.maxWorkgroupBytes - MOST_PEAK_BYTES, inRegisters), profile,
      ({blockRows, blockColumns}) => LEAST_FILL * (blockRows * blockColumns > MOST_LIGHT_SUMS * units.lanes.max ? HEAVY_SHARE : 1));
}
