/** Keeps results over a reload, for as long as the tab is open. A browser may forbid that, and the page then works without. */

export function keep(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch (error) {
    console.warn(`The results will not outlast a reload: ${error.message}`);
  }
}

export function kept(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key)) ?? undefined;
  } catch {
    return undefined;
  }
}
