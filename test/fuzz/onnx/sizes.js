/**
 * Cases that call one random ONNX graph at a sequence of sizes. What is recorded in one call is used again in the next, so the
 * sizes change in the ways that would expose a size, a value or a comparison that was kept.
 */
import * as tf from '@tensorflow/tfjs-core';
import {Random} from '../random.js';
import {CONTROL_BLOCKS} from './control_blocks.js';
import {LAYER_BLOCKS} from './layer_blocks.js';
import {chooseUsage, comparedCalls, plainerUsages, printUsage, shorterLists, smallerNumbers} from './sessions.js';
import {SHAPE_BLOCKS} from './shape_blocks.js';
import {AXIS_SIZES, isFixed, STEERING_SIZE, Writer} from './writer.js';

export const BLOCKS = {...SHAPE_BLOCKS, ...LAYER_BLOCKS, ...CONTROL_BLOCKS};
/** Each seed has its turn of so many blocks, so that a few seeds in a row have them all. */
export const BLOCKS_IN_TURN = 2;

const SIZES = [...AXIS_SIZES, STEERING_SIZE];
const SMALL_SIZES = [2, 3, 4, 5, 6, 7, 8, 9, 12];
/** The last sizes before another path: 8 queries, 23 rows, 64 elements on the host, and 511 keys. */
const THRESHOLDS = [8, 16, 23, 23, 64, 64, 511];
const MOST_CHANNELS = 8;

const every = size => Object.fromEntries(SIZES.map(name => [name, size(name)]));
const allEqual = random => (size => every(() => size))(random.pick(SMALL_SIZES));
const allDifferent = random => (sizes => every(() => sizes.pop()))(random.shuffled(SMALL_SIZES));

/** Each gives the sizes of some calls. `name` is the size to change. */
const VARIATIONS = [
  {weight: 3, vary: (random, sizes, name) => [1, 2, 3].map(growth => ({...sizes, [name]: sizes[name] + growth}))},
  {weight: 3, vary: random => [allDifferent(random)]},
  {weight: 2, vary: random => [allEqual(random)]},
  {weight: 2, vary: (random, sizes, name) => [{...sizes, [name]: sizes[random.pick(SIZES)]}]},
  {weight: 1, vary: (random, sizes) => [{...sizes, a: sizes.b, b: sizes.c, c: sizes.a}]},
  {weight: 2, vary: (random, sizes) => [every(name => Math.ceil(sizes[name] / 4) * 4)]},
  {weight: 3, vary: (random, sizes, name) => [{...sizes, [name]: 1}]},
  {weight: 0.5, vary: () => [every(() => 1)]},
  {weight: 1.5, vary: (random, sizes, name) => [{...sizes, [name]: 0}]},
  {weight: 1, vary: (random, sizes) => [{...sizes, [STEERING_SIZE]: random.int(0, 9)}]},
  {weight: 3, vary: (random, sizes, name) => {
    const threshold = random.pick(THRESHOLDS);
    return random.shuffled([0, 1, 2]).slice(1).map(excess => ({...sizes, [name]: threshold + excess}));
  }},
];

/** Halves the second largest size until an input has room. */
function within(maxElements, sizes) {
  const [largest, second] = AXIS_SIZES.toSorted((x, y) => sizes[y] - sizes[x]);
  if (AXIS_SIZES.reduce((product, name) => product * (sizes[name] || 1), MOST_CHANNELS) <= maxElements) return sizes;
  const name = sizes[second] > 1 ? second : largest;
  return within(maxElements, {...sizes, [name]: sizes[name] >> 1});
}

function chooseCalls(random, usedSizes, maxElements) {
  const base = random.chance(0.35) ? allEqual(random) : allDifferent(random);
  const vary = () => random.pickByWeight(VARIATIONS).vary(random, base, random.pick(usedSizes));
  const groups = [[base], ...Array.from({length: 6}, vary)];
  // Mostly the plain sizes are first, and otherwise an unusual call is the one that is recorded.
  const [first, ...rest] = (random.chance(0.7) ? groups : random.shuffled(groups)).flat();
  // Sizes that repeat are recorded and replayed, whichever call it is that records.
  const all = [first, first, first, ...rest.flatMap(sizes => random.chance(0.2) ? [sizes, sizes] : [sizes]), random.pick(rest), first];
  return all.map(sizes =>
    ({sizes: within(maxElements, sizes), dataSeed: random.newSeed(), isMisshapen: random.chance(0.03), hasBadIds: random.chance(0.1)}));
}

