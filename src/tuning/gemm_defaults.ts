/** Picks a GEMM variant from the shape and the device. */
import {ceilDiv, ceilPowerOfTwo, clamp, floorPowerOfTwo} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {DirectConfig} from '../programs/gemm/direct';
import type {GemmProblem} from '../programs/gemm/problem';
import {type TiledConfig, tiledSharedBytes} from '../programs/gemm/tiled';

export type GemmConfig = TiledConfig|DirectConfig;

/** Below this many multiplications for each thread that fills the device, latency matters more than reuse. */
const TILED_WORK_PER_THREAD = 2048;

export function defaultGemmConfig(problem: GemmProblem, profile: DeviceProfile): GemmConfig {
  const {batches, rows, columns, depth} = problem;
  const isLarge = batches * rows * columns * depth >= TILED_WORK_PER_THREAD * profile.threadsToFill;
  return isLarge && rows >= 24 && columns >= 24 && depth >= 16 ? tiledConfig(problem, profile) : directConfig(problem, profile, isLarge);
}

function tiledConfig({batches, rows, columns, depth}: GemmProblem, profile: DeviceProfile): TiledConfig {
  const wanted = profile.threadsToFill / 2;
  const outputs = batches * rows * columns;
  const side = (size: number): number => [128, 64].find(tile => ceilDiv(size, tile) * tile <= size * 1.15) ?? (size > 32 ? 64 : 32);
  const [tileRows, tileColumns] = outputs / 64 >= wanted ? [side(rows), side(columns)] : [Math.min(side(rows), 64), Math.min(side(columns), 64)];
  const quads = outputs / 64 >= wanted && tileRows * tileColumns >= 8192 ? 2 : 1;
  const threads = outputs / (16 * quads * quads);
  const config: TiledConfig = {
    kind: 'tiled',
    rowThreads: tileRows / 4 / quads,
    columnThreads: tileColumns / 4 / quads,
    rowQuads: quads,
    columnQuads: quads,
    tileDepth: 16,
    doubleBuffered: true,
    splits: clamp(Math.floor(profile.threadsToFill * 2 / threads), 1, Math.max(1, Math.floor(depth / 256))),
    loadFusion: 'none',
  };
  return [config, {...config, doubleBuffered: false}].find(c => tiledSharedBytes(c) <= profile.maxWorkgroupBytes) ??
      {...config, doubleBuffered: false, tileDepth: 8};
}

function directConfig({batches, rows, columns, depth, a}: GemmProblem, profile: DeviceProfile, isLarge: boolean): DirectConfig {
  const wanted = profile.threadsToFill;
  const quads = batches * rows * ceilDiv(columns, 4);
  const depthQuads = ceilDiv(depth, 4);
  const reuses = quads * Math.max(1, depthQuads / 4) >= wanted * 2 || a.along === 'outer';
  const rowsPerThread = rows >= 3 && reuses ? 4 : 1;
  const blocks = ceilDiv(quads, rowsPerThread);
  const depthLanes = clamp(Math.min(floorPowerOfTwo(wanted / blocks), ceilPowerOfTwo(depthQuads / 2)), 1, 32);
  const steps = depthQuads / depthLanes;
  const splits = steps > 16 ? clamp(Math.floor(wanted * 2 / (blocks * depthLanes)), 1, Math.floor(steps / 4)) : 1;
  return {kind: 'direct', rowsPerThread, threads: depthLanes > 16 ? 256 : 128, depthLanes, splits, loadFusion: isLarge ? 'none' : 'views'};
}
