/** Cases that are programs of random ops, run at many sizes, eagerly and captured. */
import {MODES} from './execute.js';
import {generateProgram} from './generate.js';
import {NO_LEAKS, withLeaks} from './leaks.js';
import {isSource, printProgram, withoutUnused} from './program.js';
import {expectationsOf} from './reference.js';

const labelled = (mode, runs) => runs.flatMap((reads, run) => [...reads].map(([label, read]) => [`${mode}, run ${run}, ${label}`, read]));

function expected(program) {
  const runs = expectationsOf(program);
  return new Map([...program.modes.flatMap(mode => labelled(mode, runs)), NO_LEAKS]);
}

function actual(program) {
  return withLeaks(program.flags, async () => {
    const results = [];
    for (const mode of program.modes) results.push(...labelled(mode, await MODES[mode](program)));
    return results;
  });
}

function withRuns(program, keep) {
  const kept = list => list?.filter((_, run) => keep(run));
  const lines = program.lines.map(line => ({...line, shapes: kept(line.shapes), limits: kept(line.limits), codes: kept(line.codes)}));
  return {...program, lines, runs: kept(program.runs)};
}

/** The largest cuts come first. */
function* smaller(program) {
  const {lines, outputs, runs, modes} = program;
  const withLines = changed => withoutUnused({...program, lines: changed});
  if (modes.length > 1) yield* modes.map(mode => ({...program, modes: [mode]}));
  if (runs.length > 1) yield* runs.map((_, only) => withRuns(program, run => run === only));
  if (runs.length > 2) yield* runs.map((_, dropped) => withRuns(program, run => run !== dropped));
  const ops = lines.filter(line => line.kind === 'op');
  const aboutOneOp = ops.map(({name}) => withoutUnused({...program, lines: lines.filter(line => line.name), outputs: [name]}));
  yield* aboutOneOp.filter(candidate => candidate.lines.length < lines.length);
  if (outputs.length > 1) yield* outputs.map(dropped => withoutUnused({...program, outputs: outputs.filter(name => name !== dropped)}));
  for (const [i, line] of [...lines.entries()].reverse()) {
    const {name, dtype, shapes} = line;
    const plainInput = {kind: 'input', name, dtype, shapes, place: 'device', seed: i};
    if (name === undefined) yield withLines(lines.toSpliced(i, 1));
    else if (line.kind === 'op' && !outputs.includes(name)) {
      yield withLines(lines.with(i, plainInput));
      if (dtype === 'float32' && lines.some(other => other.hasSpecials)) yield withLines(lines.with(i, {...plainInput, hasSpecials: true}));
    } else if (isSource(line)) {
      if (line.hasSpecials) yield withLines(lines.with(i, {...line, hasSpecials: false}));
      if (line.place !== 'device') yield withLines(lines.with(i, {...line, place: 'device'}));
    }
  }
}

export const graphs = {generate: generateProgram, expected, actual, smaller, print: printProgram};
