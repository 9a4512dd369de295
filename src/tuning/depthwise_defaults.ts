/** How many pixels a depthwise thread takes: as many as leave the device full. */
import {product} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {DepthwiseProgram} from '../programs/depthwise';
import {outputShapeOf, type SlidingWindow} from '../programs/window';
import {widthFor} from '../wgsl/syntax';
import type {Tunable} from './choices';

export type DepthwiseBlock = readonly [rows: number, columns: number];

const BLOCKS: readonly DepthwiseBlock[] = [[1, 1], [1, 2], [2, 1], [2, 2], [4, 1], [4, 2], [2, 4], [4, 4]];

function sharesInputs(window: SlidingWindow): boolean {
  return DepthwiseProgram.unrolls(window) && window.dilations.every(dilation => dilation === 1);
}

export function depthwiseBlock(window: SlidingWindow, profile: DeviceProfile): DepthwiseBlock {
  const fills = product(outputShapeOf(window)) / widthFor(window.outChannels) / profile.threadsToFill;
  return sharesInputs(window) && fills >= 4 ? [2, 2] : [1, 1];
}

export function tunableDepthwise(window: SlidingWindow, profile: DeviceProfile): Tunable<DepthwiseBlock> {
  const {filter, strides, dilations, inChannels} = window;
  return {
    key: () => `depthwise ${[outputShapeOf(window), [inChannels], filter, strides, dilations].map(sizes => sizes.join('x')).join(' ')}`,
    candidates() {
      const preset = depthwiseBlock(window, profile);
      return [preset, ...sharesInputs(window) ? BLOCKS.filter(block => String(block) !== String(preset)) : []];
    },
  };
}
