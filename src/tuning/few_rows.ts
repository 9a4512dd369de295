/** The variants of the product of a few rows with packed weights: the default for a shape and a device, and those worth timing. */
import {ceilPowerOfTwo, clamp, floorPowerOfTwo} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {FewRows, FewRowsConfig} from '../programs/packed/few_rows';
import {elementsPerChunk} from '../programs/packed/formats';
import {candidatesOf} from './candidates';
import {near, type Tunable} from './choices';

/** More rows fill a tile of the GEMM, which unpacks each element once for all of them. */
export const MOST_FEW_ROWS = 23;
/** The floats of the least shared memory that a device has. */
const MOST_PARTIALS = 4096;
/** Streaming needs loads in flight from several times the threads that keep the arithmetic busy. */
export const STREAMING_FACTOR = 4;
/** Fewer would read a row in pieces that are too short for memory. */
export const LEAST_LANES_ALONG_DEPTH = 16;
const LANES = [4, 8, 16, 32, 64, 128];
/** Up to this many multiplications for each thread that fills the device, a product takes about as long as a dispatch does to start. */
const BRIEF_WORK_PER_THREAD = 256;

function elementsOf({weights}: FewRows): number {
  return weights.reduce((sum, {size}) => sum + size, 0);
}

/** A block across more columns has no room for a second set of sums. */
function hasNarrowBlocks({along, weights}: FewRows): boolean {
  return along === 'depth' || elementsPerChunk(weights[0].format) <= 8;
}

export function canShareDispatch(a: FewRows, b: FewRows): boolean {
  return a.rows === b.rows && a.along === b.along && a.weights[0].format === b.weights[0].format && hasNarrowBlocks(a);
}

/** Each block then squares and scales the rows for itself, which at most triples its multiplications. A pair costs a quarter as much. */
export function gainsFromNormalizing(product: FewRows, {threadsToFill}: DeviceProfile): boolean {
  const share = product.weights.length > 1 ? 1 / 4 : 1;
  return hasNarrowBlocks(product) && share * product.rows * elementsOf(product) <= BRIEF_WORK_PER_THREAD * threadsToFill;
}

function configOf(product: FewRows, blockColumns: number, wantedLanes: number, profile: DeviceProfile): FewRowsConfig {
  const {rows, depth, along, weights, norm} = product;
  const floatsPerRow = blockColumns * weights.length + (norm === null ? 0 : 1);
  const mostRows = clamp(floorPowerOfTwo(profile.packedSums / (blockColumns * weights.length)), 1, 4);
  const blockRows = Math.min(ceilPowerOfTwo(rows), mostRows, floorPowerOfTwo(MOST_PARTIALS / 128 / floatsPerRow));
  const threads = Math.min(256, floorPowerOfTwo(MOST_PARTIALS / (blockRows * floatsPerRow)));
  // Along the depth, four blocks still share each load of activations. Across, two chunks make the 32 bytes that memory delivers.
  const [steps, leastBlocks] = along === 'depth' ? [depth / elementsPerChunk(weights[0].format), 4] : [depth, 2];
  const lanes = clamp(Math.min(wantedLanes, ceilPowerOfTwo(steps)), LANES[0], threads / leastBlocks);
  return {threads, blockRows, blockColumns, lanes, ...profile.packedColumns !== null && {columnsPerLoop: profile.packedColumns}};
}

function blockWidthsOf({depth, along, weights}: FewRows): number[] {
  return along === 'outer' ? [elementsPerChunk(weights[0].format)] : weights[0].size / depth % 4 === 0 ? [1, 4] : [1];
}

export function defaultFewRowsConfig(product: FewRows, profile: DeviceProfile): FewRowsConfig {
  const {threadsToFill} = profile;
  const {rows, depth, along, weights, norm} = product;
  const [narrow, wide = narrow] = blockWidthsOf(product);
  const elements = weights[0].size;
  const wantedThreads = STREAMING_FACTOR * threadsToFill;
  // A wide block loads activations a quarter as often, but leaves a quarter as many threads. Small codes also share their scaling.
  const leastOutputs = threadsToFill / (['uint4', 'uint2'].includes(weights[0].format) ? 32 : 16);
  const blockColumns = norm !== null || rows * elements / depth >= leastOutputs ? wide : narrow;
  const lanes = floorPowerOfTwo(wantedThreads * blockColumns * depth / elements);
  return configOf(product, blockColumns, along === 'depth' ? Math.max(lanes, LEAST_LANES_ALONG_DEPTH) : lanes, profile);
}

export function tunableFewRows(product: FewRows, profile: DeviceProfile): Tunable<FewRowsConfig> {
  const {rows, depth, along, weights, norm} = product;
  const keyOf = (count: number|string): string =>
      `fewRows ${count}x${weights.map(({size}) => size / depth).join('+')}x${depth} ${along} ${weights[0].format}`;
  return {
    key: () => keyOf(rows),
    classKey: () => keyOf(near(rows)),
    traits: norm === null ? '' : ' normalized',
    candidates: () => candidatesOf(profile, each => defaultFewRowsConfig(product, each),
        each => blockWidthsOf(product).flatMap(blockColumns => LANES.map(lanes => configOf(product, blockColumns, lanes, each)))),
  };
}
