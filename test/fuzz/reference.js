/**
 * The right answers, from the cpu backend, and how closely each must be met. A result is exact, and must be equal, or it
 * is rounded. A rounded one has a twin that is computed with small errors put in at each op. Where the two drift apart, no
 * tolerance could tell a fault from rounding, so such a line is never made part of a program.
 */
import * as tf from '@tensorflow/tfjs-core';
import {hash} from '../support/seeded.js';
import {evaluate, finalNames, isSource, labelOfRead, makeSource, READ_KINDS} from './program.js';

/** These three are relative to one more than a tensor's largest finite magnitude. */
const INJECTED_ERROR = 2e-6;
const MOST_DRIFT = 2e-5;
const TOLERANCE = 1e-4;
/** Relative to each value: a few units in its last place. */
const INNER_ERROR = 4e-7;

/** Multiples of 1 / GRID up to this size have so few bits that the next op rounds nothing. */
const [LARGEST_EXACT, GRID] = [2048, 64];
/** The cpu backend computes int32 in floats. */
const LARGEST = 2 ** 22;

/**
 * On the cpu backend these reductions have no identity, and `where` does not broadcast to an empty shape. reduction_test.js and
 * elementwise_test.js have their right results.
 */
const MISREADS_EMPTY = /\btf\.(max|min|mean|moments|logSumExp|argMax|argMin|all|any|where)\(/;

/** The line has no answer that this backend must give. */
export class Unjudgeable extends Error {}

export const scaleOf = values => 1 + values.reduce((most, value) => Number.isFinite(value) ? Math.max(most, Math.abs(value)) : most, 0);

/** The first index at which they differ, or -1. NaN equals NaN, and 0 equals -0. */
export function firstDifference(got, wanted, tolerance) {
  return wanted.findIndex((value, i) => !(Object.is(got[i], value) || Math.abs(got[i] - value) <= tolerance));
}

const isOnGrid = values =>
  scaleOf(values) <= LARGEST_EXACT && values.every(value => !Number.isFinite(value) || Number.isInteger(value * GRID));

/** Equal values get equal errors, as they do from a GPU, so that a sum does not average the errors away. */
function disturbed(values, seed, largestErrorOf) {
  const bits = new Int32Array(Float32Array.from(values).buffer);
  return values.map((value, i) => Number.isFinite(value) ? value + largestErrorOf(value) * (hash(bits[i], seed) / 2 ** 31 - 1) : value);
}

function withErrors(tensor, seed) {
  return tf.tensor(disturbed(tensor.dataSync(), seed, value => (Math.abs(value) + 0.1) * INJECTED_ERROR), tensor.shape);
}

/** A gradient is many kernels, and its large terms may cancel, as a softmax's do. Errors in its operands would cancel with them. */
function withInnerErrors(work, seed) {
  const engine = tf.engine();
  const {runKernel} = engine;
  engine.runKernel = (name, inputs, attrs) => {
    const result = runKernel.call(engine, name, inputs, attrs);
    if (result.dtype !== 'float32') return result;
    // On the cpu backend this is the tensor's own array, which a reshape or a slice shares with its input.
    const values = result.dataSync();
    const isShared = Object.values(inputs).some(input => input?.dataSync().buffer === values.buffer);
    if (!isShared && !isOnGrid(values)) values.set(disturbed(values, seed, value => Math.abs(value) * INNER_ERROR));
    return result;
  };
  try {
    return work();
  } finally {
    delete engine.runKernel;
  }
}

/** One run of a program. Use it on the cpu backend, inside `tidy`. */
export class Reference {
  /** By name: {tensor, twin, isExact, isFinite}. */
  known = new Map();

  constructor(runs, run, maxElements = Infinity) {
    Object.assign(this, {runs, run, maxElements});
  }

  apply(line) {
    if (isSource(line)) {
      const tensor = makeSource(line, this.runs, this.run);
      this.known.set(line.name, {tensor, twin: tensor, isExact: true, isFinite: !line.hasSpecials});
    } else if (line.kind === 'op') {
      this.known.set(line.name, this.#compute(line));
    } else if (line.kind === 'assign') {
      // A gradient tells tensors apart by their identity.
      const source = this.known.get(line.reads[1]);
      this.known.set(line.reads[0], {...source, tensor: tf.clone(source.tensor), twin: tf.clone(source.twin)});
    }
  }

  expectation(name) {
    const {tensor, isExact} = this.known.get(name);
    const values = tensor.dataSync();
    return {shape: tensor.shape, dtype: tensor.dtype, values, tolerance: isExact ? 0 : TOLERANCE * scaleOf(values)};
  }

  #evaluate(line, operands) {
    try {
      return evaluate(line, this.run, operands);
    } catch (cause) {
      throw new Unjudgeable('the cpu backend refuses it', {cause});
    }
  }

  #compute(line) {
    const operands = line.reads.map(name => this.known.get(name));
    const areExact = operands.every(operand => operand.isExact);
    if (line.jumps && !areExact) throw new Unjudgeable('it jumps, and an operand is rounded');
    if (line.finiteOnly && !operands.every(operand => operand.isFinite)) throw new Unjudgeable('an operand is not finite');
    const tensor = this.#evaluate(line, operands.map(operand => operand.tensor));
    const values = tensor.dataSync();
    const scale = scaleOf(values);
    if (values.length !== tensor.size) throw new Unjudgeable('the cpu backend gives too few or too many values');
    const isFromNothing = tensor.size > 0 && operands.some(operand => operand.tensor.size === 0);
    if (isFromNothing && MISREADS_EMPTY.test(line.codes[this.run])) throw new Unjudgeable('the cpu backend reads past an empty axis');
    if (tensor.size > this.maxElements || tensor.rank > 6 || scale > LARGEST) throw new Unjudgeable('it is too large');
    const isFinite = values.every(Number.isFinite);
    const isExact = tensor.dtype !== 'float32' || (areExact && !line.rounds && isOnGrid(values));
    if (isExact) return {tensor, twin: tensor, isExact, isFinite};

    const seed = Number(line.name.slice(1));
    const ofTwins = () => this.#evaluate(line, operands.map(operand => operand.twin));
    const twin = withErrors(line.family === 'gradients' ? withInnerErrors(ofTwins, seed) : areExact ? tensor : ofTwins(), seed);
    if (firstDifference(twin.dataSync(), values, MOST_DRIFT * scale) >= 0) throw new Unjudgeable('it magnifies rounding errors');
    return {tensor, twin, isExact, isFinite};
  }
}

/** For each run, a Map from the label of each read to {shape, dtype, values, tolerance}. */
export function expectationsOf(program) {
  return program.runs.map((_, run) => {
    const expectations = new Map();
    tf.tidy(() => {
      const reference = new Reference(program.runs, run);
      program.lines.forEach((line, position) => {
        reference.apply(line);
        if (READ_KINDS.includes(line.kind)) expectations.set(labelOfRead(line, position), reference.expectation(line.reads[0]));
      });
      for (const name of finalNames(program)) expectations.set(name, reference.expectation(name));
    });
    return expectations;
  });
}