function graphOf({blocks, largest}) {
  const writer = new Writer(largest);
  for (const {name, seed} of blocks) writer.addBlock(BLOCKS[name], seed);
  return writer;
}

function sizesUsedBy({inputs}) {
  return SIZES.filter(name => Object.values(inputs).some(({dims}) => name === STEERING_SIZE ? dims.length === 0 : dims.includes(name)));
}

function generate(seed, {maxElements}) {
  const random = new Random(seed);
  const names = Object.keys(BLOCKS);
  const stride = Math.ceil(names.length / BLOCKS_IN_TURN);
  const inTurn = Array.from({length: BLOCKS_IN_TURN}, (_, i) => names[(seed + i * stride) % names.length]);
  const blocks = random.shuffled([...inTurn, ...Array.from({length: random.int(0, 3)}, () => random.pick(names))])
      .map(name => ({name, seed: random.newSeed()}));
  const calls = chooseCalls(random, sizesUsedBy(graphOf({blocks, largest: 0})), maxElements);
  const largest = Math.max(...calls.flatMap(({sizes}) => Object.values(sizes)));
  return {blocks, calls, largest, namesDims: random.chance(0.6), usage: chooseUsage(random)};
}

async function play(testCase, caller) {
  const inputs = Object.entries(graphOf(testCase).inputs);
  for (const [i, call] of testCase.calls.entries()) {
    const {sizes, dataSeed, isMisshapen} = call;
    const random = new Random(dataSeed);
    await caller.call(`call ${i}`, Object.fromEntries(inputs.map(([name, {type, dims, element}], position) => {
      const shape = [...dims.map(dim => isFixed(dim) ? dim : sizes[dim]), ...isMisshapen && position === 0 ? [1] : []];
      const values = Array.from({length: tf.util.sizeFromShape(shape)}, () => element(random, call));
      return [name, caller.tensor({type, shape, values})];
    })));
    caller.disposeAllBut([]);
  }
}

/** The largest cuts come first. */
function* smaller(testCase) {
  const {blocks, calls, usage} = testCase;
  for (const fewer of shorterLists(blocks)) yield {...testCase, blocks: fewer};
  for (const fewer of shorterLists(calls)) yield {...testCase, calls: fewer};
  for (const plainer of plainerUsages(usage)) yield {...testCase, usage: plainer};
  // Calls that share a size go on sharing it.
  for (const name of sizesUsedBy(graphOf(testCase))) {
    for (const size of new Set(calls.map(({sizes}) => sizes[name]))) {
      for (const less of smallerNumbers(size, 2)) {
        yield {...testCase, calls: calls.map(call => call.sizes[name] === size ? {...call, sizes: {...call.sizes, [name]: less}} : call)};
      }
    }
  }
}

function print(testCase) {
  const {blocks, calls, namesDims, usage} = testCase;
  const graph = graphOf(testCase);
  const printCall = ({sizes, isMisshapen, hasBadIds}, i) => [
    `call ${i}: ${sizesUsedBy(graph).map(name => `${name}=${sizes[name]}`).join(' ')}`, isMisshapen && 'one more axis in x0',
    hasBadIds && blocks.some(({name}) => name === 'embedding') && 'ids out of range',
  ].filter(Boolean).join(', ');
  const header = `${blocks.map(({name}) => name).join(', ')}; ${namesDims ? 'named' : 'unnamed'} dims; ${printUsage(usage)}`;
  return [header, graph.print(), ...calls.map(printCall)].join('\n');
}

export const sizes = {generate, ...comparedCalls(testCase => graphOf(testCase).bytes(testCase.namesDims), play), smaller, print};
