/** A kernel's name is shorter as a string than as an import of core's constant for it, and 173 of them add up. */
import * as core from '@tensorflow/tfjs-core';
import {transform} from 'esbuild';

const CORE_IMPORT = /^import \{([^}]*)\} from ["']@tensorflow\/tfjs-core["'];/gm;

/** Returns `code` and `map`, or null if the module imports no such name. */
export function withKernelNamesInlined(code, path) {
  const define = {};
  const rest = code.replace(CORE_IMPORT, (statement, list) => statement.replace(list, list.replace(/\b\w+\b,?/g, item => {
    const name = item.replace(',', '');
    if (core[name] !== name) return item;
    define[name] = JSON.stringify(name);
    return ' '.repeat(item.length);
  })));
  return Object.keys(define).length === 0 ? null : transform(rest, {define, sourcemap: true, sourcefile: path});
}
