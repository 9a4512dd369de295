/** Decides whether a soak's measurements stay flat. */

/** After the first quarter, which warms up, this leaves two windows at each end. */
export const FEWEST_WINDOWS = 8;

/** How far each may rise. */
const ALLOWED = {
  gpuBytes: {name: 'GPU bytes', limit: bytes => bytes * 1.05},
  heapBytes: {name: 'heap bytes', limit: bytes => bytes + 2 ** 20},
  medianMs: {name: 'ms a frame', limit: ms => ms * 1.25},
};

/**
 * What rose. Caches fill and empty and times are noisy, so a rise is where the least of the last third passes the
 * greatest of the first third.
 */
export function risesIn(windows, measures) {
  const warm = windows.slice(windows.length >> 2);
  const third = Math.floor(warm.length / 3);
  return measures.flatMap(measure => {
    const values = warm.map(window => window[measure]);
    const [early, late] = [Math.max(...values.slice(0, third)), Math.min(...values.slice(-third))];
    const {name, limit} = ALLOWED[measure];
    return late <= limit(early) ? [] : [`${name} rose from ${Number(early.toFixed(3))} to ${Number(late.toFixed(3))}`];
  });
}
