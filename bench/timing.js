/** How the rows are timed. */
import {profiled} from './profiling.js';

export function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function mean(values) {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function geometricMean(values) {
  return Math.exp(mean(values.map(Math.log)));
}

export async function elapsedMs(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * The median time of `work` over half of `budgetMs`. Before that it warms up the JIT and the GPU's clocks, by default for the
 * other half. `part` names its CPU profile.
 */
export async function medianMs(work, budgetMs, {warmUpMs = budgetMs / 2, part = 'steady'} = {}) {
  const runFor = async (ms, fewest) => {
    const times = [];
    for (const end = performance.now() + ms; times.length < fewest || performance.now() < end;) times.push(await elapsedMs(work));
    return times;
  };
  await runFor(warmUpMs, 1);
  return median(await profiled(part, () => runFor(budgetMs / 2, 3)));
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
