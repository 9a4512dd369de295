import {mean, median} from '../timing.js';

/** The figures of a pass from cold, from the time of each step. Means keep the stalls that a median would hide. */
export function coldTimes(times) {
  const [firstMs, ...later] = times;
  return {firstMs, newMs: median(times), newMeanMs: mean(times), laterMeanMs: mean(later), laterWorstMs: Math.max(...later)};
}
