/** Finds the nodes whose products may round their operands to f16, as subgroup matrices need: those of a float16 or a quantized model. */
import {backend} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import type {Step} from '../running/slots';
import {NORMALIZED_CONV} from './batch_norm_folding';
import type {ParsedNode, TensorNode} from './parse';

/** Other operators use products only as a means, as Resize does, or have sums that must be exact. */
const MULTIPLYING = new Set([
  'Attention', 'Conv', 'ConvTranspose', 'Einsum', 'FusedConv', 'FusedGemm', 'FusedMatMul', 'Gemm', 'GroupQueryAttention', 'MatMul',
  'MatMulBnb4', 'MatMulNBits', 'MoE', 'MultiHeadAttention', 'QMoE', NORMALIZED_CONV, 'DeformConv', 'NhwcConv',
]);
const WITH_QUANTIZED_WEIGHTS = ['MatMulBnb4', 'MatMulNBits', 'QMoE'];
/** The `accuracy_level` by which a MatMulNBits asks for float32. */
const FLOAT32_LEVEL = 1n;

function asksForFloat32({proto}: TensorNode): boolean {
  return proto.attribute.some(({name, i}) => name === 'accuracy_level' && i === FLOAT32_LEVEL);
}

/** Whether it multiplies by quantized weights, and quantizes nothing more finely than f16 can hold. */
function isQuantized(nodes: readonly TensorNode[], products: readonly TensorNode[]): boolean {
  const dequantizing = nodes.filter(({proto}) => proto.opType === 'DequantizeLinear');
  const dequantized = new Set(dequantizing.map(({outputs}) => outputs[0]));
  return !dequantizing.some(({inputTypes}) => inputTypes[0]?.bits === 16) && !products.some(asksForFloat32) &&
      products.some(({proto, inputs}) => WITH_QUANTIZED_WEIGHTS.includes(proto.opType) || dequantized.has(inputs[1]));
}

/** `all` are the model's nodes, with those of its subgraphs. */
export function roundingNodesOf(all: readonly ParsedNode[]): Set<ParsedNode> {
  const nodes = all.filter(node => node.kind === 'tensors');
  const products = nodes.filter(({proto}) => MULTIPLYING.has(proto.opType));
  const types = isQuantized(nodes, products) ? ['float16', 'float'] : ['float16'];
  return new Set(products.filter(({inputTypes}) => types.includes(inputTypes[0]?.name ?? '')));
}

export function rounding(step: Step): Step {
  const run: Step['run'] = (...inputs: never[]) => {
    const active = backend();
    if (!(active instanceof WebGPUCustomBackend)) return step.run(...inputs);
    const {graph} = active;
    graph.mayRound = graph.profile.matrixUnits !== null;
    try {
      return step.run(...inputs);
    } finally {
      graph.mayRound = false;
    }
  };
  return {...step, run};
}
