/** Products of quantized operands. Zero points are taken off first, so the sums are those of ordinary int32 products, and exact. */
import {TensorProto_DataType as Code} from 'onnx-buf';
import type {Dims} from '../../../symbolic/dim';
import {check, checkSupported, shapeText} from '../../errors';
import {type ElementType, elementType, FLOAT} from '../../file/element_types';
import type {GraphNode} from '../../lowering/graph_node';
import {assertBroadcastsTo, reshape, transpose, withRank} from '../../values/rearrange';
import {OnnxValue} from '../../values/value';
import {CONVOLUTIONS} from '../convolution';
import {cast, elementwise, SUM} from '../elementwise';
import {MATRIX_PRODUCTS} from '../matrix';
import type {Hold, Operator, Operators, WithWeights} from '../operator';
import {quantizeDynamically, UINT8} from './linear';
import {assertQuantized, perAxis, perLine, perTensor, quantizedInput} from './parameters';
import {centered, floats, knownBytes, ONE, over, quantize, times} from './steps';
import {centeredWeights, held} from './weights';

const INT32 = elementType(Code.INT32);

type Optional = OnnxValue|undefined;
/** From the left operand and its zero point to the sums. */
type Multiply = (x: OnnxValue, zeroPoint: Optional) => OnnxValue;

type OperandTypes = readonly [ElementType, ElementType];

/** Of the first input and the one at `right`. Each has its zero point `gap` inputs later. */
export function operandTypesOf(node: GraphNode, right: number, gap: number): OperandTypes {
  return [quantizedInput(node, 0, gap), quantizedInput(node, right, right + gap)];
}

function multiplierOf(node: GraphNode, [aType, bType]: OperandTypes): (hold: Hold, b: OnnxValue, zeroPoint: Optional) => Multiply {
  const matMul = MATRIX_PRODUCTS.MatMul(node) as (a: OnnxValue, b: OnnxValue) => OnnxValue;
  return (hold, b, bZeroPoint) => {
    const weights = held(hold, centeredWeights(knownBytes(b, bType), bZeroPoint, -1));
    return (a, zeroPoint) => matMul(centered(knownBytes(a, aType), perLine(zeroPoint, a.dims, -2)), weights);
  };
}

function convolverOf(node: GraphNode, [xType, filterType]: OperandTypes):
    (hold: Hold, filter: OnnxValue, zeroPoint: Optional, bias?: OnnxValue) => Multiply {
  const convolution = CONVOLUTIONS.Conv(node) as WithWeights;
  return (hold, filter, filterZeroPoint, bias) => {
    const convolve = convolution.prepare(hold, centeredWeights(knownBytes(filter, filterType), filterZeroPoint, 0), bias as OnnxValue);
    return (x, zeroPoint) => cast(convolve(centered(knownBytes(x, xType), perTensor(zeroPoint))) as OnnxValue, 'int32');
  };
}

/** The scale of the sums. A vector operand has no axis in the product. */
function jointScale(a: Dims, aScale: OnnxValue, b: Dims, bScale: OnnxValue): OnnxValue {
  const scale = times(perLine(aScale, a, -2), perLine(bScale, b, -1));
  const dropped = a.length === 1 ? scale.rank - 2 : b.length === 1 ? scale.rank - 1 : -1;
  return reshape(scale, scale.dims.filter((_, axis) => axis !== dropped));
}

function biased(x: OnnxValue, bias: Optional): OnnxValue {
  if (bias === undefined) return x;
  assertBroadcastsTo(bias, x.dims, 'bias');
  return elementwise(SUM, x, bias);
}

/** Sums are multiplied by one factor, as in onnxruntime. Dequantizing and then quantizing them would round differently. */
function requantizer(
    hold: Hold, type: ElementType, sumScale: OnnxValue, scale: OnnxValue, zeroPoint: Optional): (sums: OnnxValue) => OnnxValue {
  const [factor, offset] = [held(hold, over(sumScale, perTensor(scale))), zeroPoint && held(hold, perTensor(zeroPoint))];
  return sums => quantize(times(floats(sums), factor), type, ONE, offset);
}

function integerProduct(productOf: typeof multiplierOf): Operator {
  return node => {
    node.resultType = INT32;
    return {weights: [1, 3], prepare: productOf(node, operandTypesOf(node, 1, 2))};
  };
}

function outputTypeOf(node: GraphNode, zeroPoint: number): ElementType {
  return node.resultType = node.hasInput(zeroPoint) ? assertQuantized(node.inputTypes[zeroPoint], 'output', 8) : FLOAT;
}

