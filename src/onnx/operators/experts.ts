/** onnxruntime's mixtures of experts, and the sum that adds a shared expert to one. */
import * as tf from '@tensorflow/tfjs-core';
import {ceilDiv} from '../../arithmetic';
import type {Gate} from '../../loader_kernels';
import {multiply, productOf} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {choicesOf, type ExpertLayer, gated, intoExperts, outOfExperts} from '../values/experts';
import {integers} from '../values/host';
import {codesOfBytes, dequantize} from '../values/packed';
import {assertShape, reshape, sliceAxis} from '../values/rearrange';
import {OnnxValue} from '../values/value';
import {gelu} from './activations';
import {assertType, bitsOf} from './block_quantized';
import type {Operator, Operators, Run} from './operator';

type Optional = OnnxValue|undefined;

const ACTIVATIONS = {
  relu: x => tf.relu(x),
  gelu: x => gelu(x, 'tanh'),
  silu: x => tf.mul(x, tf.sigmoid(x)),
  identity: x => x,
  relu2: x => tf.square(tf.relu(x)),
} satisfies Record<string, (x: tf.Tensor) => tf.Tensor>;

type Activation = keyof typeof ACTIVATIONS;

function assertMatrices(x: OnnxValue, layer: number): void {
  check(x.rank === 3 && !x.isEmpty, () => `its fc${layer}_experts_weights of shape ${shapeText(x.dims)} is no list of matrices`);
}

function activationOf(node: GraphNode, hasThirdLayer: boolean): Activation|Gate {
  const kind = node.choice('activation_type', [...Object.keys(ACTIVATIONS) as Activation[], 'swiglu', 'geglu']);
  const [alpha, beta, limit] = [node.float('activation_alpha') ?? 1, node.float('activation_beta') ?? 0, node.float('swiglu_limit')];
  const [fusion, limitsAfterActivation] = [node.int('swiglu_fusion') ?? 0, node.flag('swiglu_limit_after_activation')];
  if (kind !== 'swiglu' && kind !== 'geglu') return kind;
  check(hasThirdLayer ? fusion === 0 : fusion === 1 || fusion === 2, () =>
      `its swiglu_fusion is ${fusion}, and ${kind} needs 0 with fc3 weights, or 1 or 2 without`);
  check(limit === undefined || limit >= 0, () => `its swiglu_limit is ${limit}`);
  return {kind, isInterleaved: fusion === 1, alpha, beta, limit: limit ?? Infinity, limitsAfterActivation};
}

/** Gives the run for the matrices of fc1, fc2 and fc3. That takes the input, the logits, the three biases and the router's weights. */
function mixture(node: GraphNode, hasThirdLayer: boolean): (matrices: readonly Optional[]) => Run {
  const [k, normalizes, activation] = [node.int('k') ?? 1, node.flag('normalize_routing_weights'), activationOf(node, hasThirdLayer)];
  checkSupported(!node.flag('use_sparse_mixer'), () => 'use_sparse_mixer is not supported');
  const fusedGate = typeof activation === 'string' || hasThirdLayer ? null : activation;
  return matrices => {
    const second = required(matrices[1], 'fc2_experts_weights');
    assertMatrices(second, 2);
    const [experts, width, inner] = second.shape;
    const shapes = [[experts, fusedGate === null ? inner : 2 * inner, width], [experts, width, inner], [experts, inner, width]];
    matrices.forEach((each, i) => assertShape(`fc${i + 1}_experts_weights, in elements,`, each, shapes[i]));
    check(k >= 1 && k <= experts, () => `its k is ${k}, for ${experts} experts`);
    return (x, logits, ...others: Optional[]) => {
      const [biases, routerWeights] = [others.slice(0, 3), others[3]];
      check(x.rank === 2 || x.rank === 3, () => `its input must have rank 2 or 3, not the shape ${shapeText(x.dims)}`);
      const tokens = productOf(x.dims.slice(0, -1));
      assertShape('input', x, [...x.dims.slice(0, -1), width]);
      assertShape('router_probs', logits, [tokens, experts]);
      assertShape('router_weights', routerWeights, [tokens, experts]);
      biases.forEach((bias, i) => assertShape(`fc${i + 1}_experts_bias`, bias, shapes[i].slice(0, 2)));
      assertBuildable([multiply(tokens, k), Math.max(shapes[0][1], width)]);
      if (x.isEmpty) return x;
      const layer = (i: number): ExpertLayer =>
          ({matrices: (matrices[i] as OnnxValue).tensor(), ...biases[i] && {bias: biases[i].tensor()}});
      const [rows, choices] = [reshape(x, [tokens, width]).tensor(), choicesOf(logits.tensor(), routerWeights?.tensor(), k, normalizes)];
      const first = intoExperts(rows, choices, layer(0), fusedGate);
      const third = hasThirdLayer ? intoExperts(rows, choices, layer(2)) : null;
      return reshape(OnnxValue.of(outOfExperts(activated(first, third, activation), choices, layer(1))), x.dims);
    };
  };
}

