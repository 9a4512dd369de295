/**
 * One interface over the public ways to run a model, so that a case is written once for all of them. A session makes tensors from
 * {type, shape, values}, runs the model on them, reads them, and takes some of a cache's batch or its first rows.
 */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {contentsOf, dtypeOf, typedArrayOf} from '../../support/onnx_models.js';
import {halfValue} from '../../support/packed.js';
import {inFloat16} from '../../support/short_floats.js';
import {computedCopy} from '../execute.js';
import {NO_LEAKS, withLeaks} from '../leaks.js';
import {scaleOf} from '../reference.js';

const TOLERANCE = 2e-4;

const TFJS_TENSORS = {
  tensor: ({type, shape, values}) => tf.tensor(values, shape, dtypeOf(type)),
  read: async tensor => (await contentsOf([tensor]))[0],
  reorder: (cache, order) => tf.tidy(() => tf.gather(cache, order)),
  rewind: (cache, rows) => tf.slice(cache, [0, 0, 0, 0], [-1, -1, rows, -1]),
};

/** It loads the model again after each call, so that nothing of one call can reach the next. */
async function openReference(bytes) {
  let model = await loadOnnxModel(bytes);
  const run = async feeds => {
    try {
      return model.execute(feeds);
    } finally {
      model.dispose();
      model = await loadOnnxModel(bytes);
    }
  };
  return {...TFJS_TENSORS, inputs: model.inputs, run, close: () => model.dispose()};
}

async function openModel(bytes, {api, inputsOnGpu, waitsForShaders}) {
  const model = await loadOnnxModel(bytes);
  const run = async feeds => {
    // A recording replays only once its shaders are compiled.
    if (waitsForShaders) await tf.backend().checkCompileCompletionAsync();
    return model[api](feeds);
  };
  const onGpu = described => tf.tidy(() => computedCopy(TFJS_TENSORS.tensor(described)));
  return {...TFJS_TENSORS, ...inputsOnGpu && {tensor: onGpu}, inputs: model.inputs, run, close: () => model.dispose()};
}

async function openOrt(bytes) {
  // On the backend's own device, whose shaders are compiled already.
  const session = await InferenceSession.create(bytes, {executionProviders: [{name: 'webgpu', device: tf.backend().device}]});
  const hasHalves = session.inputMetadata.some(({type}) => type === 'float16');
  const tensor = given => {
    const described = hasHalves ? inFloat16(given) : given;
    return new Tensor(described.type, typedArrayOf(described), described.shape);
  };
  const read = async given => {
    const elements = await given.getData();
    const values = given.type === 'float16' ? Array.from(new Uint16Array(elements.buffer), halfValue) : Array.from(elements, Number);
    return {shape: given.dims, dtype: dtypeOf(given.type), values};
  };
  const taken = async (cache, axis, indices) => {
    const {shape, values} = await read(cache);
    const [outer, inner] = [shape.slice(0, axis), shape.slice(axis + 1)].map(tf.util.sizeFromShape);
    const starts = Array.from({length: outer}, (_, i) => indices.map(index => (i * shape[axis] + index) * inner)).flat();
    return tensor({type: 'float32', shape: shape.with(axis, indices.length), values: starts.flatMap(at => values.slice(at, at + inner))});
  };
  return {
    inputs: session.inputMetadata, tensor, read, run: feeds => session.run(feeds), close: () => session.release(),
    reorder: (cache, order) => taken(cache, 0, order),
    rewind: (cache, rows) => taken(cache, 2, [...Array(rows).keys()]),
  };
}

/** Seeds take these in turn. */
const APIS = ['execute', 'execute', 'ort', 'execute', 'executeAsync'];
const PLAIN_USAGE = {api: 'execute', inputsOnGpu: false, waitsForShaders: true, readsLate: false, forwardsToCpu: false};

/** How a case uses the model. With `readsLate`, no output is read before the last call. */
export function chooseUsage(random) {
  return {
    api: APIS[random.seed % APIS.length], inputsOnGpu: random.chance(0.25), waitsForShaders: random.chance(0.85),
    readsLate: random.chance(0.25), forwardsToCpu: random.chance(0.3),
  };
}

