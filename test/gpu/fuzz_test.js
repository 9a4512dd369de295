/** A short run of the fuzzer in test/fuzz, and proof that it can find a fault. `npm run fuzz` makes a long one. */
import * as tf from '@tensorflow/tfjs-core';
import {DEFAULT_OPTIONS, fuzz, generate, KINDS} from '../fuzz/fuzz.js';
import {FAMILIES} from '../fuzz/ops.js';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {useUniversalPlans} from '../support/compiles.js';

const seeds = (first, last) => Array.from({length: last - first + 1}, (_, i) => first + i);
const GRAPH_SEEDS = seeds(1, 24);

function itPasses(kind, seed) {
  it(`passes --kind ${kind} --seed ${seed}`, async () => {
    const failure = await fuzz(KINDS[kind], seed);
    expect(failure?.report).toBeUndefined();
  });
}

/** A kind of case, run while `faulty(kernel, args)` stands in for a kernel. */
function withFault(kind, kernelName, faulty) {
  const register = config => {
    tf.unregisterKernel(kernelName, BACKEND);
    tf.registerKernel(config);
  };
  const actual = testCase => {
    const original = tf.getKernel(kernelName, BACKEND);
    register({...original, kernelFunc: args => faulty(original.kernelFunc, args)});
    return kind.actual(testCase).finally(() => register(original));
  };
  return {...kind, actual};
}

const SHRINK_FULLY = {...DEFAULT_OPTIONS, shrinkSeconds: Infinity};

describeOnGpu('the fuzzer', {}, () => {
  for (const seed of GRAPH_SEEDS) itPasses('graphs', seed);
  for (const seed of seeds(1, 12)) itPasses('training', seed);
  // These offer lines that cannot be judged: gradients that are the small difference of large terms, and an empty `where`.
  for (const seed of [12014, 13004, 22027]) itPasses('graphs', seed);

  it('has every family of ops in those seeds, with gradients, assignments and NaN', async () => {
    const lines = [];
    for (const seed of GRAPH_SEEDS) lines.push(...(await generate(KINDS.graphs, seed)).lines);
    const seen = new Set(lines.flatMap(({family, kind, hasSpecials}) => [family, kind, hasSpecials && 'NaN']));
    expect([...Object.keys(FAMILIES), 'gradients', 'assign', 'dataSync', 'NaN'].filter(wanted => !seen.has(wanted))).toEqual([]);
  });

  it('makes the same program from the same seed', async () => {
    expect(await generate(KINDS.graphs, 3)).toEqual(await generate(KINDS.graphs, 3));
  });

  it('finds a decision that is kept from one size to the next, and shrinks the program to two runs of one op', async () => {
    const firstSizes = new WeakMap();
    const wrongAtLaterSizes = (add, args) => {
      const {backend, inputs: {a}} = args;
      if (!firstSizes.has(backend)) firstSizes.set(backend, a.size);
      return firstSizes.get(backend) === a.size ? add(args) : tf.getKernel(tf.Sub, BACKEND).kernelFunc(args);
    };
    const {testCase, report} = await fuzz(withFault(KINDS.graphs, tf.Add, wrongAtLaterSizes), 2, SHRINK_FULLY);
    expect([testCase.runs.length, testCase.lines.filter(({kind}) => kind === 'op').length]).withContext(report).toEqual([2, 1]);
  });

  it('finds a wrong value in training, and shrinks the events to one', async () => {
    const swapped = (sub, {inputs: {a, b}, ...rest}) => sub({inputs: {a: b, b: a}, ...rest});
    const {testCase, report} = await fuzz(withFault(KINDS.training, tf.Sub, swapped), 1, SHRINK_FULLY);
    expect(testCase.events.map(({kind}) => kind)).toEqual(['step']);
    expect(report).toMatch(/element \d+ is .*, not /);
  });
});

describeOnGpu('the fuzzer, on universal shaders,', {}, () => {
  beforeEach(() => void useUniversalPlans());
  for (const seed of seeds(33, 40)) itPasses('graphs', seed);
});

describeOnGpu('the fuzzer, on default limits,', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  for (const seed of seeds(25, 32)) itPasses('graphs', seed);
});
