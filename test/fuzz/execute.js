/** Runs a program on the active backend. Each mode gives, for each run, a Map from a read's label to {shape, dtype, values}. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {evaluate, finalNames, isSource, labelOfRead, linesOfKind, makeSource, READ_KINDS} from './program.js';

/** A copy that only the GPU will hold. */
export function computedCopy(tensor) {
  const forwards = tf.env().getBool('WEBGPU_CPU_FORWARD');
  tf.env().set('WEBGPU_CPU_FORWARD', false);
  const copy = tf.where(tf.scalar(true, 'bool'), tensor, tensor);
  tf.env().set('WEBGPU_CPU_FORWARD', forwards);
  return copy;
}

/** The data of the inputs and variables by name, each in its place: on the device, on the host, or still to be computed. */
function placeSources({lines, runs}, run) {
  const tensors = new Map();
  for (const place of ['device', 'host', 'pending']) {
    for (const line of lines.filter(each => isSource(each) && each.place === place)) {
      tensors.set(line.name, tf.tidy(() => place === 'host' ? makeSource(line, runs, run) : computedCopy(makeSource(line, runs, run))));
    }
    if (place === 'device') tf.backend().flush();
  }
  return tensors;
}

/** Does the ops and assignments, and yields each other line with its position. */
function* walk(program, run, tensors) {
  const {lines, outputs, disposesEarly} = program;
  const lastUse = new Map(lines.flatMap((line, position) => (line.reads ?? []).map(name => [name, position])));
  for (const [position, line] of lines.entries()) {
    if (isSource(line)) continue;
    const operands = line.reads.map(name => tensors.get(name));
    if (line.kind === 'op') tensors.set(line.name, evaluate(line, run, operands));
    else if (line.kind === 'assign') operands[0].assign(operands[1]);
    else yield [line, position];
    const isDone = (tensor, i) =>
      lastUse.get(line.reads[i]) === position && !outputs.includes(line.reads[i]) && !(tensor instanceof tf.Variable);
    if (disposesEarly) tf.dispose(operands.filter(isDone));
  }
}

/** Starts the read at once. */
async function read(tensor, isSync) {
  return {shape: tensor.shape, dtype: tensor.dtype, values: isSync ? tensor.dataSync() : await tensor.data()};
}

/** Reads that are under way, by label. */
class Reads {
  #entries = [];

  start(label, tensor, isSync) {
    const entry = read(tensor, isSync).then(result => [label, result]);
    // `all` reports the failure, but later than Node would call it unhandled.
    entry.catch(() => {});
    this.#entries.push(entry);
    return entry;
  }

  async all() {
    return new Map(await Promise.all(this.#entries));
  }
}

async function runEagerly(program, run) {
  const tensors = placeSources(program, run);
  const reads = new Reads();
  for (const {name} of linesOfKind(program, 'variable')) {
    const initial = tensors.get(name);
    tensors.set(name, tf.variable(initial));
    initial.dispose();
  }
  try {
    for (const [line, position] of walk(program, run, tensors)) {
      if (line.kind === 'flush') tf.backend().flush();
      else if (line.kind === 'yield') await new Promise(resolve => setTimeout(resolve));
      else {
        const reading = reads.start(labelOfRead(line, position), tensors.get(line.reads[0]), line.kind === 'dataSync');
        if (line.kind === 'await data') await reading;
      }
    }
    for (const name of finalNames(program)) reads.start(name, tensors.get(name), program.readsSync);
  } finally {
    tf.dispose([...tensors.values()]);
  }
  return reads.all();
}

async function eager(program) {
  const results = [];
  for (const run of program.runs.keys()) results.push(await runEagerly(program, run));
  return results;
}

/** A captured function cannot read, so it returns what the program reads on the way. */
function captureRun(program, run) {
  const variables = new Map(linesOfKind(program, 'variable').map(
      ({name, shapes, dtype}) => [name, tf.tidy(() => tf.variable(tf.zeros(shapes[run], dtype)))]));
  const step = capture((...inputs) => {
    const tensors = new Map([...variables, ...linesOfKind(program, 'input').map(({name}, i) => [name, inputs[i]])]);
    const results = {};
    for (const [line, position] of walk(program, run, tensors)) {
      if (READ_KINDS.includes(line.kind)) results[labelOfRead(line, position)] = tf.clone(tensors.get(line.reads[0]));
    }
    for (const name of program.outputs) results[name] = tensors.get(name);
    return results;
  });
  return {step, variables};
}

/** Runs whose text and variables agree share a captured function. Nothing is read until all have run. */
async function captured(program) {
  const functions = new Map();
  const results = [];
  try {
    for (const run of program.runs.keys()) {
      const key = JSON.stringify(program.lines.map(line => line.kind === 'variable' ? line.shapes[run] : line.codes?.[run]));
      if (!functions.has(key)) functions.set(key, captureRun(program, run));
      const {step, variables} = functions.get(key);
      const sources = placeSources(program, run);
      for (const [name, variable] of variables) variable.assign(sources.get(name));
      results.push(step(...linesOfKind(program, 'input').map(({name}) => sources.get(name))));
      for (const [name, variable] of variables) results[run][name] = tf.clone(variable);
      tf.dispose([...sources.values()]);
    }
    return await Promise.all(results.map(tensors => {
      const reads = new Reads();
      for (const [label, tensor] of Object.entries(tensors)) reads.start(label, tensor, program.readsSync);
      return reads.all();
    }));
  } finally {
    tf.dispose(results);
    for (const {step, variables} of functions.values()) {
      step.dispose();
      tf.dispose([...variables.values()]);
    }
  }
}

export const MODES = {eager, captured};
