/** How the attention of a decoder's token fills the device. */
import {ceilDiv} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {TOKEN_THREADS} from '../programs/attention/token';

const MOST_TOKEN_SPLITS = 16;

/** Into how many parts the keys of a long cache are cut, for one token's `rows` heads. */
export function tokenSplits(rows: number, {threadsToFill}: DeviceProfile): number {
  return Math.min(ceilDiv(threadsToFill, rows * TOKEN_THREADS), MOST_TOKEN_SPLITS);
}
