/** What the races' command lines share. In a table of options, each has the name of its value or null, its help, and its default. */
import {parseArgs} from 'node:util';

export const BROWSER_OPTIONS = {
  browser: [null, 'run in headless Chromium (CHROME_BIN, or an installed one), not in Node'],
  software: [null, 'with --browser, use Chromium\'s software adapter, as a machine with no GPU must'],
};

export function usageOf(synopsis, options, helpColumn = 22) {
  const lines = Object.entries(options).map(([name, [value, help, usual]]) =>
    `  --${name} ${value ?? ''}`.padEnd(helpColumn) + help + (usual ? ` (default ${usual})` : ''));
  return [synopsis, ...lines].join('\n');
}

/** With `--help`, prints the usage and exits. `repeated` names an option that may be given several times. */
export function parseOptions(options, usage, {allowPositionals = false, repeated} = {}) {
  const types = Object.entries(options).map(([name, [value, , usual]]) =>
    [name, {type: value === null ? 'boolean' : 'string', multiple: name === repeated, ...usual && {default: usual}}]);
  const parsed = parseArgs({options: Object.fromEntries(types), allowPositionals});
  if (parsed.values.help) {
    console.log(usage);
    process.exit(0);
  }
  return parsed;
}

/** Like `parseOptions`, but an error ends with the usage. */
export function parseOrExplain(options, usage, settings) {
  try {
    return parseOptions(options, usage, settings);
  } catch (error) {
    throw new Error(`${error.message}\n${usage}`);
  }
}

export function numberIn(values, name, least, {isWhole = true} = {}) {
  const value = Number(values[name]);
  if (value >= least && value < 2e6 && (!isWhole || Number.isInteger(value))) return value;
  throw new Error(`--${name} takes a ${isWhole ? 'whole ' : ''}number from ${least} and below 2,000,000, not ${values[name]}.`);
}

export async function runCommand(main) {
  try {
    await main();
  } catch (error) {
    console.error(error.message);
    process.exit(2);
  }
}
