/** Shares the pixels of a depthwise convolution, or of a filter's gradient, among threads. */
import {ceilDiv, clamp, product} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {type DepthwiseBlock, DepthwiseProgram, WIDEST_ROLLED_ROW} from '../programs/window/depthwise';
import {threadsPerChunk} from '../programs/window/filter_gradient';
import {outputShapeOf, type SlidingWindow} from '../programs/window/window';
import {widthFor} from '../wgsl/syntax';
import {candidatesOf} from './candidates';
import {near, type Tunable} from './choices';

const BLOCKS: readonly DepthwiseBlock[] = [[1, 1], [1, 2], [2, 1], [2, 2], [4, 1], [4, 2], [2, 4], [4, 4]];

export function sharesInputs(window: SlidingWindow): boolean {
  return DepthwiseProgram.unrolls(window) && window.dilations.every(dilation => dilation === 1);
}

export function depthwiseBlock(window: SlidingWindow, profile: DeviceProfile): DepthwiseBlock {
  const fills = product(outputShapeOf(window)) / widthFor(window.outChannels) / profile.threadsToFill;
  const shares = sharesInputs(window) && fills >= 4;
  if (DepthwiseProgram.unrolls(window) && product(window.filter) > profile.unrolledTaps) {
    return [1, shares && window.filter[1] <= WIDEST_ROLLED_ROW ? profile.blockRows : 1, true];
  }
  return shares ? [2, 2] : [1, 1];
}

export function tunableDepthwise(window: SlidingWindow, profile: DeviceProfile): Tunable<DepthwiseBlock> {
  const {filter, strides, dilations, inChannels} = window;
  const keyOf = (output: readonly unknown[]): string =>
      `depthwise ${[output, [inChannels], filter, strides, dilations].map(sizes => sizes.join('x')).join(' ')}`;
  return {
    key: () => keyOf(outputShapeOf(window)),
    classKey: () => keyOf(outputShapeOf(window).map(near)),
    candidates: () => candidatesOf(profile, each => depthwiseBlock(window, each), () => sharesInputs(window) ? BLOCKS : []),
  };
}

/** With fewer, writing and summing the partials would cost more than reading the inputs. */
const FEWEST_PIXELS_PER_CHUNK = 8;
/** This few pixels are summed sooner than a second dispatch could start. */
const MOST_UNSPLIT_PIXELS = 32;

export function filterGradientChunks(window: SlidingWindow, profile: DeviceProfile): number {
  const pixels = window.batch * product(window.output);
  if (pixels <= MOST_UNSPLIT_PIXELS) return 1;
  return clamp(ceilDiv(profile.threadsToFill * 4, threadsPerChunk(window)), 1, ceilDiv(pixels, FEWEST_PIXELS_PER_CHUNK));
}
