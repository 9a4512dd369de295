/**
 * A program is plain data: {lines, outputs, runs, modes, flags, disposesEarly, readsSync}. A line is one of
 * - {kind: 'input' or 'variable', name, dtype, place, seed, hasSpecials, shapes, limits}
 * - {kind: 'op', name, dtype, reads, codes, shapes}, with the traits of ops.js
 * - {kind: 'assign', reads: [variable, source]}
 * - {kind: 'dataSync', 'data', 'await data', 'flush' or 'yield', reads}
 * `shapes`, `limits` and `codes` have an entry for each run.
 */
import * as tf from '@tensorflow/tfjs-core';
import {hash} from '../support/seeded.js';

export const READ_KINDS = ['dataSync', 'data', 'await data'];

export const isSource = line => line.kind === 'input' || line.kind === 'variable';
export const linesOfKind = (program, kind) => program.lines.filter(line => line.kind === kind);

/** What is read when the program ends. */
export const finalNames = program => [...program.outputs, ...linesOfKind(program, 'variable').map(line => line.name)];

export const labelOfRead = (line, position) => `${line.reads[0]} at line ${position + 1}`;

/** The data of an input or variable. Floats are halves from -2 to 2, so sums and products are exact in any order. */
export function makeSource({dtype, seed, hasSpecials, shapes, limits}, runs, run) {
  const size = tf.util.sizeFromShape(shapes[run]);
  const values = Array.from({length: size}, (_, i) => {
    const bits = hash(hash(i, seed), runs[run].dataSeed);
    if (limits !== undefined) return bits % limits[run];
    if (dtype !== 'float32') return dtype === 'bool' ? bits % 2 : bits % 11 - 5;
    // About two in a tensor, so that most sums stay finite.
    return hasSpecials && (bits >>> 8) % (size + 4) < 2 ? [NaN, Infinity, -Infinity][bits % 3] : (bits % 9 - 4) / 2;
  });
  return tf.tensor(values, shapes[run], dtype);
}

/** Runs an op's line. The result is always a tensor of its own. */
export function evaluate({reads, codes}, run, operands) {
  const compute = new Function('tf', ...reads, `return ${codes[run]};`);
  return tf.tidy(() => tf.clone(compute(tf, ...operands)));
}

/** Without the lines that nothing reads. */
export function withoutUnused(program) {
  const needed = new Set(program.outputs);
  const lines = program.lines.toReversed().filter(line => {
    if (line.name !== undefined && !needed.has(line.name)) return false;
    for (const name of line.reads ?? []) needed.add(name);
    return true;
  });
  return {...program, lines: lines.reverse()};
}

function printLine(line, run) {
  const {kind, name, dtype, reads} = line;
  if (kind === 'op') return `const ${name} = ${line.codes[run]};  // ${dtype}[${line.shapes[run]}]`;
  if (kind === 'assign') return `${reads[0]}.assign(${reads[1]});`;
  if (!isSource(line)) return `${kind}(${reads});`;
  const notes = [line.place, line.hasSpecials && 'with NaN and infinities', line.limits && `below ${line.limits[run]}`];
  return `const ${name} = ${kind}([${line.shapes[run]}], '${dtype}');  // ${notes.filter(Boolean).join(', ')}`;
}

export function printProgram(program) {
  const {lines, outputs, runs, modes, flags, disposesEarly, readsSync} = program;
  return [
    `// ${modes.join(', then ')}; ${JSON.stringify(flags)}; tensors are disposed ${disposesEarly ? 'at their last use' : 'at the end'}`,
    ...runs.flatMap((_, run) => [
      `// run ${run}`, ...lines.map(line => printLine(line, run)), `${readsSync ? 'dataSync' : 'data'}(${outputs.join(', ')});`,
    ]),
  ].join('\n');
}
