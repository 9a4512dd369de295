/** Kernels of the backend's own, for mixtures of experts. The ONNX loader checks their arguments, and composes them elsewhere. */
import {addNode, type Operand} from '../graph/operand';
import {apply} from '../ops/elementwise';
import {isSplit, rowsOfParts} from '../ops/split_weights';
import type {Gate} from '../programs/experts/product';
import {pinned} from '../symbolic/derived';
import {type Dim, multiply} from '../symbolic/dim';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

export const EXPERT_KERNELS = [
  /** The logits, and any weights, are [tokens, experts]. It gives the choices: [tokens, k, 2]. */
  symbolicKernel<{k: number, normalizes: boolean}>('RouteToExperts', ({logits, weights}, {k, normalizes}, graph) => {
    const [tokens, experts] = logits.shape;
    const routing = {tokens, experts: pinned(experts), k, normalizes, hasWeights: weights !== undefined};
    return addNode(graph, 'routing', routing, [logits, ...weights ? [weights] : []], [tokens, k, 2], 'float32');
  }, STARTS_DISPATCH),

  /** `matrices` is [experts, columns, depth], and may be split between experts. */
  symbolicKernel<{gate: Gate|null, mixes: boolean}>('ExpertProduct', ({a, choices, bias, matrices}, {gate, mixes}, graph) => {
    const [[tokens], k, [allExperts, columns, depth]] = [choices.shape, pinned(choices.shape[1]), pinned(matrices.shape)];
    const shape = [mixes ? tokens : multiply(tokens, k), gate === null ? columns : columns / 2];
    const parts = isSplit(matrices) ? rowsOfParts(graph, matrices, columns * depth) : [{rows: matrices, first: 0, count: allExperts}];
    return parts.map(({rows, first, count}): Operand<Dim> => {
      const product = {
        tokens, k, allExperts, firstExpert: first, experts: count, columns, depth, hasBias: bias !== undefined, gate, mixes,
        ...graph.mayRound && {mayRound: true},
      };
      return addNode<'expertProduct', Dim>(graph, 'expertProduct', product, [a, choices, ...bias ? [bias] : [], rows], shape, 'float32');
    }).reduce((sum, next) => apply(graph, 'Add', sum, next));
  }, STARTS_DISPATCH),
];
