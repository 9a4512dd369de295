/** The operators of com.microsoft that onnxruntime's optimizer writes for diffusion models. Their images have channels last. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {floorDivide, isMultiple, sameDims} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {required} from '../lowering/graph_node';
import {sliceAxis, transpose, withRank} from '../values/rearrange';
import type {OnnxValue} from '../values/value';
import {gelu, swish} from './activations';
import {CONVOLUTIONS} from './convolution';
import {elementwise} from './elementwise';
import {plus} from './microsoft_fusions';
import {byChannel, standardizedInGroups} from './normalization';
import type {Operator, Operators, WithWeights} from './operator';
import {channelsLast} from './windows';

function toChannelsFirst(x: OnnxValue): OnnxValue {
  check(x.rank >= 2, () => `the shape ${shapeText(x.dims)} has no channels`);
  return transpose(x, [0, x.rank - 1, ...range(x.rank - 1).slice(1)]);
}

function toChannelsLast(x: OnnxValue): OnnxValue {
  return transpose(x, channelsLast(x.rank));
}

/** SkipGroupNorm has a skip and a bias, and their sum with the input as a second output. */
const GroupNorm: Operator = node => {
  const [groups, activation] = ['groups', 'activation'].map(name => required(node.int(name), name));
  const [epsilon, hasChannelsLast] = [node.float('epsilon') ?? 1e-5, node.flag('channels_last', true)];
  check(activation === 0 || activation === 1, () => `its activation is ${activation}, not 0 or 1`);
  return (given, gain, shift, skip?: OnnxValue, bias?: OnnxValue) => {
    const x = hasChannelsLast ? toChannelsFirst(given) : given;
    const skipped = plus(x, skip && withRank(hasChannelsLast ? toChannelsFirst(skip) : skip, x.rank, 'after'), 'skip');
    const sum = plus(skipped, bias && withRank(bias, x.rank - 1, 'after'), 'bias');
    const result = byChannel(standardizedInGroups(sum, groups, epsilon), gain, shift);
    const results = [activation === 1 ? result.map(stored => swish(stored, 1)) : result, sum];
    return hasChannelsLast ? results.map(toChannelsLast) : results;
  };
};

/** Its weights have channels last too, whatever the schema says. */
const NhwcConv: Operator = node => {
  const {weights, prepare} = CONVOLUTIONS.Conv(node) as WithWeights;
  return {
    weights,
    prepare(hold, filter, bias) {
      const convolve = prepare(hold, toChannelsFirst(filter), bias);
      return x => toChannelsLast(convolve(toChannelsFirst(x)) as OnnxValue);
    },
  };
};

function biasSplitGelu(x: OnnxValue, bias: OnnxValue): OnnxValue {
  const axis = x.axis(-1);
  const width = x.dims[axis];
  check(isMultiple(width, 2) && sameDims(bias.dims, [width]), () =>
      `an input of shape ${shapeText(x.dims)} and a bias of shape ${shapeText(bias.dims)} do not split into halves`);
  const half = floorDivide(width, 2);
  // Halves of the sum would need the whole sum in memory.
  const [left, right] = [0, half].map(start => plus(sliceAxis(x, axis, start, half), sliceAxis(bias, 0, start, half), 'bias'));
  return elementwise({tensors: (a, b) => tf.mul(a, gelu(b, 'none'))}, left, right);
}

export const DIFFUSION: Operators = {
  'com.microsoft.BiasAdd': () => (x, bias, skip) => plus(plus(x, bias, 'bias'), skip, 'skip'),
  'com.microsoft.BiasSplitGelu': () => biasSplitGelu,
  'com.microsoft.GroupNorm': GroupNorm,
  'com.microsoft.NhwcConv': NhwcConv,
  'com.microsoft.SkipGroupNorm': GroupNorm,
};
