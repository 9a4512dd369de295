/** CausalConvWithState, of the standard and of com.microsoft. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {type CausalConv, historyOf} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {check, checkSupported, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {assertShape, reshape, sliceAxis, transpose} from '../values/rearrange';
import {OnnxValue} from '../values/value';
import {swish} from './activations';
import {assertDefaults, kernelWithState, stateOrZeros} from './carried_state';
import type {Operators, Run} from './operator';

const SWAPPED = [0, 2, 1];
/** onnxruntime has these for speculative decoding, or for CUDA alone. */
const MICROSOFT_DEFAULTS = {
  ndim: 1, state_window: 0, state_update_capacity: 0, state_channels_last: -1, state_length: 0, input_channel_offset: 0, input_channels: 0,
};

function composed(layer: CausalConv, x: OnnxValue, past: OnnxValue, weights: OnnxValue): OnnxValue[] {
  const {channels, taps, dilation, isStateChannelsLast} = layer;
  const swapped = (state: OnnxValue): OnnxValue => isStateChannelsLast ? state : transpose(state, SWAPPED);
  if (x.isEmpty) return [x, past];
  const [, tokens] = x.dims;
  const all = past.isEmpty ? x : OnnxValue.of(tf.concat([swapped(past).tensor(), x.tensor()], 1));
  const terms = range(taps).map(tap =>
      tf.mul(sliceAxis(all, 1, tap * dilation, tokens).tensor(), reshape(sliceAxis(weights, 2, tap, 1), [channels]).tensor()));
  return [OnnxValue.of(terms.reduce((a, b) => tf.add(a, b))), swapped(sliceAxis(all, 1, tokens, historyOf(layer)))];
}

function causalConv(node: GraphNode, dilation: number, isChannelsLast: boolean): Run {
  const isActivated = node.choice('activation', ['none', 'silu', 'swish']) !== 'none';
  check(dilation >= 1, () => `its dilation is ${dilation}`);
  return (input, weights, bias?: OnnxValue, givenPast?: OnnxValue) => {
    check(input.rank === 3 || (isChannelsLast && input.rank > 3), () => `its input of shape ${shapeText(input.dims)} must have rank 3`);
    const [batch, tokens, ...rest] = isChannelsLast ? input.dims : SWAPPED.map(axis => input.dims[axis]);
    const [channels, taps] = [product(pinned(rest)), pinned(weights.dims[2] ?? 1)];
    assertShape('weight', weights, [channels, 1, Math.max(taps, 1)]);
    assertShape('bias', bias, [channels]);
    const layer = {channels, taps, dilation, isStateChannelsLast: isChannelsLast};
    const history = historyOf(layer);
    const stateShape = isChannelsLast ? [batch, history, ...rest] : [batch, channels, history];
    assertBuildable(stateShape);
    const state = stateOrZeros(givenPast, stateShape);
    const [x, past] = isChannelsLast ? [reshape(input, [batch, tokens, channels]), reshape(state, [batch, history, channels])] :
                                       [transpose(input, SWAPPED), state];
    const [sums, present] = kernelWithState('CausalConv', {x, past, weights}, layer) ?? composed(layer, x, past, weights);
    const biased = bias === undefined || sums.isEmpty ? sums : OnnxValue.of(tf.add(sums.tensor(), bias.tensor()));
    const y = isActivated ? biased.map(stored => swish(stored, 1)) : biased;
    return [isChannelsLast ? reshape(y, input.dims) : transpose(y, SWAPPED), reshape(present, stateShape)];
  };
}

export const CAUSAL_CONVS: Operators = {
  'CausalConvWithState': node => causalConv(node, node.int('dilation') ?? 1, false),
  'com.microsoft.CausalConvWithState': node => {
    assertDefaults(node, MICROSOFT_DEFAULTS);
    checkSupported(!node.hasOutput(2), () => 'its output state_update is not supported');
    return causalConv(node, node.int('dilation') ?? 1, node.flag('channels_last'));
  },
};
