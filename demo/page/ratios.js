/** How results compare. One that failed, differs from the right answer or did not use the GPU is in no ratio. */
import {geometricMean} from '../../bench/timing.js';

const FAILURE_FIELDS = {captured: 'captureFailure', accelerated: 'accelerateFailure'};

/** The result of a contender in a row. A captured or accelerated run may be part of this backend's. */
export function resultOf(row, key) {
  if (key in row || !(key in FAILURE_FIELDS)) return row[key];
  const {[`${key}Ms`]: ms, [`${key}UsedGpu`]: usedGpu, [FAILURE_FIELDS[key]]: failure, check, error} = row.custom ?? {};
  if (failure !== undefined) return {failure};
  return ms === undefined ? undefined : {ms, usedGpu, check, error};
}

export const counts = result => result?.ms > 0 && result.check !== 'differs' && result.usedGpu !== false;

/** How many times as fast `key` is as `rival`, if both have that time. */
export function speedUp(row, key, rival, time = 'ms') {
  const [own, other] = [resultOf(row, key), resultOf(row, rival)];
  return counts(own) && counts(other) && own[time] > 0 && other[time] > 0 ? other[time] / own[time] : undefined;
}

export function meanSpeedUp(rows, key, rival, time) {
  const ratios = rows.map(row => speedUp(row, key, rival, time)).filter(ratio => ratio !== undefined);
  return ratios.length === 0 ? undefined : {ratio: geometricMean(ratios), rows: ratios.length};
}
