/** Work that draws random numbers. This backend uses its package's ops, and stock uses TF.js's. */
import * as tf from '@tensorflow/tfjs-core';
import * as custom from 'tfjs-backend-webgpu-custom';
import {CUSTOM} from '../backend_names.js';
import {makeTrainableGpt, VOCABULARY} from '../networks/gpt.js';
import {randomIndices} from '../seeded.js';
import {burstMs, medianMs} from '../timing.js';

const SIZE = 2 ** 22;
const RATE = 0.1;
/** At least seven standard errors of each moment that is checked. */
const MOMENT_TOLERANCE = 5e-3;
const [BATCH, LENGTH] = [16, 256];
const CHECKED_STEPS = 3;
const LOSS_TOLERANCE = 1e-2;
/** Other text and dropout move the first loss by less than this. */
const FIRST_LOSS_TOLERANCE = 5e-2;

/** An older version that is raced may lack them. */
const opsFor = engine => engine.name === CUSTOM && custom.dropout !== undefined ? custom : tf;

/** `run` gets a tensor of ones. Its result must have this mean and mean square. */
function drawRow(name, run, moments) {
  const runAndDrop = (engine, ones) => {
    const result = run(opsFor(engine), ones);
    engine.flush();
    result.dispose();
  };
  return {
    group: 'operators', name,
    async measure(engine, {budgetMs}) {
      const ones = tf.ones([SIZE]);
      const result = run(opsFor(engine), ones);
      try {
        const values = await result.data();
        const error = Math.max(...moments.map((moment, i) => Math.abs(values.reduce((sum, x) => sum + x ** (i + 1), 0) / SIZE - moment)));
        if (!(error <= MOMENT_TOLERANCE)) throw new Error(`wrong moments, off by ${error}`);
        return {error, ms: await burstMs(engine, () => runAndDrop(engine, ones), budgetMs)};
      } finally {
        tf.dispose([ones, result]);
      }
    },
    async rehearse(engine) {
      tf.tidy(() => runAndDrop(engine, tf.ones([SIZE])));
      await engine.finished();
    },
  };
}

/** Gives `use` a function that trains a new GPT for a step, and resolves to the loss. */
async function withGpt({tokens, drop, wrap = step => step}, use) {
  const {variables, lossOf} = makeTrainableGpt();
  const optimizer = tf.train.adam(3e-4);
  const batch = [1, 2].map(seed => tf.tidy(() => tokens(seed)));
  const step = wrap((x, y) => optimizer.minimize(() => lossOf(x, y, drop), true, variables));
  try {
    return await use(async () => {
      const loss = step(...batch);
      const [value] = await loss.data();
      loss.dispose();
      return value;
    });
  } finally {
    step.dispose?.();
    optimizer.dispose();
    tf.dispose([variables, batch]);
  }
}

async function losses(step) {
  const values = [];
  while (values.length < CHECKED_STEPS) values.push(await step());
  return values;
}

/** Copies of one text have the losses of that text alone, which the cpu backend can compute. */
const withoutDropout = copies => ({tokens: seed => tf.tile(randomIndices([1, LENGTH], VOCABULARY, seed), [copies, 1]), drop: x => x});
const withDropout = engine =>
  ({tokens: seed => randomIndices([BATCH, LENGTH], VOCABULARY, seed), drop: x => opsFor(engine).dropout(x, RATE)});

/** No two backends draw the same masks, so the arithmetic is checked without dropout, and with it the loss must fall. */
const GPT_ROW = {
  group: 'training',
  name: `GPT, ${BATCH}x${LENGTH} tokens, dropout`,
  needsOwnProcess: true,
  reference: () => withGpt(withoutDropout(1), losses),
  async measure(engine, {budgetMs, reference}) {
    const time = async (wrap, timer) => {
      const exact = await withGpt({...withoutDropout(BATCH), wrap}, losses);
      const error = Math.max(...exact.map((loss, i) => Math.abs(loss / reference[i] - 1)));
      if (!(error <= LOSS_TOLERANCE)) throw new Error(`wrong losses, off by ${error}`);
      return withGpt({...withDropout(engine), wrap}, async step => {
        const noisy = await losses(step);
        const learns = Math.abs(noisy[0] / reference[0] - 1) <= FIRST_LOSS_TOLERANCE && noisy.at(-1) < noisy[0];
        if (!learns) throw new Error(`wrong losses with dropout: ${noisy}`);
        return {error, ms: await timer(step)};
      });
    };
    const result = {...await time(undefined, step => medianMs(step, budgetMs * 3)), peakBytes: engine.memory.peakBytes};
    if (opsFor(engine) === tf) return result;
    const captured = await time(custom.capture, step => medianMs(step, budgetMs, {warmUpMs: budgetMs, part: 'captured'}));
    return {...result, capturedMs: captured.ms};
  },
  rehearse: (engine, {heading}) => withGpt(withDropout(engine), async step => {
    for (let i = 1; i <= CHECKED_STEPS; i++) {
      heading(`step ${i}`);
      await step();
    }
  }),
};

export const RANDOM_ROWS = [
  drawRow('dropout 4M', (ops, ones) => ops.dropout(ones, RATE), [1, 1 / (1 - RATE)]),
  drawRow('normal noise 4M', ops => ops.randomNormal([SIZE]), [0, 1]),
  GPT_ROW,
];
