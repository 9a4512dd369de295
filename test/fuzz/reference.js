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

/** Multiples of 1 / GRID up to this size have so few bits that the next op rounds nothing. */
const [LARGEST_EXACT, GRID] = [2048, 64];
/** The cpu backend computes int32 in floats. */
const LARGEST = 2 ** 22;

/** Reductions that have no identity on the cpu backend. reduction_test.js has their right values for an empty axis. */
const OF_AN_AXIS = /\btf\.(max|min|mean|moments|logSumExp|argMax|argMin|all|any)\(/;

/** The line has no answer that this backend must give. */
export class Unjudgeable extends Error {}

const scaleOf = values => 1 + values.reduce((most, value) => Number.isFinite(value) ? Math.max(most, Math.abs(value)) : most, 0);

/** The first index at which they differ, or -1. NaN equals NaN, and 0 equals -0. */
export function firstDifference(got, wanted, tolerance) {
  return wanted.findIndex((value, i) => !(Object.is(got[i], value) || Math.abs(got[i] - value) <= tolerance));
}

/** Equal values get equal errors, as they do from a GPU, so that a sum does not average the errors away. */
function withErrors(tensor, seed) {
  const values = tensor.dataSync();
  const bits = new Int32Array(Float32Array.from(values).buffer);
  const error = i => (hash(bits[i], seed) / 2 ** 31 - 1) * INJECTED_ERROR;
  return tf.tensor(values.map((value, i) => Number.isFinite(value) ? value + (Math.abs(value) + 0.1) * error(i) : value), tensor.shape);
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
    const reducesNothing = tensor.size > 0 && operands.some(operand => operand.tensor.size === 0) && OF_AN_AXIS.test(line.codes[this.run]);
    if (reducesNothing) throw new Unjudgeable('the cpu backend reads past the end of an empty axis');
    if (tensor.size > this.maxElements || tensor.rank > 6 || scale > LARGEST) throw new Unjudgeable('it is too large');
    const isFinite = values.every(Number.isFinite);
    const isOnGrid = scale <= LARGEST_EXACT && values.every(value => !Number.isFinite(value) || Number.isInteger(value * GRID));
    if (tensor.dtype !== 'float32' || (areExact && !line.rounds && isOnGrid)) return {tensor, twin: tensor, isExact: true, isFinite};

    const twin = withErrors(areExact ? tensor : this.#evaluate(line, operands.map(operand => operand.twin)), Number(line.name.slice(1)));
    if (firstDifference(twin.dataSync(), values, MOST_DRIFT * scale) >= 0) throw new Unjudgeable('it magnifies rounding errors');
    return {tensor, twin, isExact: false, isFinite};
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
