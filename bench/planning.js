/** npm run bench:planning [-- NODES NODES]: the time to plan graphs of several forms whole, as `capture` does. It needs no GPU. */
import {Compiler} from '../src/compiler/compiler';
import {BASELINE_PROFILE} from '../src/device_profile';
import {Graph} from '../src/graph/graph';
import {operand} from '../src/graph/operand';
import {Snapshot} from '../src/graph/snapshot';
import {Value} from '../src/graph/value';
import {apply} from '../src/ops/elementwise';
import {matMul} from '../src/ops/products';
import {reduce} from '../src/ops/reduce';
import {transpose} from '../src/ops/views';
import {Choices} from '../src/tuning/choices';
import {medianMs} from './timing.js';

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1000, 10000];
const BUDGET_MS = 2000;
const SIDE = 64;

const leaf = () => operand(new Value(SIDE * SIDE, 'float32'), [SIDE, SIDE]);
const times = (count, make) => Array.from({length: Math.round(count)}, make);
const repeat = (count, step) => times(count, () => step).reduce(x => step(x), leaf());

/** Each makes about `n` nodes, and returns the wanted ones. */
const FORMS = {
  'chain': (graph, n) => repeat(n, x => apply(graph, 'Exp', x)),
  'wide': (graph, n) => times(n, () => apply(graph, 'Add', leaf(), leaf())),
  'one value read by all': (graph, n) => {
    const shared = matMul(graph, leaf(), leaf());
    return times(n, () => apply(graph, 'Add', shared, leaf()));
  },
  'one cheap value read by all': (graph, n) => {
    const shared = apply(graph, 'Neg', leaf());
    return times(n, () => apply(graph, 'Add', shared, leaf()));
  },
  'diamonds': (graph, n) => repeat(n / 3, x => apply(graph, 'Add', apply(graph, 'Exp', x), apply(graph, 'Neg', x))),
  'diamonds with a transpose': (graph, n) => repeat(n / 2, x => apply(graph, 'Add', x, transpose(graph, x, [1, 0]))),
  'matmuls and activations': (graph, n) => repeat(n / 2, x => apply(graph, 'Relu', matMul(graph, x, leaf()))),
  'reductions': (graph, n) => repeat(n / 3, x => apply(graph, 'Sub', x, reduce(graph, x, 'sum', [1], true))),
  'forward and back': (graph, n) => {
    const layers = [leaf()];
    while (layers.length < n / 4) layers.push(apply(graph, 'Tanh', matMul(graph, layers.at(-1), leaf())));
    return layers.reduceRight((gradient, layer) => matMul(graph, apply(graph, 'Multiply', gradient, layer), leaf()), leaf());
  },
};

async function measure(build, size) {
  const targets = [build(new Graph({profile: BASELINE_PROFILE, choices: new Choices()}), size)].flat().map(({value}) => value);
  const ms = await medianMs(() =>
    new Compiler(BASELINE_PROFILE, new Choices()).compile(new Snapshot(targets, true).describe(), 'replayed'), BUDGET_MS);
  return {ms, msPerNode: ms / new Snapshot(targets, true).pendingCount};
}

async function main() {
  if (SIZES.length !== 2 || !SIZES.every(size => size >= 10)) throw new Error('Give two numbers of nodes, each 10 or more.');
  const printRow = (name, cells) => console.log(name.padEnd(30) + cells.map(cell => cell.padStart(20)).join(''));
  printRow('form', [...SIZES.map(size => `ms at ${size}`), 'ratio for a node']);
  for (const [name, build] of Object.entries(FORMS)) {
    const [small, large] = [await measure(build, SIZES[0]), await measure(build, SIZES[1])];
    printRow(name, [small.ms.toFixed(1), large.ms.toFixed(1), (large.msPerNode / small.msPerNode).toFixed(2)]);
  }
}

main();
