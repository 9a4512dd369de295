/** Keeps results and choices over a reload, for as long as the tab is open. A browser may forbid that, and the page then works without. */

/** With no `value` it only forgets. */
export function keep(key, value) {
  try {
    // What was kept before must not come back if there is no room for this.
    sessionStorage.removeItem(key);
    if (value !== undefined) sessionStorage.setItem(key, JSON.stringify(value));
  } catch (error) {
    console.warn(`The results will not outlast a reload: ${error.message}`);
  }
}

export const forget = key => keep(key, undefined);

export function kept(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key)) ?? undefined;
  } catch {
    return undefined;
  }
}
