/**
 * Work whose sizes change at every step. A row makes two passes over the same sizes: in the first each is new to the backend,
 * and in the second none is. Every step's result is read, and checked afterwards.
 */
import * as tf from '@tensorflow/tfjs-core';
import {relativeError} from '../frames.js';
import {makeGpt, VOCABULARY} from '../networks/gpt.js';
import {makeMobileNet} from '../networks/mobile_net.js';
import {profiled} from '../profiling.js';
import {hash, randomValues} from '../seeded.js';
import {elapsedMs, median} from '../timing.js';
import {coldTimes} from './cold_times.js';

const TOLERANCE = 1e-3;
const PASSES = ['first pass', 'second pass'];
/** A backend may need these steps to see which sizes change. Shaders that it compiles later are counted. */
const EARLY_STEPS = 3;
const TEXT_LENGTH = 200;

/** Distinct, and in no order, as a user's would be. */
const scattered = (count, least, span) => Array.from({length: count}, (_, i) => least + (i * 37 + 11) % span);
const PROMPT_LENGTHS = scattered(32, 4, 125);
const BATCHES = scattered(24, 1, 32);
const BATCH_SIDE = 64;
const IMAGE_SIZES = scattered(24, 64, 129).map((height, i) => [height, 64 + (i * 53 + 70) % 129]);

async function read(tensor) {
  const values = await tensor.data();
  tensor.dispose();
  return values;
}

/** The tokens are given, not sampled, so that a near tie cannot lead two backends to different texts. */
const textOf = (pass, length) => Array.from({length}, (_, i) => hash(i, pass) % VOCABULARY);

/** The logits of every token in one run with no cache, which is not how the rows get them. */
const logitsOf = (gpt, tokens) => tf.tidy(() => gpt(tokens).logits).arraySync();

/** In each workload, `start()` gives `steps(pass)`, a list of functions that each resolve to a result. */
const generation = {
  start() {
    const gpt = makeGpt();
    let past;
    return pass => textOf(pass, TEXT_LENGTH).map((token, i) => () => {
      const {logits, cache} = tf.tidy(() => gpt([token], i === 0 ? undefined : past));
      tf.dispose(past);
      past = cache;
      return read(logits);
    });
  },
  reference() {
    const gpt = makeGpt();
    return PASSES.map((_, pass) => logitsOf(gpt, textOf(pass, TEXT_LENGTH)));
  },
};

const prompts = {
  start() {
    const gpt = makeGpt();
    return pass => PROMPT_LENGTHS.map(length => textOf(pass, length))
        .map(tokens => () => read(tf.tidy(() => tf.slice(gpt(tokens).logits, tokens.length - 1, 1))));
  },
  reference() {
    const gpt = makeGpt();
    return PASSES.map((_, pass) => logitsOf(gpt, textOf(pass, Math.max(...PROMPT_LENGTHS))))
        .map(logits => PROMPT_LENGTHS.map(length => logits[length - 1]));
  },
};

function images(shapes) {
  function start() {
    const network = makeMobileNet();
    return pass => shapes.map((shape, i) => {
      const pixels = randomValues(tf.util.sizeFromShape(shape), pass * shapes.length + i);
      return () => read(tf.tidy(() => network(tf.tensor(pixels, shape))));
    });
  }
  function reference() {
    const steps = start();
    return Promise.all(PASSES.map((_, pass) => Promise.all(steps(pass).map(async step => [...await step()]))));
  }
  return {start, reference};
}

/** Gives the `steps` of `start()`, and `writeMs`, which the backend spent on taking the weights. Working out their values is left out. */
function startTimingWrites(start) {
  const backend = tf.backend();
  const {write} = backend;
  let writeMs = 0;
  backend.write = (...args) => {
    const before = performance.now();
    const dataId = write.apply(backend, args);
    writeMs += performance.now() - before;
    return dataId;
  };
  const steps = start();
  delete backend.write;
  return {steps, writeMs};
}

async function timePass(engine, steps) {
  const [times, outputs] = [[], []];
  let earlyShaders;
  for (const step of steps) {
    times.push(await elapsedMs(async () => outputs.push(await step())));
    if (times.length === EARLY_STEPS) earlyShaders = engine.compiled?.count;
  }
  return {times, outputs, earlyShaders};
}

function changingRow(name, {start, reference}) {
  return {
    group: 'changing sizes',
    name,
    needsOwnProcess: true,
    isFromCold: true,
    tolerance: TOLERANCE,
    reference,
    async measure(engine, {reference}) {
      const {steps, writeMs} = startTimingWrites(start);
      const passes = [];
      for (const [pass, part] of PASSES.entries()) {
        const prepared = steps(pass);
        const timed = await profiled(part, () => timePass(engine, prepared));
        const error = relativeError(timed.outputs, reference[pass]);
        if (!(error <= TOLERANCE)) throw new Error(`wrong result in the ${part}, off by ${error}`);
        passes.push({...timed, error});
      }
      const [first, second] = passes;
      // One backend uploads a weight as it is made, and another when it is first used. The first step pays for either.
      first.times[0] += writeMs;
      return {
        error: Math.max(first.error, second.error), peakBytes: engine.memory.peakBytes,
        ...coldTimes(first.times), ms: median(second.times),
        lateShaders: engine.compiled && engine.compiled.count - first.earlyShaders,
      };
    },
    async rehearse(engine, {heading}) {
      for (const [i, step] of start()(0).entries()) {
        heading(`step ${i + 1}`);
        await step();
      }
    },
  };
}

export const CHANGING_SIZE_ROWS = [
  changingRow(`GPT, a token of ${TEXT_LENGTH}`, generation),
  changingRow('prompt length', prompts),
  changingRow('batch size', images(BATCHES.map(batch => [batch, BATCH_SIDE, BATCH_SIDE, 3]))),
  changingRow('image size', images(IMAGE_SIZES.map(size => [1, ...size, 3]))),
];
