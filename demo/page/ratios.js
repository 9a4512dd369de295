/** How results compare. One that failed, differs from the right answer or did not use the GPU is in no ratio. */
import {geometricMean} from '../../bench/timing.js';
import {ACCELERATED, CAPTURED, contendersOf, ONNXRUNTIME} from './contenders.js';

const FAILURE_FIELDS = {captured: 'captureFailure', accelerated: 'accelerateFailure'};

/** The result of a contender in a row, with the time that counts as `ms`. A captured or accelerated run may be part of this backend's. */
function resultOf(row, key) {
  if (row.isFromCold && key in row) return {...row[key], ms: row[key].newMeanMs};
  if (key in row || !(key in FAILURE_FIELDS)) return row[key];
  const {[`${key}Ms`]: ms, [`${key}UsedGpu`]: usedGpu, [FAILURE_FIELDS[key]]: failure, check, error} = row.custom ?? {};
  if (failure !== undefined) return {failure};
  return ms === undefined ? undefined : {ms, usedGpu, check, error};
}

/** Each contender that a row shows, with its `result`. */
export function linesOf(row) {
  const replays = [ACCELERATED, CAPTURED].filter(each => contendersOf(row).includes(each) || resultOf(row, each.key) !== undefined);
  return [...new Set([...replays, ...contendersOf(row)])].map(contender => ({...contender, result: resultOf(row, contender.key)}));
}

/** The contender whose speed is 1×. */
export const baselineOf = row => contendersOf(row).find(({key}) => key === 'stock') ?? ONNXRUNTIME;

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
