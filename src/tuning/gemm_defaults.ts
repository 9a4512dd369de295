/** Picks a GEMM variant from the shape and the device. */
import {ceilDiv, ceilPowerOfTwo, clamp, roundUp} from '../arithmetic';
import {BASELINE_PROFILE, type DeviceProfile} from '../device_profile';
import type {DirectConfig} from '../programs/gemm/direct';
import type {GemmProblem} from '../programs/gemm/problem';
import {type TiledConfig, tiledSharedBytes} from '../programs/gemm/tiled';
import type {LoadFusion} from '../programs/program';

export type GemmConfig = TiledConfig|DirectConfig;

/** Below this many multiplications for each thread that fills the device, latency matters more than reuse. */
const TILED_WORK_PER_THREAD = 1024;
/** A split costs a second dispatch, and a write and a read of every partial result. */
export const SHORTEST_SPLIT = 128;

export function defaultGemmConfig(problem: GemmProblem, profile: DeviceProfile): GemmConfig {
  const {batches, rows, columns, depth, a} = problem;
  const isLarge = batches * rows * columns * depth >= TILED_WORK_PER_THREAD * profile.threadsToFill;
  // A tile pays for the four loads of a scattered quad once, not once for each four columns.
  const gathersOften = !a.vectorized && rows * columns >= profile.threadsToFill * 2;
  const fitsTiles = rows >= 24 && columns >= 16 && depth >= 16;
  const loadFusion = isLarge ? 'none' : 'views';
  return (fitsTiles && (isLarge || gathersOften) ? tiledConfig : directConfig)(problem, profile, loadFusion);
}

function tiledConfig({batches, rows, columns, depth, a}: GemmProblem, profile: DeviceProfile, loadFusion: LoadFusion): TiledConfig {
  const {threadsToFill} = profile;
  const outputs = batches * rows * columns;
  const mostSplits = Math.max(1, Math.floor(depth / SHORTEST_SPLIT));
  // Blocks of 8x8 halve the shared loads of 4x4, where enough of them remain to fill the device.
  const quads = Math.min(rows, columns) > 32 && outputs * Math.max(5, mostSplits) >= 64 * threadsToFill ? 2 : 1;
  const side = (size: number, sides: readonly number[]): number =>
      sides.find(tile => roundUp(size, tile) <= size * 1.1) ?? sides.find(tile => size > tile / 2 && tile <= 64) ?? sides[sides.length - 1];
  const isShallow = quads === 2 && depth <= 64 && a.vectorized;
  const tileRows = side(rows, quads === 1 ? [64, 32] : isShallow ? [64] : [128, 64]);
  const isHuge = outputs >= 128 * threadsToFill && depth >= 256;
  const tileColumns = side(columns, quads === 1 ? [64, 32, 16] : isHuge ? [128, 64] : [64]);
  // Blocks of 16x8 need about 200 registers a thread, which only a large device is known to have.
  const rowQuads =
      tileRows * tileColumns === 128 * 128 && a.vectorized && !a.padded && threadsToFill > BASELINE_PROFILE.threadsToFill ? 4 : quads;
  const threads = outputs / (16 * rowQuads * quads);
  const config = {
    kind: 'tiled',
    rowThreads: tileRows / 4 / rowQuads,
    columnThreads: tileColumns / 4 / quads,
    rowQuads,
    columnQuads: quads,
    // Shared memory limits how many workgroups run at once, so two pages go with half the depth.
    ...quads === 2 && depth < 256 && !isShallow ? {tileDepth: 8, doubleBuffered: true} : {tileDepth: 16, doubleBuffered: false},
    splits: clamp(Math.floor(threadsToFill / (2 * threads)), 1, mostSplits),
    loadFusion,
  } as const;
  return tiledSharedBytes(config) <= profile.maxWorkgroupBytes ? config : {...config, tileDepth: 8, doubleBuffered: false};
}

function directConfig({batches, rows, columns, depth}: GemmProblem, {threadsToFill}: DeviceProfile, loadFusion: LoadFusion): DirectConfig {
  const rowsPerThread = rows >= 3 ? 4 : 1;
  const blocks = batches * ceilDiv(rows, rowsPerThread) * ceilDiv(columns, 4);
  const depthQuads = ceilDiv(depth, 4);
  // Few lane counts make few shaders, which a first frame must compile.
  const fitting = Math.min(threadsToFill * 2 / blocks, ceilPowerOfTwo(depthQuads));
  const depthLanes = [32, 8, 2].find(lanes => lanes <= fitting) ?? 1;
  const steps = depthQuads / depthLanes;
  const splits = steps > 16 ? clamp(Math.floor(threadsToFill * 2 / (blocks * depthLanes)), 1, Math.floor(steps / 4)) : 1;
  return {kind: 'direct', rowsPerThread, threads: depthLanes === 32 ? 256 : 64, depthLanes, splits, loadFusion};
}
