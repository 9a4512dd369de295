/** How the rows are timed. */

export function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function geometricMean(values) {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

export async function elapsedMs(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median time of `work`: the first half of `budgetMs` warms up the JIT and the GPU's clocks, and the second counts. */
export async function medianMs(work, budgetMs) {
  const runFor = async fewest => {
    const times = [];
    for (const end = performance.now() + budgetMs / 2; times.length < fewest || performance.now() < end;) times.push(await elapsedMs(work));
    return times;
  };
  await runFor(1);
  return median(await runFor(3));
}

/** The mean time of a step in a burst of up to 40, each flushed, with one wait for the queue at the end. */
export async function burstMs(engine, step, budgetMs) {
  const burst = async steps => {
    for (let i = 0; i < steps; i++) step();
    await engine.finished();
  };
  await burst(1);
  const steps = Math.max(1, Math.min(40, Math.floor(budgetMs / 4 / await elapsedMs(() => burst(1)))));
  return await medianMs(() => burst(steps), budgetMs) / steps;
}
