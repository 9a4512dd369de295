/** npm run gpt -- TEXT_FILE: trains a small GPT on the characters of a text, and prints a sample of what it has learned. */
import {readFileSync} from 'node:fs';
import {parseArgs} from 'node:util';
import * as tf from '@tensorflow/tfjs';
import {capture, dropout, truncatedNormal} from 'tfjs-backend-webgpu-custom/node';

const DEFAULTS = {steps: 2000, batch: 32, context: 128, layers: 4, heads: 4, sample: 500};
const USAGE = `Usage: gpt.js TEXT_FILE ${Object.entries(DEFAULTS).map(([name, value]) => `[--${name} ${value}]`).join(' ')}`;
const HEAD_SIZE = 32;
const DROPOUT = 0.1;
const PEAK_RATE = 3e-3;
const TEMPERATURE = 0.8;
const HELD_OUT_SHARE = 0.1;
const REPORTS = 10;
const BAR = 30;

function readOptions() {
  const options = Object.fromEntries(Object.keys(DEFAULTS).map(name => [name, {type: 'string'}]));
  const {values, positionals} = parseArgs({options, allowPositionals: true});
  if (positionals.length !== 1) throw new Error('Name one text file.');
  for (const [name, value] of Object.entries(values)) {
    if (!/^[1-9]\d*$/.test(value)) throw new Error(`--${name} must be a positive integer, not "${value}".`);
  }
  return {...DEFAULTS, ...Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)])), file: positionals[0]};
}

/** The end of the text is held out, to show whether the model learns or only remembers. */
function readText({file, context}) {
  const text = readFileSync(file, 'utf8');
  const alphabet = [...new Set(text)].sort();
  const ids = new Map(alphabet.map((character, id) => [character, id]));
  const tokens = Int32Array.from(text, character => ids.get(character));
  const heldOut = Math.floor(tokens.length * HELD_OUT_SHARE);
  if (heldOut <= context) throw new Error(`${file} has ${tokens.length} characters, and needs ${(context + 1) / HELD_OUT_SHARE}.`);
  if (alphabet.length < 2) throw new Error(`${file} needs at least two different characters.`);
  return {alphabet, training: tokens.subarray(0, -heldOut), heldOut: tokens.subarray(-heldOut)};
}

/** Random stretches of the text, each one token longer than the context. */
function drawBatch(tokens, {batch, context}) {
  const values = new Int32Array(batch * (context + 1));
  for (let row = 0; row < batch; row++) {
    const start = Math.floor(Math.random() * (tokens.length - context));
    values.set(tokens.subarray(start, start + context + 1), row * (context + 1));
  }
  return tf.tensor2d(values, [batch, context + 1], 'int32');
}

/** Gives a function from tokens [batch, context] to the logits of each one's successor, as [batch * context, vocabulary]. */
function makeGpt(vocabulary, {context, layers, heads}) {
  const width = heads * HEAD_SIZE;
  const weight = (...shape) => tf.variable(truncatedNormal(shape, 0, 0.02));
  const dense = (inputs, outputs) => {
    const [matrix, bias] = [weight(inputs, outputs), tf.variable(tf.zeros([outputs]))];
    return x => x.matMul(matrix).add(bias);
  };
  const layerNorm = () => {
    const gain = tf.variable(tf.ones([width]));
    return x => {
      const {mean, variance} = tf.moments(x, -1, true);
      return x.sub(mean).mul(variance.add(1e-5).rsqrt()).mul(gain);
    };
  };
  const gelu = x => x.mul(0.5).mul(x.mul(Math.SQRT1_2).erf().add(1));
  const toHeads = x => x.reshape([-1, context, heads, HEAD_SIZE]).transpose([0, 2, 1, 3]);
  const block = () => {
    const [attentionNorm, qkv, out] = [layerNorm(), dense(width, 3 * width), dense(width, width)];
    const [mlpNorm, up, down] = [layerNorm(), dense(width, 4 * width), dense(4 * width, width)];
    return (x, mask, drop) => {
      const [queries, keys, values] = qkv(attentionNorm(x)).split(3, 1).map(toHeads);
      const weights = queries.matMul(keys, false, true).mul(HEAD_SIZE ** -0.5).add(mask).softmax();
      const attended = x.add(drop(out(drop(weights).matMul(values).transpose([0, 2, 1, 3]).reshape([-1, width]))));
      return attended.add(drop(down(gelu(up(mlpNorm(attended))))));
    };
  };
  const [embedding, positions] = [weight(vocabulary, width), weight(context, width)];
  const [blocks, lastNorm, head] = [Array.from({length: layers}, block), layerNorm(), dense(width, vocabulary)];
  return (tokens, dropoutRate) => {
    const drop = x => dropout(x, dropoutRate);
    const places = tf.range(0, context);
    const mask = places.greater(places.expandDims(1)).mul(-1e9);
    const embedded = drop(embedding.gather(tokens).add(positions).reshape([-1, width]));
    return head(lastNorm(blocks.reduce((x, next) => next(x, mask, drop), embedded)));
  };
}