const QLinearMatMul: Operator = node => {
  const [multiplier, type] = [multiplierOf(node, operandTypesOf(node, 3, 2)), outputTypeOf(node, 7)];
  return {
    weights: [3, 5],
    prepare(hold, b, bZeroPoint) {
      const [multiply, bDims] = [multiplier(hold, b, bZeroPoint), b.dims];
      return (a, aScale, aZeroPoint, bScale, scale, zeroPoint) =>
          requantizer(tensor => tensor, type, jointScale(a.dims, aScale, bDims, bScale), scale, zeroPoint)(multiply(a, aZeroPoint));
    },
  };
};

const QLinearConv: Operator = node => {
  const [convolver, type] = [convolverOf(node, operandTypesOf(node, 3, 2)), outputTypeOf(node, 7)];
  checkSupported((node.inputTypes[8] ?? INT32) === INT32, () => `its bias cannot be of type ${node.inputTypes[8].name}`);
  return {
    weights: [1, 3, 4, 5, 6, 7, 8],
    prepare(hold, xScale, filter, filterScale, filterZeroPoint, scale, zeroPoint, bias) {
      const convolve = convolver(hold, filter, filterZeroPoint, bias);
      const byChannel = perAxis(filterScale, filter.shape, 0);
      const sumScale = times(perTensor(xScale), withRank(reshape(byChannel, [byChannel.size]), filter.rank - 1, 'after'));
      const requantize = requantizer(hold, type, byChannel.size === 1 ? perTensor(sumScale) : sumScale, scale, zeroPoint);
      return (x, xZeroPoint) => requantize(convolve(x, xZeroPoint));
    },
  };
};

const QGemm: Operator = node => {
  const [multiplier, type] = [multiplierOf(node, operandTypesOf(node, 3, 2)), outputTypeOf(node, 8)];
  check(node.hasInput(7) === node.hasInput(8), () => 'its output needs both a scale and a zero point, or neither');
  const alpha = OnnxValue.onHost([node.float('alpha') ?? 1], [], 'float32');
  const [orientA, orientB] = ['transA', 'transB'].map(name => node.flag(name)).map(transposes => (x: OnnxValue) => {
    check(x.rank === 2, () => `it needs matrices, not the shape ${shapeText(x.dims)}`);
    return transposes ? transpose(x, [1, 0]) : x;
  });
  return {
    weights: [1, 3, 4, 5, 7, 8],
    prepare(hold, aScale, stored, bScale, bZeroPoint, scale: Optional, zeroPoint) {
      const b = orientB(stored);
      const [multiply, sumScale] = [multiplier(hold, b, bZeroPoint), times(times(alpha, perTensor(aScale)), perAxis(bScale, b.dims, 1))];
      const sumsOf = (a: OnnxValue, aZeroPoint: OnnxValue, bias: Optional): OnnxValue =>
          biased(multiply(orientA(a), perTensor(aZeroPoint)), bias);
      if (scale !== undefined) {
        const requantize = requantizer(hold, type, sumScale, scale, zeroPoint);
        return (a, aZeroPoint, bias) => requantize(sumsOf(a, aZeroPoint, bias));
      }
      const factor = held(hold, sumScale);
      return (a, aZeroPoint, bias) => times(floats(sumsOf(a, aZeroPoint, bias)), factor);
    },
  };
};

type ToFloat = (a: OnnxValue, aScale: OnnxValue, bScale: OnnxValue, aZeroPoint: Optional, bias: Optional) => OnnxValue;

export function floatMultiplierOf(node: GraphNode, types: OperandTypes): (hold: Hold, b: OnnxValue, zeroPoint: Optional) => ToFloat {
  const multiplier = multiplierOf(node, types);
  node.resultType = node.inputTypes[2];
  return (hold, b, bZeroPoint) => {
    const [multiply, bDims] = [multiplier(hold, b, bZeroPoint), b.dims];
    return (a, aScale, bScale, aZeroPoint, bias) =>
        biased(times(floats(multiply(a, aZeroPoint)), jointScale(a.dims, aScale, bDims, bScale)), bias);
  };
}

export const PRODUCTS: Operators = {
  'ConvInteger': integerProduct(convolverOf),
  'MatMulInteger': integerProduct(multiplierOf),
  QLinearConv,
  QLinearMatMul,
  'com.microsoft.DynamicQuantizeMatMul': node => {
    const multiplier = floatMultiplierOf(node, [UINT8, quantizedInput(node, 1, 3)]);
    return {
      weights: [1, 3],
      prepare(hold, b, bZeroPoint) {
        const multiply = multiplier(hold, b, bZeroPoint);
        return (x, bScale, bias) => {
          const [a, aScale, aZeroPoint] = quantizeDynamically(x);
          return multiply(a, aScale, bScale, aZeroPoint, bias);
        };
      },
    };
  },
  'com.microsoft.MatMulIntegerToFloat': node => ({weights: [1, 5], prepare: floatMultiplierOf(node, operandTypesOf(node, 1, 4))}),
  'com.microsoft.QGemm': QGemm,
};
