/** Decides whether attention of a float16 or quantized model gains from subgroup matrices, and picks its tiles. */
import {ceilDiv, clamp} from '../arithmetic';
import type {DeviceProfile, MatrixUnits} from '../device_profile';
import {type Attention, keysInReach} from '../programs/attention/attention';
import {type MatrixAttentionConfig, MatrixAttentionLayout, threadsPerQuery} from '../programs/attention/on_matrices';
import {MOST_QUERIES_FOR_VIEWS} from './attention';
import {MOST_FEW_ROWS} from './few_rows';

const LARGEST_HEAD = 128;
/** For each thread that fills the device. With fewer multiply-adds, latency matters more than arithmetic. */
const LEAST_WORK_PER_THREAD = 768;
/** With more, a mask may hide so many tiles that the program which skips them wins. */
const MOST_MASKED_KEYS = 1024;
const FEWEST_KEYS_PER_SPLIT = 256;

/** `queries` may stand for a class of sizes. The result is right for any number of them, and with `isRagged` for any number of keys. */
export function matrixAttentionConfig(
    attention: Attention, queries: number, isRagged: boolean, profile: DeviceProfile): MatrixAttentionConfig {
  const matrixUnits = profile.matrixUnits as MatrixUnits;
  const {batches, keys} = attention;
  const layout = new MatrixAttentionLayout(attention, matrixUnits);
  const threads = batches * ceilDiv(queries, layout.queries) * layout.threads;
  const mostSplits = ceilDiv(keysInReach(attention, 1), FEWEST_KEYS_PER_SPLIT);
  return {
    matrixUnits, splits: clamp(Math.floor(profile.threadsToFill / 2 / threads), 1, mostSplits),
    width: keys % 4 === 0 && !isRagged ? 4 : 1, loadFusion: queries > MOST_QUERIES_FOR_VIEWS ? 'none' : 'views',
  };
}

export function attentionGainsFromMatrices(attention: Attention, profile: DeviceProfile): boolean {
  const {batches, queries, keys, headSize, valueSize, token, skipsMasked} = attention;
  const units = profile.matrixUnits as MatrixUnits;
  const sharing = threadsPerQuery(units);
  const fits = sharing >= 1 && sharing <= units.lanes.min && Math.max(headSize, valueSize) <= LARGEST_HEAD &&
      valueSize <= sharing * profile.attentionSums && new MatrixAttentionLayout(attention, units).sharedBytes <= profile.maxWorkgroupBytes;
  return fits && token === undefined && Math.min(queries, keys) > MOST_FEW_ROWS && !(skipsMasked && keys > MOST_MASKED_KEYS) &&
      batches * queries * keys * (headSize + valueSize) >= LEAST_WORK_PER_THREAD * profile.threadsToFill;
}
