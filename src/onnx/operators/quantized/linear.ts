/** The operators that quantize and dequantize. */
import {TensorProto_DataType as Code} from 'onnx-buf';
import {sameNumbers} from '../../../arithmetic';
import {check, shapeText} from '../../errors';
import {elementType, FLOAT} from '../../file/element_types';
import type {GraphNode} from '../../graph_node';
import type {Operator, Operators} from '../../operator';
import type {OnnxValue, Shape} from '../../value';
import {assertQuantized, perAxis, perBlock, quantizedInput} from './parameters';
import {byteScaleOf, dequantize, quantize} from './steps';

export const UINT8 = elementType(Code.UINT8);

type Spread = (shape: Shape, scale: OnnxValue, zeroPoint?: OnnxValue) => [OnnxValue, OnnxValue|undefined];

function spreadOf(node: GraphNode): Spread {
  const [axis, blockSize] = [node.int('axis') ?? 1, node.int('block_size') ?? 0];
  check(blockSize >= 0, () => `its block_size is ${blockSize}`);
  return (shape, scale, zeroPoint) => {
    check(zeroPoint === undefined || zeroPoint.size * scale.size === 1 || sameNumbers(zeroPoint.shape, scale.shape), () =>
        `its scale has the shape ${shapeText(scale.shape)}, and its zero point ${shapeText(zeroPoint?.shape ?? [])}`);
    if (blockSize === 0 || scale.size === 1) return [perAxis(scale, shape, axis), perAxis(zeroPoint, shape, axis)];
    return [perBlock(scale, shape, axis, blockSize), perBlock(zeroPoint, shape, axis, blockSize)];
  };
}

const QuantizeLinear: Operator = node => {
  node.ignore('precision', 'saturate');
  const [spread, code] = [spreadOf(node), node.int('output_dtype')];
  const type = node.resultType = assertQuantized(code ? elementType(code) : node.inputTypes[2] ?? UINT8, 'output', 16);
  check((node.inputTypes[2] ?? type) === type, () => `its output_dtype is ${type.name}, and its zero point ${node.inputTypes[2].name}`);
  return (x, scale, zeroPoint?: OnnxValue) => quantize(x, type, ...spread(x.shape, scale, zeroPoint));
};

const DequantizeLinear: Operator = node => {
  quantizedInput(node, 0, 2, 32);
  const [spread, code] = [spreadOf(node), node.int('output_dtype')];
  const type = node.resultType = code ? elementType(code) : node.inputTypes[1];
  check(type.dtype === 'float32', () => `its output cannot be of type ${type.name}`);
  return (x, scale, zeroPoint?: OnnxValue) => dequantize(x, ...spread(x.shape, scale, zeroPoint));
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
