/** onnxruntime's quantized forms of float operators. Each dequantizes its operands and quantizes its result, which fusion makes free. */
import {range} from '../../../arithmetic';
import {check} from '../../errors';
import {type GraphNode, required} from '../../lowering/graph_node';
import {transpose} from '../../values/rearrange';
import type {OnnxValue} from '../../values/value';
import {ACTIVATIONS} from '../activations';
import {ARITHMETIC} from '../arithmetic';
import {elementwise, PRODUCT, SUM} from '../elementwise';
import type {Operator, Operators} from '../operator';
import {POOLS} from '../pooling';
import {REDUCTIONS} from '../reduction';
import {SHAPES} from '../shape';
import {channelsLast} from '../windows';
import {perTensor, quantizedInput} from './parameters';
import {dequantize, floats, ONE, over, quantize} from './steps';

type Apply = (...operands: OnnxValue[]) => OnnxValue;

/** Each operand is followed by its scale and zero point. `output` is the position of the output's scale. */
function throughFloats(
    node: GraphNode, apply: Apply, operands: readonly number[], output: number, {unquantized = 0, round = quantize} = {}): Apply {
  for (const position of [...operands, ...operands.map(each => each + 1), output]) {
    check(node.hasInput(position), () => `its input ${position} is missing`);
  }
  const [type] = operands.map(position => quantizedInput(node, position, position + 2));
  const other = [...operands, output + 1].map(position => node.inputTypes[position] ?? type).find(each => each !== type);
  check(other === undefined, () => `it mixes ${type.name} and ${other?.name}`);
  node.resultType = type;
  return (...inputs) => {
    const reals = operands.map(i => dequantize(inputs[i], perTensor(inputs[i + 1]), perTensor(inputs[i + 2])));
    return round(apply(...inputs.slice(0, unquantized), ...reals), type, perTensor(inputs[output]), perTensor(inputs[output + 1]));
  };
}

function unary(operator: Operator): Operator {
  return node => throughFloats(node, operator(node) as Apply, [0], 3);
}

function binary(apply: Apply): Operator {
  return node => throughFloats(node, apply, [0, 3], 6);
}

function inEitherLayout(operator: Operator): Operator {
  return node => {
    const pool = operator(node) as Apply;
    if (!node.flag('channels_last')) return pool;
    return x => {
      check(x.rank >= 3, () => `its input has only ${x.rank} axes`);
      return transpose(pool(transpose(x, [0, x.rank - 1, ...range(x.rank - 1).slice(1)])), channelsLast(x.rank));
    };
  };
}

/** Averages often lie on a tie. There it matters that onnxruntime adds the zero point before it rounds them. */
const quantizeAverage: typeof quantize = (real, type, scale, zeroPoint) =>
    quantize(zeroPoint === undefined ? over(real, scale) : elementwise(SUM, over(real, scale), floats(zeroPoint)), type, ONE);

/** Shows the float operator a node that it knows, with the same attributes. */
function posingAs(operator: Operator, fieldsOf: (node: GraphNode) => Partial<GraphNode>): Operator {
  return node => operator(Object.assign(Object.create(node) as GraphNode, fieldsOf(node)));
}

function activation(opType: string): Operator {
  return unary(posingAs(ACTIVATIONS[opType], () => ({opType})));
}

export const THROUGH_FLOATS: Operators = {
  'com.microsoft.QLinearAdd': binary((a, b) => elementwise(SUM, a, b)),
  'com.microsoft.QLinearAveragePool': node =>
      throughFloats(node, inEitherLayout(POOLS.AveragePool)(node) as Apply, [0], 3, {round: quantizeAverage}),
  'com.microsoft.QLinearConcat': node =>
      throughFloats(node, SHAPES.Concat(node) as Apply, range(node.inputs.length).filter(position => position % 3 === 2), 0),
  'com.microsoft.QLinearGlobalAveragePool': unary(inEitherLayout(POOLS.GlobalAveragePool)),
  'com.microsoft.QLinearLeakyRelu': activation('LeakyRelu'),
  'com.microsoft.QLinearMul': binary((a, b) => elementwise(PRODUCT, a, b)),
  'com.microsoft.QLinearSigmoid': activation('Sigmoid'),
  'com.microsoft.QLinearSoftmax': unary(posingAs(REDUCTIONS.Softmax, node => ({opset: required(node.int('opset'), 'opset')}))),
  'com.microsoft.QLinearWhere': node => throughFloats(node, ARITHMETIC.Where(node) as Apply, [1, 4], 7, {unquantized: 1}),
};