export function plainerUsages(usage) {
  return Object.entries(PLAIN_USAGE).filter(([name, plain]) => usage[name] !== plain).map(([name, plain]) => ({...usage, [name]: plain}));
}

export const printUsage = ({api, ...rest}) => [`through ${api}`, ...Object.keys(rest).filter(name => rest[name])].join(', ');

const refusalOf = error => ({refusal: error.message});

/** Runs one case's calls on a session, and keeps their results in order. It owns every tensor that it has made or seen. */
class Caller {
  #owned = new Set();
  #results = new Map();
  #unread = new Map();

  constructor(session, readsLate) {
    Object.assign(this, {session, readsLate});
  }

  own(tensor) {
    this.#owned.add(tensor);
    return tensor;
  }

  tensor(described) {
    return this.own(this.session.tensor(described));
  }

  /** Gives the outputs, or null if the call is refused. Those that `isChecked` names become results. */
  async call(label, feeds, isChecked = () => true) {
    const {outputs, ...outcome} = await this.session.run(feeds).then(given => ({outputs: given}), refusalOf);
    this.#results.set(label, {shape: [], dtype: 'call', values: [], ...outcome});
    if (outputs === undefined) return null;
    for (const [name, tensor] of Object.entries(outputs)) {
      this.own(tensor);
      if (isChecked(name)) this.check(`${label}, ${name}`, tensor, label);
    }
    if (!this.readsLate) await this.#readAll();
    return outputs;
  }

  /** Reads the tensor with the next results. A read may also be where its call is refused. */
  check(label, tensor, call = label) {
    this.#results.set(label, undefined);
    this.#unread.set(label, {tensor, call});
  }

  disposeAllBut(needed) {
    const kept = new Set([...needed, ...[...this.#unread.values()].map(({tensor}) => tensor)]);
    for (const tensor of this.#owned) if (!kept.has(tensor) && this.#owned.delete(tensor)) tensor.dispose();
  }

  async finish() {
    await this.#readAll();
    this.disposeAllBut([]);
    await this.session.close();
    return [...this.#results];
  }

  async #readAll() {
    await Promise.all([...this.#unread].map(async ([label, {tensor, call}]) => {
      const result = await this.session.read(tensor).catch(refusalOf);
      this.#results.set(label, result);
      if (result.refusal !== undefined) this.#results.set(call, result);
    }));
    this.#unread.clear();
  }
}

/** `expected` and `actual` of a kind. `play(case, caller)` makes a case's calls on the model `bytesOf(case)`. */
export function comparedCalls(bytesOf, play, toleranceOf = () => undefined) {
  const resultsOf = async (testCase, open) => {
    const caller = new Caller(await open(bytesOf(testCase), testCase.usage), testCase.usage.readsLate);
    await play(testCase, caller);
    return caller.finish();
  };
  const withTolerance = (result, tolerance = TOLERANCE) =>
    ({...result, tolerance: result.dtype === 'float32' ? tolerance * scaleOf(result.values) : 0});
  return {
    expected: async testCase => new Map([
      ...(await resultsOf(testCase, openReference)).map(([label, result]) => [label, withTolerance(result, toleranceOf(testCase))]),
      NO_LEAKS,
    ]),
    actual: testCase => withLeaks({WEBGPU_CPU_FORWARD: testCase.usage.forwardsToCpu}, () =>
      resultsOf(testCase, testCase.usage.api === 'ort' ? openOrt : openModel)),
  };
}

/** The list without its second half, its first half, each quarter and so on, down to each item. */
export function* shorterLists(list) {
  for (let length = list.length >> 1; length > 0; length >>= 1) {
    for (let end = list.length; end > 0; end -= length) yield list.filter((_, i) => i < end - length || i >= end);
  }
}

/** Some numbers from `least` that are less than this one. */
export const smallerNumbers = (number, least) =>
  [...new Set([2, number >> 1, number - 1])].filter(each => each >= least && each < number);
