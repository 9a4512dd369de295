/** Shares the pixels of a depthwise or dilation filter's gradient among threads. */
import {ceilDiv, clamp, product} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {threadsPerChunk} from '../programs/filter_gradient';
import type {SlidingWindow} from '../programs/window';

/** With fewer, writing and summing the partials would cost more than reading the inputs. */
const FEWEST_PIXELS_PER_CHUNK = 8;
/** This few pixels are summed sooner than a second dispatch could start. */
const MOST_UNSPLIT_PIXELS = 32;

export function filterGradientChunks(window: SlidingWindow, profile: DeviceProfile): number {
  const pixels = window.batch * product(window.output);
  if (pixels <= MOST_UNSPLIT_PIXELS) return 1;
  return clamp(ceilDiv(profile.threadsToFill * 4, threadsPerChunk(window)), 1, ceilDiv(pixels, FEWEST_PIXELS_PER_CHUNK));
}
