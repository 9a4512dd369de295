/** The operators that quantize and dequantize. */
import {TensorProto_DataType as Code} from 'onnx-buf';
import {equal} from '../../../symbolic/dim';
import {check, checkSupported} from '../../errors';
import {elementType, FLOAT} from '../../file/element_types';
import type {GraphNode} from '../../lowering/graph_node';
import type {OnnxValue} from '../../values/value';
import type {Operator, Operators} from '../operator';
import {assertPaired, assertQuantized, perAxis, perBlock, quantizedInput} from './parameters';
import {byteScaleOf, dequantize, quantize} from './steps';
import {dequantizedWeights} from './weights';

export const UINT8 = elementType(Code.UINT8);

interface Granularity {
  readonly axis: number;
  /** 0 unless there is a scale for each block. */
  readonly blockSize: number;
}

function granularityOf(node: GraphNode): Granularity {
  const [axis, blockSize] = [node.int('axis') ?? 1, node.int('block_size') ?? 0];
  check(blockSize >= 0, () => `its block_size is ${blockSize}`);
  return {axis, blockSize};
}

function spread({axis, blockSize}: Granularity, {dims}: OnnxValue, scale: OnnxValue, zeroPoint?: OnnxValue): [OnnxValue, OnnxValue?] {
  assertPaired(scale, zeroPoint);
  if (blockSize === 0 || equal(scale.count, 1)) return [perAxis(scale, dims, axis), perAxis(zeroPoint, dims, axis)];
  return [perBlock(scale, dims, axis, blockSize), perBlock(zeroPoint, dims, axis, blockSize)];
}

const QuantizeLinear: Operator = node => {
  node.ignore('precision', 'saturate');
  const [granularity, code] = [granularityOf(node), node.int('output_dtype')];
  const type = node.resultType = assertQuantized(code ? elementType(code) : node.inputTypes[2] ?? UINT8, 'output', 16);
  check((node.inputTypes[2] ?? type) === type, () => `its output_dtype is ${type.name}, and its zero point ${node.inputTypes[2].name}`);
  return (x, scale, zeroPoint?: OnnxValue) => quantize(x, type, ...spread(granularity, x, scale, zeroPoint));
};

const DequantizeLinear: Operator = node => {
  const mayBePacked = quantizedInput(node, 0, 2, 32).bits <= 8;
  const [granularity, code] = [granularityOf(node), node.int('output_dtype')];
  const type = node.resultType = code ? elementType(code) : node.inputTypes[1];
  checkSupported(type.dtype === 'float32', () => `its output cannot be of type ${type.name}`);
  return (x, scale, zeroPoint?: OnnxValue) => mayBePacked && !x.isOnHost ?
      dequantizedWeights(x, scale, zeroPoint, granularity.axis, granularity.blockSize) :
      dequantize(x, ...spread(granularity, x, scale, zeroPoint));
};

export function quantizeDynamically(x: OnnxValue): [OnnxValue, OnnxValue, OnnxValue] {
  const [scale, zeroPoint] = byteScaleOf(x);
  return [quantize(x, UINT8, scale, zeroPoint), scale, zeroPoint];
}

export const LINEAR: Operators = {
  DequantizeLinear,
  'DynamicQuantizeLinear': node => {
    node.resultTypes = [UINT8, FLOAT, UINT8];
    return quantizeDynamically;
  },
  QuantizeLinear,
  'com.microsoft.DequantizeLinear': DequantizeLinear,
  'com.microsoft.QuantizeLinear': QuantizeLinear,
};
