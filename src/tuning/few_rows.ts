/** The variants of the product of a few rows with a packed weight: the default for a shape and a device, and those worth timing. */
import {ceilPowerOfTwo, clamp, floorPowerOfTwo} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {FewRows, FewRowsConfig} from '../programs/packed/few_rows';
import {elementsPerChunk} from '../programs/packed/formats';
import {nameOf, type Tunable} from './choices';

/** With more rows, unpacking a weight once into a tile is worth a barrier. */
export const MOST_FEW_ROWS = 8;
/** The floats of the least shared memory that a device has. */
const MOST_PARTIALS = 4096;
/** Streaming needs loads in flight from several times the threads that keep the arithmetic busy. */
const STREAMING_FACTOR = 4;
const LANES = [4, 8, 16, 32, 64, 128];

function configOf({rows, depth, along, weight}: FewRows, blockColumns: number, wantedLanes: number): FewRowsConfig {
  const blockRows = Math.min(ceilPowerOfTwo(rows), 4, MOST_PARTIALS / 128 / blockColumns);
  const threads = Math.min(256, MOST_PARTIALS / (blockRows * blockColumns));
  // Along the depth, four blocks still share each load of activations. Across, two chunks make the 32 bytes that memory delivers.
  const [steps, leastBlocks] = along === 'depth' ? [depth / elementsPerChunk(weight.format), 4] : [depth, 2];
  return {threads, blockRows, blockColumns, lanes: clamp(Math.min(wantedLanes, ceilPowerOfTwo(steps)), LANES[0], threads / leastBlocks)};
}

function blockWidthsOf({columns, along, weight}: FewRows): number[] {
  return along === 'outer' ? [elementsPerChunk(weight.format)] : columns % 4 === 0 ? [1, 4] : [1];
}

export function defaultFewRowsConfig(product: FewRows, {threadsToFill}: DeviceProfile): FewRowsConfig {
  const {rows, columns, weight} = product;
  const [narrow, wide = narrow] = blockWidthsOf(product);
  const wantedThreads = STREAMING_FACTOR * threadsToFill;
  // A wide block loads activations a quarter as often, but leaves a quarter as many threads.
  const blockColumns = rows * weight.size / elementsPerChunk(weight.format) >= 2 * wantedThreads ? wide : narrow;
  return configOf(product, blockColumns, floorPowerOfTwo(wantedThreads * blockColumns / columns));
}

export function tunableFewRows(product: FewRows, profile: DeviceProfile): Tunable<FewRowsConfig> {
  const {rows, columns, depth, along, weight} = product;
  return {
    key: () => `fewRows ${rows}x${columns}x${depth} ${along} ${weight.format}`,
    candidates: () => {
      const others = blockWidthsOf(product).flatMap(blockColumns => LANES.map(lanes => configOf(product, blockColumns, lanes)));
      return [...new Map([defaultFewRowsConfig(product, profile), ...others].map(config => [nameOf(config), config])).values()];
    },
  };
}