/** From the results of fc1 and fc3. Without fc3, a gate has been applied with the product. */
function activated(first: tf.Tensor, third: tf.Tensor|null, activation: Activation|Gate): tf.Tensor {
  if (typeof activation !== 'string') return third === null ? first : gated(first, third, activation);
  return third === null ? ACTIVATIONS[activation](first) : tf.mul(ACTIVATIONS[activation](first), third);
}

const MoE: Operator = node => {
  const runWith = mixture(node, node.hasInput(6));
  return {
    weights: [2, 4, 6],
    prepare: (hold, ...given: Optional[]) => runWith(given.map(each => each && OnnxValue.of(hold(each.tensor())))),
  };
};

/** [experts, columns, depth]. A scale is for a whole column, or for a block of one. */
function dequantized(layer: number, bits: number, blockSize: number, bytes: OnnxValue, scales: Optional, zeroPoints: Optional): OnnxValue {
  assertMatrices(bytes, layer);
  check(scales !== undefined, () => `its fc${layer}_scales is missing`);
  const codes = codesOfBytes(bytes, bits);
  const [experts, columns, depth] = codes.shape;
  const isByColumn = scales.rank !== 3;
  const block = isByColumn ? depth : blockSize || ceilDiv(depth, Math.max(scales.shape[2], 1));
  const shape = isByColumn ? [experts, columns] : [experts, columns, ceilDiv(depth, block)];
  assertShape(`fc${layer}_scales`, scales, shape);
  assertShape(`fc${layer}_zero_points`, zeroPoints, [...shape.slice(0, -1), ceilDiv(shape[shape.length - 1] * bits, 8)]);
  const byBlock = (x: OnnxValue): OnnxValue => isByColumn ? reshape(sliceAxis(x, 1, 0, columns), [experts, columns, 1]) : x;
  const centre = zeroPoints === undefined ? integers([2 ** (bits - 1)], []) : byBlock(codesOfBytes(zeroPoints, bits));
  return dequantize(codes, byBlock(scales), centre, 2, block, 8 / bits);
}

/** For each layer, the positions of its weights, scales and zero points. */
const QUANTIZED_LAYERS = [[2, 3, 11], [5, 6, 12], [8, 9, 13]];
const FIRST_INPUT_OF_FLOAT_FORMATS = 15;

const QMoE: Operator = node => {
  node.choice('quant_type', ['int']);
  checkSupported((node.int('weights_prepacked') ?? 0) <= 0, () =>
      'its weights_prepacked says that it is prepacked for CUDA. Export the model for WebGPU or the CPU');
  checkSupported(node.inputs.every((_, i) => i < FIRST_INPUT_OF_FLOAT_FORMATS || !node.hasInput(i)), () =>
      'global scales and scales of activations are not supported');
  node.ignore('accuracy_level');
  const [commonBits, blockSize] = [bitsOf(node, 'expert_weight_bits'), Math.max(node.int('block_size') ?? 0, 0)];
  const bits = QUANTIZED_LAYERS.map((_, i) => bitsOf(node, `fc${i + 1}_expert_weight_bits`, commonBits));
  for (const [bytes, , zeroPoints] of QUANTIZED_LAYERS) [bytes, zeroPoints].forEach(position => assertType(node, position, ['uint8']));
  const runWith = mixture(node, node.hasInput(8));
  return {
    weights: QUANTIZED_LAYERS.flat(),
    prepare: (hold, ...given: Optional[]) => runWith(bits.map((each, i) => {
      const [bytes, scales, zeroPoints] = given.slice(3 * i);
      return bytes && OnnxValue.of(hold(dequantized(i + 1, each, blockSize, bytes, scales, zeroPoints).tensor()));
    })),
  };
};

const GatedAdd: Operator = () => (x, y, gate, projection?: OnnxValue) => {
  check(x.rank > 0 && gate.rank > 0, () => 'its inputs must not be scalars');
  const [outer, depth] = [x.dims.slice(0, -1), projection === undefined ? 1 : gate.dims[gate.rank - 1]];
  assertShape('Y', y, x.dims);
  assertShape('gate', gate, [...outer, depth]);
  assertShape('gate_weight', projection, [depth, 1]);
  if (x.isEmpty) return x;
  const factors = projection === undefined ? gate :
      reshape(OnnxValue.of(tf.sigmoid(tf.matMul(reshape(gate, [productOf(outer), depth]).tensor(), projection.tensor()))), [...outer, 1]);
  return OnnxValue.of(tf.add(x.tensor(), tf.mul(y.tensor(), factors.tensor())));
};

export const EXPERTS: Operators = {
  'com.microsoft.GatedAdd': GatedAdd,
  'com.microsoft.MoE': MoE,
  'com.microsoft.QMoE': QMoE,
};
