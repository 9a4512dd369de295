/** Makes a program from a seed. Each line is tried on the cpu backend in every run, and kept only if all can be judged. */
import * as tf from '@tensorflow/tfjs-core';
import {Choices} from './choices.js';
import {OPS} from './ops.js';
import {READ_KINDS, withoutUnused} from './program.js';
import {Random} from './random.js';
import {Reference, Unjudgeable} from './reference.js';
import {chooseRuns} from './runs.js';

const {arraysEqual, sizeFromShape} = tf.util;

const namesIn = code => [...new Set(code.match(/\bv\d+\b/g))];
const broadcasts = (from, to) => from.length <= to.length && from.every((size, i) => size === 1 || size === to.at(i - from.length));

class Generator {
  lines = [];
  /** The lines whose tensors later ones may read, oldest first. */
  tensors = [];
  #names = 0;

  constructor(random, maxElements) {
    Object.assign(this, {random, maxElements});
    this.runs = chooseRuns(random, maxElements);
    this.references = this.runs.map((_, run) => new Reference(this.runs, run, maxElements));
    this.hasSpecials = random.chance(0.3);
  }

  add(line) {
    for (const reference of this.references) reference.apply(line);
    this.lines.push(line);
    return line;
  }

  /** Calls `write` for each run, with the same choices. */
  #inEachRun(write) {
    const seed = this.random.newSeed();
    return this.runs.map((run, i) => write(new Choices(seed, run), i));
  }

  /** `requests` has what each run asks for; see choices.js. */
  #addSource(requests) {
    const {random} = this;
    const [{dtype, isFinite, limit}] = requests;
    if (requests.some(each => !(sizeFromShape(each.shape) <= this.maxElements) || each.limit < 1)) throw new Unjudgeable('no data fits');
    const line = this.add({
      kind: limit === undefined && random.chance(0.15) ? 'variable' : 'input',
      name: `v${this.#names++}`,
      dtype,
      place: random.pick(['host', 'device', 'device', 'pending']),
      seed: random.newSeed(),
      hasSpecials: this.hasSpecials && dtype === 'float32' && !isFinite && random.chance(0.5),
      shapes: requests.map(({shape}) => shape),
      limits: limit === undefined ? undefined : requests.map(each => each.limit),
    });
    if (limit === undefined) this.tensors.unshift(line);
    return line;
  }

  addFirstInput() {
    this.#addSource(this.#inEachRun(choices => ({
      shape: Array.from({length: choices.pick([1, 2, 2, 2, 3, 3, 4, 4, 4, 5])}, () => choices.size()),
      dtype: choices.chance(0.85) ? 'float32' : 'int32',
    })));
  }

  /** A tensor that fits in every run, so sizes that coincide in only some runs never decide what a program is. */
  #operandFor(requests) {
    const fits = ({name, dtype, shapes}) => requests.every((request, run) =>
      request.limit === undefined && request.dtype === dtype && (!request.isFinite || this.references[run].known.get(name).isFinite) &&
        (request.broadcastsTo === undefined ? arraysEqual(shapes[run], request.shape) : broadcasts(shapes[run], request.broadcastsTo)));
    const fitting = this.tensors.filter(fits);
    return (fitting.length > 0 && this.random.chance(0.65) ? this.random.pick(fitting) : this.#addSource(requests)).name;
  }

  #addComputed(fields) {
    const line = this.add({...fields, kind: 'op', name: `v${this.#names++}`});
    const results = this.references.map(reference => reference.known.get(line.name).tensor);
    this.tensors.push(Object.assign(line, {dtype: results[0].dtype, shapes: results.map(({shape}) => shape)}));
  }

  addOp({name, dtype, shapes}) {
    const {write, family, rounds, jumps, kinks, finiteOnly, finiteGradient, noGradient} =
        this.random.pickByWeight(OPS.filter(op => op.takes.includes(dtype)));
    // Few ops take a scalar, and those that take an axis would be given a bad one.
    if (shapes[0].length === 0 && family !== 'elementwise') throw new Unjudgeable('it has no axis');
    const calls = this.#inEachRun((choices, run) =>
      ({code: write({name, dtype, shape: shapes[run]}, choices), requests: choices.requests}));
    const operands = calls[0].requests.map((_, i) => this.#operandFor(calls.map(({requests}) => requests[i])));
    const codes = calls.map(({code}) => code.replace(/\$(\d+)/g, (_, i) => operands[i]));
    this.#addComputed({codes, reads: namesIn(codes[0]), family, rounds, jumps, kinks, finiteOnly, finiteGradient, noGradient});
  }

  /** Goes back from `y` through a few of the ops that made it, and differentiates those. */
  addGradient(y) {
    const path = [];
    let x = y;
    for (let steps = this.random.int(1, 4); steps > 0 && x.kind === 'op' && x.family !== 'gradients' && !x.jumps; steps--) {
      const floats = this.tensors.filter(line => x.reads.includes(line.name) && line.dtype === 'float32');
      if (floats.length === 0) break;
      path.unshift(x);
      x = this.random.pick(floats);
    }
    if (y.dtype !== 'float32' || path.length === 0) throw new Unjudgeable('there is nothing to differentiate');
    if (path.some((line, i) => line.kinks && path.slice(0, i).some(({rounds}) => rounds))) throw new Unjudgeable('a kink follows rounding');
    if (path.some(line => line.noGradient)) throw new Unjudgeable('the cpu backend is wrong');
    const dy = this.#operandFor(y.shapes.map(shape => ({shape, dtype: 'float32'})));
    const body = run => path.map(({name, codes}) => `const ${name} = ${codes[run]};`).join(' ');
    const has = trait => path.some(line => line[trait]);
    this.#addComputed({
      codes: this.runs.map((_, run) => `tf.grad(${x.name} => { ${body(run)} return ${y.name}; })(${x.name}, ${dy})`),
      reads: [...new Set([dy, ...namesIn(body(0)).filter(name => !path.some(line => line.name === name))])],
      family: 'gradients',
      rounds: has('rounds'),
      jumps: has('kinks'),
      finiteOnly: has('finiteOnly') || has('finiteGradient'),
    });
  }

  addAssignment() {
    const variable = this.random.pick(this.tensors.filter(line => line.kind === 'variable'));
    const fits = line => line !== variable && line.dtype === variable?.dtype && line.shapes.join(' ') === variable.shapes.join(' ');
    const source = this.tensors.findLast(fits);
    if (source !== undefined) this.add({kind: 'assign', reads: [variable.name, source.name]});
  }

  addInterruption() {
    const kind = this.random.pick([...READ_KINDS, 'dataSync', 'flush', 'yield']);
    this.add({kind, reads: READ_KINDS.includes(kind) ? [this.pickTensor().name] : []});
  }

  /** Mostly the newest, because chains are what fuses. */
  pickTensor() {
    return this.random.pick(this.tensors.slice(-this.random.pick([1, 1, 1, 4, Infinity])));
  }
}

