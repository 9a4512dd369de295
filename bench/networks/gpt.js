/** A GPT as a user would write it from ops, with seeded weights: layer norm from `moments`, and a cache grown by `concat`. */
import * as tf from '@tensorflow/tfjs-core';
import {weightMaker} from './weights.js';

const LAYERS = 6;
const HEADS = 6;
const WIDTH = 384;
const HEAD_SIZE = WIDTH / HEADS;
const POSITIONS = 512;
export const VOCABULARY = 512;

function layerNorm(x, {gain, bias}) {
  const {mean, variance} = tf.moments(x, -1, true);
  return tf.add(tf.mul(tf.mul(tf.sub(x, mean), tf.rsqrt(tf.add(variance, 1e-5))), gain), bias);
}

const linear = (x, {matrix, bias}) => tf.add(tf.matMul(x, matrix), bias);
const gelu = x => tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1));

/** Hides from each of `length` new tokens those that come after it. */
function causalMask(length, total) {
  return tf.mul(tf.cast(tf.greater(tf.range(0, total), tf.reshape(tf.range(total - length, total), [length, 1])), 'float32'), -1e9);
}

function attend(x, block, past, mask) {
  const [query, ...added] =
      tf.split(linear(x, block.qkv), 3, 1).map(part => tf.transpose(tf.reshape(part, [-1, HEADS, HEAD_SIZE]), [1, 0, 2]));
  const [keys, values] = added.map((part, i) => past === undefined ? part : tf.concat([past[i], part], 1));
  const scores = tf.mul(tf.matMul(query, keys, false, true), HEAD_SIZE ** -0.5);
  const mixed = tf.matMul(tf.softmax(mask === undefined ? scores : tf.add(scores, mask)), values);
  return [linear(tf.reshape(tf.transpose(mixed, [1, 0, 2]), [-1, WIDTH]), block.out), [keys, values]];
}

function makeWeights(weight) {
  const dense = (inputs, outputs) => ({matrix: weight([inputs, outputs], Math.sqrt(3 / inputs)), bias: weight([outputs], 0.1)});
  const norm = () => ({gain: weight([WIDTH], 0.2, 1), bias: weight([WIDTH], 0.1)});
  const [embedding, positions] = [weight([VOCABULARY, WIDTH], 1), weight([POSITIONS, WIDTH], 0.5)];
  const blocks = Array.from({length: LAYERS}, () => ({
    norms: [norm(), norm()], qkv: dense(WIDTH, 3 * WIDTH), out: dense(WIDTH, WIDTH),
    up: dense(WIDTH, 4 * WIDTH), down: dense(4 * WIDTH, WIDTH),
  }));
  return {embedding, positions, blocks, lastNorm: norm(), head: dense(WIDTH, VOCABULARY)};
}

/** Gives `run(tokens, cache)`, which returns the `logits` of each token, and the `cache` to go on from. Call it in `tidy`. */
export function makeGpt() {
  const {embedding, positions, blocks, lastNorm, head} = makeWeights(weightMaker());
  return (tokens, past) => {
    const start = past?.[0][0].shape[1] ?? 0;
    const mask = tokens.length > 1 ? causalMask(tokens.length, start + tokens.length) : undefined;
    let x = tf.add(tf.gather(embedding, tf.tensor1d(tokens, 'int32')), tf.slice(positions, start, tokens.length));
    const cache = blocks.map((block, i) => {
      const [attended, present] = attend(layerNorm(x, block.norms[0]), block, past?.[i], mask);
      x = tf.add(x, attended);
      x = tf.add(x, linear(gelu(linear(layerNorm(x, block.norms[1]), block.up)), block.down));
      return present;
    });
    return {logits: linear(layerNorm(x, lastNorm), head), cache};
  };
}

/**
 * The same network with variables. `lossOf` takes tokens and their successors as [batch, length], and applies `drop` to the
 * embedding, the attention weights and the end of each branch.
 */
export function makeTrainableGpt() {
  const weight = weightMaker();
  const variables = [];
  const {embedding, positions, blocks, lastNorm, head} =
      makeWeights((...args) => variables[variables.length] = tf.tidy(() => tf.variable(weight(...args))));
  const lossOf = (tokens, targets, drop) => {
    const [batch, length] = tokens.shape;
    const mask = causalMask(length, length);
    const toHeads = part => tf.transpose(tf.reshape(part, [batch, length, HEADS, HEAD_SIZE]), [0, 2, 1, 3]);
    let x = drop(tf.reshape(tf.add(tf.gather(embedding, tokens), tf.slice(positions, 0, length)), [-1, WIDTH]));
    for (const block of blocks) {
      const [query, keys, values] = tf.split(linear(layerNorm(x, block.norms[0]), block.qkv), 3, 1).map(toHeads);
      const weights = tf.softmax(tf.add(tf.mul(tf.matMul(query, keys, false, true), HEAD_SIZE ** -0.5), mask));
      const mixed = tf.reshape(tf.transpose(tf.matMul(drop(weights), values), [0, 2, 1, 3]), [-1, WIDTH]);
      x = tf.add(x, drop(linear(mixed, block.out)));
      x = tf.add(x, drop(linear(gelu(linear(layerNorm(x, block.norms[1]), block.up)), block.down)));
    }
    return tf.losses.softmaxCrossEntropy(tf.oneHot(tf.reshape(targets, [-1]), VOCABULARY), linear(layerNorm(x, lastNorm), head));
  };
  return {variables, lossOf};
}
