/** The variants of the product of rounded rows with a packed weight: the default for a shape and a device, and those worth timing. */
import {ceilDiv, clamp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {type BlockConfig, type BlockProduct, blockSharedBytes, tileOf} from '../programs/packed/block_product';
import {candidatesOf} from './candidates';
import {near, type Tunable} from './choices';
import {mostSplits} from './gemm';

/** Threads down and across, then each one's rows and quads of columns. The largest come first. */
const TILES = [[8, 16, 8, 2], [16, 8, 4, 2], [16, 8, 4, 1], [16, 8, 2, 1]];
/** For a product that rounds its result, which needs a whole block of each weight across a tile. */
const WIDE_TILES = [[8, 16, 8, 2], [16, 8, 4, 2], [8, 16, 4, 1], [8, 16, 2, 1]];
const LEAN_TILES = [[8, 16, 8, 1], [16, 16, 4, 1], [8, 16, 4, 1]];
/** More were a little slower even where they fit. */
const MOST_DEFAULT_SUMS = 32;

function columnsOf({depth, weights}: BlockProduct): number {
  return weights.length * weights[0].size / depth;
}

function configsFor(product: BlockProduct, {threadsToFill, maxWorkgroupBytes, isLean}: DeviceProfile): BlockConfig[] {
  const {rows, depth, rounding} = product;
  return (isLean ? LEAN_TILES : rounding ? WIDE_TILES : TILES).map(([rowThreads, columnThreads, threadRows, columnQuads]) => {
    const tile = {rowThreads, columnThreads, threadRows, columnQuads, tileBlocks: 2, splits: 1};
    const [tileRows, tileColumns] = tileOf(tile);
    const threads = ceilDiv(rows, tileRows) * ceilDiv(columnsOf(product), tileColumns) * rowThreads * columnThreads;
    const splits = rounding ? 1 : clamp(Math.floor(threadsToFill / (2 * threads)), 1, mostSplits(depth));
    return {...tile, tileBlocks: blockSharedBytes(tile) <= maxWorkgroupBytes ? 2 : 1, splits, ...isLean && {isLean}};
  });
}

/** The largest tile that a thread has registers for, and of which there are enough to fill the device. */
export function defaultBlockConfig(product: BlockProduct, profile: DeviceProfile): BlockConfig {
  const configs = configsFor(product, profile);
  const outputs = product.rows * columnsOf(product);
  return configs.find(({threadRows, columnQuads}) => {
    const sums = threadRows * columnQuads * 4;
    return sums <= Math.min(profile.productSums / (profile.isLean ? 1 : 2), MOST_DEFAULT_SUMS) &&
        outputs / sums >= profile.threadsToFill / 2;
  }) ?? configs[configs.length - 1];
}

export function tunableBlockProduct(product: BlockProduct, profile: DeviceProfile): Tunable<BlockConfig> {
  const {rows, depth, weights, rounding} = product;
  const keyOf = (count: number|string): string =>
      `bytes ${count}x${weights.map(({size}) => size / depth).join('+')}x${depth} ${weights[0].format}${rounding ? ' rounded' : ''}`;
  return {
    key: () => keyOf(rows),
    classKey: () => keyOf(near(rows)),
    candidates: () => candidatesOf(profile, each => defaultBlockConfig(product, each), each => configsFor(product, each)),
  };
}
