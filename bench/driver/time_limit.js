/** Like `work`, but rejects with `message` if that takes longer than `limitMs`. */
export function within(limitMs, work, message) {
  let timer;
  const late = new Promise((_, reject) => timer = setTimeout(() => reject(new Error(message)), limitMs));
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

export const BUDGET_SPENT = 'the budget is spent';

/** Limits `work` by the timeout of one task, and by what is left of the whole race. */
export function withinBudget(leftMs, timeoutMs, work) {
  return within(Math.min(leftMs, timeoutMs), work, leftMs < timeoutMs ? BUDGET_SPENT : `not done after ${timeoutMs / 1000} s`);
}

/** The message on one line, without the stack that a worker adds. */
export const failureOf = error => error.message.split(/\n\s+at /)[0].replace(/\s+/g, ' ');
