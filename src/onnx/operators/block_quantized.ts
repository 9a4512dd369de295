/** onnxruntime's operators for weights in blocks of 2, 4 or 8 bits. */
import * as tf from '@tensorflow/tfjs-core';
import {ceilDiv, product} from '../../arithmetic';
import {equal} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {integers} from '../values/host';
import {allowingRounding, codesOfBytes, dequantize, floatsOfBytes} from '../values/packed';
import {gather, padOrCrop, reshape} from '../values/rearrange';
import {OnnxValue} from '../values/value';
import {fromStart} from './indexing';
import type {Operator, Operators} from './operator';

/** Lower levels allow 16-bit floats, which gain nothing without subgroup matrices. */
const INT8_ACCURACY = 4;

export function bitsOf(node: GraphNode, name = 'bits', fallback = 4): number {
  const bits = node.int(name) ?? fallback;
  checkSupported([2, 4, 8].includes(bits), () => `its ${name} is ${bits}, and only 2, 4 and 8 are supported`);
  return bits;
}

function blockSizeOf(node: GraphNode, fallback?: number): number {
  const size = required(node.int('block_size') ?? fallback, 'block_size');
  checkSupported(size >= 16 && Number.isInteger(Math.log2(size)), () => `its block_size is ${size}, and must be a power of two from 16 on`);
  return size;
}

export function assertType(node: GraphNode, position: number, names: readonly string[]): void {
  if (!node.hasInput(position)) return;
  const {name} = node.inputTypes[position];
  checkSupported(names.includes(name), () => `its input '${node.inputs[position]}' cannot be of type ${name}`);
}

/** Exporters write these flat or with axes. */
function shaped(x: OnnxValue, shape: number[], name: string): OnnxValue {
  check(x.size === product(shape), () => `its ${name} of shape ${shapeText(x.shape)} should have ${shape.join(' x ')} elements`);
  return reshape(x, shape);
}

function sizesOf(node: GraphNode): [depth: number, columns: number] {
  const [depth, columns] = [required(node.int('K'), 'K'), required(node.int('N'), 'N')];
  check(depth > 0 && columns > 0, () => `its K is ${depth} and its N ${columns}`);
  return [depth, columns];
}

/** `weights` is [columns, depth + padding]. */
function productWith(weights: tf.Tensor, a: OnnxValue, depth: number, columns: number, padding = 0, bias?: OnnxValue): OnnxValue {
  check(a.rank > 0 && equal(a.dims[a.rank - 1], depth), () => `its K is ${depth}, and its input has the shape ${shapeText(a.dims)}`);
  check(bias === undefined || (bias.rank === 1 && bias.size === columns), () =>
      `its bias has the shape ${shapeText(bias?.dims ?? [])}, for ${columns} columns`);
  const shape = [...a.dims.slice(0, -1), columns];
  assertBuildable(shape);
  if (a.isEmpty) return OnnxValue.onHost([], shape, 'float32');
  // Zeros meet the padding of the last block.
  const rows = a.rank === 1 ? reshape(a, [1, depth]) : a;
  const after = rows.dims.map((_, axis) => axis === rows.rank - 1 ? padding : 0);
  const result = tf.matMul((padding === 0 ? rows : padOrCrop(rows, after.map(() => 0), after)).tensor(), weights, false, true);
  return reshape(OnnxValue.of(bias === undefined ? result : tf.add(result, bias.tensor())), shape);
}

