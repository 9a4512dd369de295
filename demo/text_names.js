/** What the text view, its worker and the site's build all name. */
export const OURS_KEY = 'custom';
export const TRANSFORMERS_FILE = 'transformers.js';
