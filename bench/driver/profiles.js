/** Writes CPU profiles, which Chrome's DevTools open, each with a summary in text. */
import {mkdirSync, writeFileSync} from 'node:fs';
import {dirname} from 'node:path';

const LISTED_FUNCTIONS = 60;

export const fileName = text => text.normalize('NFKD').replace(/[^\w.]+/g, '-');

/** The functions with the most time of their own. */
function summarize({nodes, samples, timeDeltas}) {
  const names = new Map(nodes.map(({id, callFrame: {functionName, lineNumber}}) =>
    [id, `${functionName || '(anonymous)'}${lineNumber < 0 ? '' : `, line ${lineNumber + 1}`}`]));
  const own = new Map();
  samples.forEach((id, i) => own.set(names.get(id), (own.get(names.get(id)) ?? 0) + (timeDeltas[i + 1] ?? 0)));
  const total = [...own.values()].reduce((sum, time) => sum + time, 0);
  return [...own].sort((a, b) => b[1] - a[1]).slice(0, LISTED_FUNCTIONS)
      .map(([name, time]) => `${(100 * time / total).toFixed(1).padStart(5)}% ${(time / 1000).toFixed(1).padStart(9)} ms  ${name}\n`)
      .join('');
}

export function writeProfile(stem, profile) {
  mkdirSync(dirname(stem), {recursive: true});
  writeFileSync(`${stem}.cpuprofile`, JSON.stringify(profile));
  writeFileSync(`${stem}.txt`, summarize(profile));
}
