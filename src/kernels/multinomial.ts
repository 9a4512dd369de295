/** Random draws from categorical distributions. */
import {Multinomial, type MultinomialAttrs, util} from '@tensorflow/tfjs-core';
import {addNode} from '../graph/operand';
import {apply, cast} from '../ops/elementwise';
import {reduce, scan} from '../ops/reduce';
import {scalar} from '../ops/views';
import {kernel, STARTS_DISPATCH} from './kernel';

/** Shared among a row's classes. Integers add up exactly, so a class with no weight is never drawn. */
const TICKETS = 2 ** 30;

/** Mixes all 64 bits, because seeds are often fractions. */
function seedWord(seed: number): number {
  const [low, high] = new Int32Array(Float64Array.of(seed).buffer);
  return Math.imul(low, 0x9e3779b1) ^ high;
}

export const MULTINOMIAL_KERNELS = [
  kernel<MultinomialAttrs>(Multinomial, ({logits}, {numSamples, seed, normalized}, graph) => {
    util.assert(Number.isInteger(numSamples) && numSamples >= 0, () => `Error in multinomial: cannot draw ${numSamples} samples.`);
    const x = cast(graph, logits, 'float32');
    const weights = normalized ? x : apply(graph, 'Exp', apply(graph, 'BelowMaximum', x, reduce(graph, x, 'max', [1], true)));
    const shares = apply(graph, 'RealDiv', weights, reduce(graph, weights, 'sum', [1], true));
    const tickets = cast(graph, apply(graph, 'Round', apply(graph, 'Multiply', shares, scalar(graph, TICKETS))), 'int32');
    const inputs = [scan(graph, tickets, 'sum', 1), scalar(graph, seedWord(seed), 'int32')];
    return addNode(graph, 'multinomial', null, inputs, [x.shape[0], numSamples], 'int32');
  }, STARTS_DISPATCH),
];
