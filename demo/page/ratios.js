/** How results compare. One that failed, or that differs from the right answer, is in no ratio. */
import {geometricMean} from '../../bench/timing.js';

/** The result of a contender in a row. A captured run is part of this backend's. */
export function resultOf(row, key) {
  if (key !== 'captured') return row[key];
  const {capturedMs, captureFailure, check, error} = row.custom ?? {};
  if (captureFailure !== undefined) return {failure: captureFailure};
  return capturedMs === undefined ? undefined : {ms: capturedMs, check, error};
}

export const counts = result => result?.ms > 0 && result.check !== 'differs';

/** How many times as fast `key` is as `rival`, if both have that time. */
export function speedUp(row, key, rival, time = 'ms') {
  const [own, other] = [resultOf(row, key), resultOf(row, rival)];
  return counts(own) && counts(other) && own[time] > 0 && other[time] > 0 ? other[time] / own[time] : undefined;
}

export function meanSpeedUp(rows, key, rival, time) {
  const ratios = rows.map(row => speedUp(row, key, rival, time)).filter(ratio => ratio !== undefined);
  return ratios.length === 0 ? undefined : {ratio: geometricMean(ratios), rows: ratios.length};
}
