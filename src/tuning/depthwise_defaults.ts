/** Picks how many pixels a depthwise thread takes: as many as leave the device full. */
import {product} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {DepthwiseProgram} from '../programs/depthwise';
import {outputShapeOf, type SlidingWindow} from '../programs/window';

export function depthwiseBlock(window: SlidingWindow, profile: DeviceProfile): [number, number] {
  const sharesInputs = DepthwiseProgram.unrolls(window) && window.dilations.every(dilation => dilation === 1);
  const fills = product(outputShapeOf(window)) / 4 / profile.threadsToFill;
  return sharesInputs && fills >= 8 ? [2, 2] : [1, 1];
}
