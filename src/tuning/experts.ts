/** The variants of the experts' products. They are not tuned, as a trial would route by arbitrary bits. */
import {ceilDiv, ceilPowerOfTwo, clamp, floorPowerOfTwo} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {GroupedProblem} from '../programs/experts/grouped';
import {type ExpertProduct, resultShapeOf} from '../programs/experts/product';
import {STREAMING_THREADS, type StreamingConfig} from '../programs/experts/streamed';
import {type HalfConfig, HalfLayout} from '../programs/gemm/half/gemm';
import type {LeanConfig} from '../programs/gemm/lean';
import type {TiledConfig} from '../programs/gemm/tiled';
import {elementsPerChunk} from '../programs/packed/formats';
import type {Unpacking} from '../programs/packed/unpack';
import {LEAST_LANES_ALONG_DEPTH, STREAMING_FACTOR} from './few_rows';
import {matrixConfig} from './matrices';

/** On average. With more, reading a matrix again for each pair costs more than the empty rows of its tile. */
const MOST_STREAMED_PAIRS_PER_EXPERT = 3;
/** They read 128 adjacent bytes. */
const LANES_OF_PAIR = 8;

export function gainsFromStreaming(tokens: number, k: number, allExperts: number): boolean {
  return tokens * k <= MOST_STREAMED_PAIRS_PER_EXPERT * allExperts;
}

export function streamingConfig(product: ExpertProduct, {format}: Unpacking, profile: DeviceProfile): StreamingConfig {
  const {k, columns, depth, mixes} = product;
  const blocks = resultShapeOf(product)[0] * ceilDiv(columns, 4);
  const lanes = clamp(floorPowerOfTwo(ceilDiv(STREAMING_FACTOR * profile.threadsToFill, blocks)), LEAST_LANES_ALONG_DEPTH,
      STREAMING_THREADS / 4);
  const pairLanes = mixes ? Math.min(ceilPowerOfTwo(k), lanes / LANES_OF_PAIR) : 1;
  const depthLanes = clamp(ceilPowerOfTwo(depth / elementsPerChunk(format)), 4, lanes / pairLanes);
  return {depthLanes, pairLanes, ...profile.packedColumns !== null && {columnsPerLoop: profile.packedColumns}};
}

/** Half of each expert's last tile is empty, so a tile has fewer rows than an expert has pairs. */
function wantedRows({tokens, k, allExperts}: ExpertProduct): number {
  const pairs = tokens * k / allExperts;
  return pairs < 24 ? 16 : pairs < 96 ? 32 : pairs < 384 ? 64 : 128;
}

export interface Tiling<Config> {
  readonly rows: number;
  readonly config: Config;
}

export function groupedTiling(product: ExpertProduct, {isLean, productSums}: DeviceProfile): Tiling<TiledConfig|LeanConfig> {
  const rows = Math.min(wantedRows(product), productSums >= 32 ? 128 : 64);
  const rowQuads = rows >= 64 && productSums >= 32 ? 2 : 1;
  const columnQuads = rows === 128 && productSums >= 64 ? 2 : 1;
  const block = {
    rowThreads: rows / 4 / rowQuads, columnThreads: 16 / columnQuads, rowQuads, columnQuads, splits: 1, loadFusion: 'none',
  } as const;
  return {rows, config: isLean ? {kind: 'lean', ...block} : {kind: 'tiled', ...block, tileDepth: 16, doubleBuffered: false}};
}

export function matrixTiling(product: ExpertProduct, weight: Unpacking|null, profile: DeviceProfile): Tiling<HalfConfig> {
  const problem = new GroupedProblem(product, wantedRows(product));
  const config = {...matrixConfig(problem, weight, profile), splits: 1};
  return {rows: new HalfLayout(problem, config).rows, config};
}
