/** The GEMM variants worth timing for a shape. */
import {ceilDiv, ceilPowerOfTwo, clamp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {GemmProblem, Side} from '../programs/gemm/problem';
import {tiledSharedBytes} from '../programs/gemm/tiled';
import {nameOf, type Tunable} from './choices';
import {defaultGemmConfig, directThreads, type GemmConfig, mostSplits} from './gemm_defaults';

/** Threads down and across, then each one's quads down and across. */
const TILES = [[8, 16, 4, 2], [16, 16, 2, 2], [16, 8, 2, 2], [8, 8, 2, 2], [8, 16, 2, 1], [16, 16, 1, 1], [16, 8, 1, 1], [8, 8, 1, 1]];
const STAGING = [{tileDepth: 16, doubleBuffered: false}, {tileDepth: 8, doubleBuffered: true}];

export function tunableGemm(problem: GemmProblem, profile: DeviceProfile): Tunable<GemmConfig> {
  const {batches, rows, columns, depth, a, b} = problem;
  const describe = ({along, vectorized, padded}: Side): string => `${along}${vectorized ? '4' : ''}${padded ? 'p' : ''}`;
  return {
    key: () => `gemm ${batches}x${rows}x${columns}x${depth} ${describe(a)} ${describe(b)}`,
    candidates: () => candidatesFor(problem, profile),
  };
}

function candidatesFor(problem: GemmProblem, profile: DeviceProfile): GemmConfig[] {
  const {batches, rows, columns, depth} = problem;
  const preset = defaultGemmConfig(problem, profile);
  const {loadFusion} = preset;
  const splitsFor = (threads: number): number[] =>
      [1, clamp(Math.floor(profile.threadsToFill / (2 * threads)), 1, mostSplits(depth))];
  const configs = [preset];
  for (const [rowThreads, columnThreads, rowQuads, columnQuads] of TILES) {
    if (rowThreads * rowQuads * 4 >= rows * 2 || columnThreads * columnQuads * 4 >= columns * 2) continue;
    for (const staging of STAGING) {
      for (const splits of splitsFor(batches * rows * columns / (16 * rowQuads * columnQuads))) {
        const config = {kind: 'tiled', rowThreads, columnThreads, rowQuads, columnQuads, ...staging, splits, loadFusion} as const;
        if (tiledSharedBytes(config) <= profile.maxWorkgroupBytes) configs.push(config);
      }
    }
  }
  for (const rowsPerThread of rows > 1 ? [1, 4] as const : [1] as const) {
    for (const depthLanes of [1, 2, 8, 32].filter(lanes => lanes <= ceilPowerOfTwo(depth / 4))) {
      for (const splits of splitsFor(batches * ceilDiv(rows, rowsPerThread) * ceilDiv(columns, 4) * depthLanes)) {
        configs.push({kind: 'direct', rowsPerThread, threads: directThreads(depthLanes), depthLanes, splits, loadFusion});
      }
    }
  }
  return [...new Map(configs.map(config => [nameOf(config), config])).values()];
}