async function read(tensor) {
  const values = await tensor.data();
  tensor.dispose();
  return values;
}

async function train(gpt, text, options) {
  const {steps, context} = options;
  const lossOf = (batch, dropoutRate) => tf.losses.softmaxCrossEntropy(
      tf.oneHot(batch.slice([0, 1]).flatten(), text.alphabet.length), gpt(batch.slice([0, 0], [-1, context]), dropoutRate));
  const optimizer = tf.train.adam(PEAK_RATE, 0.9, 0.99);
  const trainOn = capture(batch => optimizer.minimize(() => lossOf(batch, DROPOUT), true));
  const testOn = capture(batch => lossOf(batch, 0));
  const run = async (step, tokens) => (await read(tf.tidy(() => step(drawBatch(tokens, options)))))[0].toFixed(3);
  const start = performance.now();
  for (let step = 1; step <= steps; step++) {
    // The rate rises over the first twentieth of the steps, and then falls to a tenth.
    optimizer.learningRate = PEAK_RATE * Math.min(20 * step / steps, 1 - 0.9 * step / steps);
    const loss = await run(trainOn, text.training);
    const line = `\rstep ${step}/${steps} [${'#'.repeat(Math.round(step / steps * BAR)).padEnd(BAR)}] ` +
        `${((performance.now() - start) / 1000).toFixed(1)} s  loss ${loss}`;
    if (step % Math.ceil(steps / REPORTS) === 0 || step === steps) console.log(`${line}  held out ${await run(testOn, text.heldOut)}`);
    else if (process.stdout.isTTY) process.stdout.write(line);
  }
}

/** Continues the held-out text. The window of tokens stays on the GPU, where each replay draws the next one. */
async function printSample(gpt, {alphabet, heldOut}, {context, sample}) {
  const advance = capture(window => {
    const token = tf.multinomial(gpt(window, 0).slice(context - 1).div(TEMPERATURE), 1);
    return [token, tf.concat([window, token], 1).slice([0, 1])];
  });
  let window = tf.tensor2d(heldOut.slice(0, context), [1, context], 'int32');
  console.log('\nSample:');
  for (let i = 0; i < sample; i++) {
    const [token, next] = advance(window);
    window.dispose();
    window = next;
    process.stdout.write(alphabet[(await read(token))[0]]);
  }
  console.log();
}

async function main() {
  let options;
  let text;
  try {
    options = readOptions();
    text = readText(options);
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(1);
  }
  if (!await tf.setBackend('webgpu-custom')) process.exit(1);
  const gpt = tf.tidy(() => makeGpt(text.alphabet.length, options));
  console.log(`Training on ${text.training.length} characters, ${text.alphabet.length} of them different.`);
  await train(gpt, text, options);
  await printSample(gpt, text, options);
}

main();
