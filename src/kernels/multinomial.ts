/** Random draws from categorical distributions. */
import {Multinomial, type MultinomialAttrs, util} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import {addNode, type Operand, operand} from '../graph/operand';
import {apply, cast} from '../ops/elementwise';
import {freshWord, wordOfSeed} from '../ops/random';
import {reduce, scan} from '../ops/reduce';
import type {SeedSeries} from '../ops/seed_series';
import {scalar} from '../ops/views';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

/** Shared among a row's classes. Integers add up exactly, so a class with no weight is never drawn. */
const TICKETS = 2 ** 30;

/** Core never passes on a NaN from its caller. It comes from a trace, in place of the seed that core would have drawn. */
function seedWord(graph: Graph, seed: number|SeedSeries): Operand {
  if (typeof seed === 'object') return operand(freshWord(graph, seed), []);
  if (Number.isNaN(seed)) return operand(freshWord(graph), []);
  return scalar(graph, wordOfSeed(Number(seed)), 'int32');
}

export const MULTINOMIAL_KERNELS = [
  symbolicKernel<MultinomialAttrs>(Multinomial, ({logits}, {numSamples, seed, normalized}, graph) => {
    util.assert(Number.isInteger(numSamples) && numSamples >= 0, () => `Error in multinomial: cannot draw ${numSamples} samples.`);
    const x = cast(graph, logits, 'float32');
    const weights = normalized ? x : apply(graph, 'Exp', apply(graph, 'BelowMaximum', x, reduce(graph, x, 'max', [1], true)));
    const shares = apply(graph, 'RealDiv', weights, reduce(graph, weights, 'sum', [1], true));
    const tickets = cast(graph, apply(graph, 'Round', apply(graph, 'Multiply', shares, scalar(graph, TICKETS))), 'int32');
    const inputs = [scan(graph, tickets, 'sum', 1), seedWord(graph, seed)];
    return addNode(graph, 'multinomial', null, inputs, [x.shape[0], numSamples], 'int32');
  }, STARTS_DISPATCH),
];
