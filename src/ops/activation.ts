/** The bias and activation of core's fused kernels. They are ordinary elementwise ops, which fusion puts in the store. */
import type {backend_util} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import type {Dim} from '../symbolic/dim';
import {apply} from './elementwise';
import {scalar} from './views';

export interface ActivationAttrs {
  readonly activation?: backend_util.Activation;
  readonly leakyreluAlpha?: number;
}

const ACTIVATIONS = {relu: 'Relu', relu6: 'Relu6', elu: 'Elu', sigmoid: 'Sigmoid'} as const;

export function addBiasAndActivate<D extends Dim>(
    graph: Graph, x: Operand<D>, bias: Operand<D>|undefined, preluWeights: Operand<D>|undefined,
    {activation, leakyreluAlpha = 0.2}: ActivationAttrs): Operand<D> {
  const biased = bias === undefined ? x : apply(graph, 'Add', x, bias);
  if (activation == null || activation === 'linear') return biased;
  if (activation === 'leakyrelu') return apply(graph, 'LeakyRelu', biased, scalar(graph, leakyreluAlpha));
  if (activation === 'prelu') {
    if (preluWeights === undefined) throw new Error('The prelu activation needs preluActivationWeights.');
    return apply(graph, 'Prelu', biased, preluWeights);
  }
  if (!Object.hasOwn(ACTIVATIONS, activation)) throw new Error(`Unknown fused activation ${activation}.`);
  return apply(graph, ACTIVATIONS[activation], biased);
}