const MatMulNBits: Operator = node => {
  const mayRound = node.int('accuracy_level') === INT8_ACCURACY;
  const [depth, columns] = sizesOf(node);
  const [bits, blockSize] = [bitsOf(node), blockSizeOf(node)];
  checkSupported(!node.flag('weight_prepacked'), () =>
      'its weight_prepacked says that it is prepacked for CUDA. Export the model for WebGPU or the CPU');
  checkSupported(!node.hasInput(4), () => 'its input g_idx is not supported');
  assertType(node, 1, ['uint8']);
  assertType(node, 3, ['uint8', node.inputTypes[0].name]);
  const blocks = ceilDiv(depth, blockSize);
  const zeroPointsOf = (given: OnnxValue|undefined): OnnxValue => {
    if (given === undefined) return integers([2 ** (bits - 1)], []);
    if (given.dtype === 'float32') return shaped(given, [columns, blocks], 'zero_points');
    return codesOfBytes(shaped(given, [columns, ceilDiv(blocks * bits, 8)], 'zero_points'), bits);
  };
  return {
    weights: [1, 2, 3, 4],
    prepare(hold, bytes, scales, zeroPoints?: OnnxValue) {
      const codes = codesOfBytes(shaped(bytes, [columns, blocks * blockSize * bits / 8], 'B'), bits);
      const byBlock = shaped(scales, [columns, blocks], 'scales');
      const exact = dequantize(codes, byBlock, zeroPointsOf(zeroPoints), 1, blockSize, Math.max(8 / bits, 2)).tensor();
      const weights = hold(mayRound ? allowingRounding(exact) : exact);
      return (a, bias?: OnnxValue) => productWith(weights, a, depth, columns, blocks * blockSize - depth, bias);
    },
  };
};

const MatMulBnb4: Operator = node => {
  const [depth, columns] = sizesOf(node);
  const [type, blockSize, isTransposed] = [required(node.int('quant_type'), 'quant_type'), blockSizeOf(node), node.flag('transB', true)];
  check(type === 0 || type === 1, () => `its quant_type is ${type}, and must be 0 for FP4 or 1 for NF4`);
  checkSupported(isTransposed, () => 'transB=0, which only training uses, is not supported');
  node.ignore('training_mode');
  assertType(node, 1, ['uint8']);
  const count = depth * columns;
  return {
    weights: [1, 2],
    prepare(hold, bytes, absmax) {
      const floats = floatsOfBytes(shaped(bytes, [ceilDiv(count, 2)], 'B'), type === 0 ? 'fp4' : 'nf4', count);
      // Blocks run on across the ends of rows.
      const scaled = dequantize(floats, shaped(absmax, [ceilDiv(count, blockSize)], 'absmax'), undefined, 0, blockSize);
      const weights = hold(reshape(scaled, [columns, depth]).tensor());
      return a => productWith(weights, a, depth, columns);
    },
  };
};

const GatherBlockQuantized: Operator = node => {
  node.resultType = node.inputTypes[2];
  const [gatherAxis, quantizeAxis] = [node.int('gather_axis') ?? 0, node.int('quantize_axis') ?? 1];
  const [bits, blockSize] = [bitsOf(node), blockSizeOf(node, 128)];
  const {name} = node.inputTypes[0];
  assertType(node, 0, bits === 4 ? ['int4', 'uint4', 'uint8'] : ['uint8']);
  assertType(node, 3, [name]);
  const codesOf = (x: OnnxValue): OnnxValue => name === 'uint8' ? codesOfBytes(x, bits) : x;
  return {
    weights: [0, 2, 3],
    prepare(hold, data, scales, zeroPoints?: OnnxValue) {
      const axis = data.axis(gatherAxis);
      const centre = zeroPoints !== undefined ? codesOf(zeroPoints) : name === 'uint8' ? integers([2 ** (bits - 1)], []) : undefined;
      const table = dequantize(codesOf(data), scales, centre, quantizeAxis, blockSize, Math.max(8 / bits, 2)).withTensor();
      hold(table.tensor(table.order));
      return indices => gather(table, fromStart(indices, [table.dims[axis]]), axis);
    },
  };
};

export const BLOCK_QUANTIZED: Operators = {
  'com.microsoft.GatherBlockQuantized': GatherBlockQuantized,
  'com.microsoft.MatMulBnb4': MatMulBnb4,
  'com.microsoft.MatMulNBits': MatMulNBits,
};
