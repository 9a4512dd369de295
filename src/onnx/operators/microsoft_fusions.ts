/** Operators of com.microsoft that stand for a few standard ones. They are taken apart, and the compiler fuses them again. */
import * as tf from '@tensorflow/tfjs-core';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {range, sameNumbers} from '../../arithmetic';
import {atMost, sameDims} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {elementType} from '../file/element_types';
import {type GraphNode, required} from '../lowering/graph_node';
import {integers} from '../values/host';
import {assertBroadcastsTo, broadcastTo, gather, sliceAxis, transpose} from '../values/rearrange';
import {clipTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {cellActivation, gelu, swish} from './activations';
import type {Unary} from './cells';
import {CONVOLUTIONS} from './convolution';
import {elementwise, scalarLike, SUM} from './elementwise';
import {checkedForAxis} from './indexing';
import {matMulOfAnyRank, MATRIX_PRODUCTS, scaled, swapLastAxes} from './matrix';
import {scaledAndShifted, standardized} from './normalization';
import type {Operator, Operators, Run, WithWeights} from './operator';

export function plus(x: OnnxValue, addend: OnnxValue|undefined, name: string): OnnxValue {
  if (addend === undefined) return x;
  assertBroadcastsTo(addend, x.dims, name);
  return elementwise(SUM, x, addend);
}

function biasedGelu(curve: 'none'|'tanh'): Operator {
  return () => (x, bias?: OnnxValue) => plus(x, bias, 'bias').map(stored => gelu(stored, curve));
}

function activationOf(node: GraphNode, given: readonly (number|undefined)[]): Unary {
  const name = node.string('activation');
  if (!name) return x => x;
  if (name === 'Clip') return x => clipTensor(x, given[0] ?? -Infinity, given[1] ?? Infinity);
  const {parameters = {}, apply} = cellActivation(name);
  const numbers = Object.values(parameters).map((fallback, i) => given[i] ?? fallback);
  return x => apply(x, ...numbers);
}

const FusedConv: Operator = node => {
  const {weights, prepare} = CONVOLUTIONS.Conv(node) as WithWeights;
  const activate = activationOf(node, node.floats('activation_params') ?? []);
  return {
    weights,
    prepare(...args) {
      const convolve = prepare(...args);
      return (x, shortcut?: OnnxValue) => plus(convolve(x) as OnnxValue, shortcut, 'Z').map(activate);
    },
  };
};

const FusedGemm: Operator = node => {
  const [alpha, beta, gamma] = ['alpha', 'beta', 'gamma'].map(name => node.float(`activation_${name}`));
  const [multiply, activate] = [MATRIX_PRODUCTS.Gemm(node) as Run, activationOf(node, [alpha, beta ?? gamma])];
  return (...inputs) => (multiply(...inputs) as OnnxValue).map(activate);
};

const FusedMatMul: Operator = node => {
  const alpha = node.float('alpha') ?? 1;
  const [left, right] = ['A', 'B'].map(side => {
    const [swapsLast, hasRowsFirst] = [node.flag(`trans${side}`), node.flag(`transBatch${side}`)];
    return (x: OnnxValue): OnnxValue => {
      const batched = hasRowsFirst && x.rank > 2 ? transpose(x, [...range(x.rank - 1).slice(1), 0, x.rank - 1]) : x;
      return swapsLast ? swapLastAxes(batched) : batched;
    };
  });
  return (a, b) => scaled(matMulOfAnyRank(left(a), right(b)), alpha);
};

/** The first layer of BERT. Its second output is the length of each sequence. */
const EmbedLayerNormalization: Operator = node => {
  node.ignore('mask_index_type');
  const epsilon = node.float('epsilon') ?? 1e-12;
  for (const position of [2, 3, 5, 6]) check(node.hasInput(position), () => `its input ${position} is missing`);
  check(node.hasInput(1) === node.hasInput(4), () => 'it has only one of segment_ids and segment_embedding');
  node.resultTypes = [node.inputTypes[2], elementType(Code.INT32), node.inputTypes[2]];
  return (ids, segmentIds: OnnxValue|undefined, words, positions, segments: OnnxValue|undefined, gain, shift, ...rest) => {
    const [mask, positionIds]: (OnnxValue|undefined)[] = rest;
    check(ids.rank === 2 && sameDims(mask?.dims ?? ids.dims, ids.dims), () =>
        `its input_ids and mask must be matrices of one shape, and the first has ${shapeText(ids.dims)}`);
    const [batch, tokens] = ids.dims;
    for (const {shape} of [words, positions, segments ?? words]) {
      check(sameNumbers(shape.slice(1), [gain.size]), () => `an embedding has the shape ${shapeText(shape)}, for a width of ${gain.size}`);
    }
    check(positionIds !== undefined || atMost(tokens, positions.dims[0]), () =>
        `it has ${tokens} tokens, and ${positions.dims[0]} positions`);
    const rowsOf = (table: OnnxValue, indices: OnnxValue): OnnxValue => gather(table, checkedForAxis(indices, table.dims[0]), 0);
    const placed = plus(rowsOf(words, ids), positionIds ? rowsOf(positions, positionIds) : sliceAxis(positions, 0, 0, tokens), 'positions');
    const sum = plus(placed, segmentIds && rowsOf(required(segments, 'segment_embedding'), segmentIds), 'segments');
    const lengths = mask === undefined || mask.isEmpty ? broadcastTo(integers([0]), [batch]) :
        OnnxValue.of(tf.sum(tf.cast(tf.equal(mask.tensor(), scalarLike(mask.tensor(), 1)), 'int32'), 1));
    return [scaledAndShifted(standardized(sum, 2, epsilon)[0], gain, shift), lengths, sum];
  };
};

export const MICROSOFT_FUSIONS: Operators = {
  'com.microsoft.BiasGelu': biasedGelu('none'),
  'com.microsoft.EmbedLayerNormalization': EmbedLayerNormalization,
  'com.microsoft.FastGelu': biasedGelu('tanh'),
  'com.microsoft.FusedConv': FusedConv,
  'com.microsoft.FusedGemm': FusedGemm,
  'com.microsoft.FusedMatMul': FusedMatMul,
  'com.microsoft.Gelu': biasedGelu('none'),
  'com.microsoft.QuickGelu': node => {
    const alpha = node.float('alpha') ?? 1.702;
    return x => x.map(stored => swish(stored, alpha));
  },
};
