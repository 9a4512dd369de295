/**
 * Layers that carry a state from call to call. Each gives its outputs and its next state as two nodes, which a rewrite makes one
 * dispatch. The ONNX loader checks their arguments, and has standard ops for other backends.
 */
import {addNode} from '../graph/operand';
import type {CausalConv} from '../programs/states/causal_conv';
import {type LinearLayer, outputHeadsOf} from '../programs/states/linear_attention';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

export const STATE_KERNELS = [
  /** x is [batch, tokens, channels]. */
  symbolicKernel<{layer: CausalConv}>('CausalConv', ({x, past, weights}, {layer}, graph) => {
    const [batch, tokens] = x.shape;
    return [
      addNode(graph, 'causalConv', {layer, batch, tokens, gives: 'outputs'}, [x, past, weights], x.shape, 'float32'),
      addNode(graph, 'causalConv', {layer, batch, tokens, gives: 'state'}, [x, past], past.shape, 'float32'),
    ];
  }, STARTS_DISPATCH),

  /** All but the past start with [batch, tokens, their heads]. */
  symbolicKernel<{layer: LinearLayer}>('LinearAttention', ({query, key, value, past, decay, beta}, {layer}, graph) => {
    const [batch, tokens] = query.shape;
    const inputs = [query, key, value, past, decay, beta].filter(input => input !== undefined);
    const shape = [batch, tokens, outputHeadsOf(layer), layer.valueSize];
    return [
      addNode(graph, 'linearAttention', {layer, batch, tokens, gives: 'outputs'}, inputs, shape, 'float32'),
      addNode(graph, 'linearAttention', {layer, batch, tokens, gives: 'state'}, inputs, past.shape, 'float32'),
    ];
  }, STARTS_DISPATCH),
];
