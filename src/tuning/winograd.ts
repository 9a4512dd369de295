/** Where a convolution gains from Winograd's method. */
import {product} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {SlidingWindow} from '../programs/window/window';
import {WINOGRAD_PRODUCTS, winogradPatches} from '../programs/window/winograd';

/** With fewer, moving the patches through memory takes longer than the multiplications that it saves. */
const LEAST_CHANNELS = 64;
/** The filters are transformed in each call. */
const LEAST_PATCHES = 128;
/** Multiplications for each thread that fills the device. Less gains too little for three more dispatches and shaders. */
const LEAST_WORK_PER_THREAD = 2 ** 15;
/** The patches and their sums take 2.25 times the input and the output. This bounds each, in elements for each such thread. */
const MOST_ELEMENTS_PER_THREAD = 512;

function largestTemporary(window: SlidingWindow): number {
  const [patches, {inChannels, outChannels}] = [winogradPatches(window), window];
  return WINOGRAD_PRODUCTS * Math.max(patches * inChannels, patches * outChannels, inChannels * outChannels);
}

export function allowsWinograd(window: SlidingWindow, {threadsToFill, maxBindingBytes}: DeviceProfile): boolean {
  const {filter, strides, dilations, inChannels, outChannels} = window;
  return filter.length === 2 && filter.every((taps, i) => taps === 3 && strides[i] === 1 && dilations[i] === 1) &&
      inChannels % 4 === 0 && outChannels % 4 === 0 &&
      largestTemporary(window) <= Math.min(MOST_ELEMENTS_PER_THREAD * threadsToFill, maxBindingBytes / 4);
}

export function gainsFromWinograd(window: SlidingWindow, profile: DeviceProfile): boolean {
  const {batch, output, inChannels, outChannels} = window;
  if (profile.isInterim || Math.min(inChannels, outChannels) < LEAST_CHANNELS || !allowsWinograd(window, profile)) return false;
  const [patches, taps] = [winogradPatches(window), batch * product(output) * 9];
  return patches >= LEAST_PATCHES && 2 * WINOGRAD_PRODUCTS * patches <= taps &&
      taps * inChannels * outChannels >= LEAST_WORK_PER_THREAD * profile.threadsToFill;
}