/** Whether the line could be added. */
function attempt(add) {
  try {
    add();
    return true;
  } catch (error) {
    if (error instanceof Unjudgeable) return false;
    throw error;
  }
}

/** Call it on the cpu backend. */
export function generateProgram(seed, {maxElements}) {
  const random = new Random(seed);
  const generator = new Generator(random, maxElements);
  const interruptions = random.pick([0, 0, 0.1, 0.3]);
  tf.tidy(() => {
    while (!attempt(() => generator.addFirstInput()));
    for (let ops = random.int(3, 24); ops > 0;) {
      const x = generator.pickTensor();
      if (!attempt(() => random.chance(0.2) ? generator.addGradient(x) : generator.addOp(x))) continue;
      ops--;
      if (random.chance(interruptions)) generator.addInterruption();
      if (random.chance(0.3)) generator.addAssignment();
    }
  });
  const {lines, runs} = generator;
  const read = new Set(lines.flatMap(line => line.reads ?? []));
  // An intermediate that is also an output cannot be fused away.
  const alsoOutput = random.pick([0, 0.1, 0.4]);
  const outputs = lines.filter(({kind, name}) => kind === 'op' && (!read.has(name) || random.chance(alsoOutput)));
  return withoutUnused({
    lines,
    runs,
    outputs: random.shuffled(outputs).map(({name}) => name),
    modes: random.shuffled(['eager', 'captured']),
    flags: {WEBGPU_CPU_FORWARD: random.chance(0.5), WEBGPU_CUSTOM_FUSION: random.chance(0.9)},
    disposesEarly: random.chance(0.7),
    readsSync: random.chance(0.4),
  });
}
