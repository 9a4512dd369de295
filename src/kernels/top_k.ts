/** The k largest elements of each row, always in order. */
import {TopK, type TopKAttrs, util} from '@tensorflow/tfjs-core';
import {ceilPowerOfTwo, product} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, runProgram} from '../graph/operand';
import {LONGEST_SPAN, TopKMergeProgram, TopKSelectProgram} from '../programs/top_k';
import {scalarType} from '../wgsl/syntax';
import {kernel} from './kernel';
import {gather} from './ops/gather';
import {fill, reshape} from './ops/views';

/** Past this, a round of selection drops too few candidates to pay for sorting them again. */
const LARGEST_RESELECTED_K = LONGEST_SPAN / 4;

function topIndices(graph: Graph, x: Operand, rows: number, length: number, k: number): Operand {
  const type = scalarType(deviceDType(x));
  let best: Operand|null = null;
  let [candidates, sortedRun] = [length, 0];
  do {
    const merges = best !== null && k > LARGEST_RESELECTED_K;
    const span = merges ? 2 * sortedRun : Math.min(ceilPowerOfTwo(candidates), LONGEST_SPAN);
    const round = {rows, length, type, candidates, span, keep: Math.min(k, span)};
    const program: TopKMergeProgram|TopKSelectProgram = merges ? new TopKMergeProgram(round) : new TopKSelectProgram(round, best === null);
    best = runProgram(graph, program, best === null ? [x] : [x, best], 'int32');
    [candidates, sortedRun] = [best.shape[1], round.keep];
  } while (candidates > sortedRun);
  return best;
}

export const TOP_K_KERNELS = [
  kernel<TopKAttrs>(TopK, ({x}, {k}, graph) => {
    const [outerShape, length] = [x.shape.slice(0, -1), x.shape[x.shape.length - 1]];
    util.assert(Number.isInteger(k) && k >= 0 && k <= length, () => `topk: k must be an integer in [0, ${length}] but got ${k}`);
    const [rows, shape] = [product(outerShape), [...outerShape, k]];
    if (rows * k === 0) return [fill(graph, shape, 0, deviceDType(x)), fill(graph, shape, 0, 'int32')];
    const indices = topIndices(graph, x, rows, length, k);
    const values = gather(graph, x, indices, {batch: rows, outer: 1, limits: [length], count: k, slice: 1});
    return [reshape(values, shape), reshape(indices, shape)];
  }),
];
