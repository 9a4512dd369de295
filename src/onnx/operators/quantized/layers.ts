/** The whole layers that onnxruntime's quantize_dynamic writes in place of LSTM, Attention and EmbedLayerNormalization. */
import {range} from '../../../arithmetic';
import {check, shapeText} from '../../errors';
import {FLOAT} from '../../file/element_types';
import {reshape, transpose} from '../../values/rearrange';
import {OnnxValue} from '../../values/value';
import {projectedAttention} from '../microsoft_attention';
import {MICROSOFT_FUSIONS} from '../microsoft_fusions';
import type {Operator, Operators, Run} from '../operator';
import {lstmOperator} from '../recurrent';
import {quantizeDynamically} from './linear';
import {perTensor, quantizedInput} from './parameters';
import {floatMultiplierOf, operandTypesOf} from './products';
import {dequantize} from './steps';
import {dequantizedWeights, held} from './weights';

/** From [directions, inputs, gates], with parameters for each direction or for each of its gates, to LSTM's own layout. */
function lstmWeights(steps: OnnxValue, scale: OnnxValue, zeroPoint: OnnxValue): OnnxValue {
  check(steps.rank === 3, () => `its weights have the shape ${shapeText(steps.shape)}`);
  const [directions, inputs] = steps.shape;
  if (scale.rank < 2) return transpose(dequantizedWeights(steps, scale, zeroPoint, 0, 0), [0, 2, 1]);
  const [byGate, zeroPoints] = [scale, zeroPoint].map(parameter => reshape(parameter, [directions, 1, steps.shape[2]]));
  return transpose(dequantizedWeights(steps, byGate, zeroPoints, 1, inputs), [0, 2, 1]);
}

const DynamicQuantizeLSTM: Operator = node => {
  quantizedInput(node, 1, 9);
  quantizedInput(node, 2, 11);
  for (const position of range(4)) check(node.hasInput(8 + position), () => `its input ${8 + position} is missing`);
  const lstm = lstmOperator(node, x => dequantize(...quantizeDynamically(OnnxValue.of(x))).tensor());
  return {
    weights: [...lstm.weights, 8, 9, 10, 11],
    prepare: (hold, w, r, bias, peepholes, wScale, wZeroPoint, rScale, rZeroPoint) =>
        lstm.prepare(hold, lstmWeights(w, wScale, wZeroPoint), lstmWeights(r, rScale, rZeroPoint), bias, peepholes),
  };
};

const QAttention: Operator = node => {
  const [multiplier, attend] = [floatMultiplierOf(node, operandTypesOf(node, 1, 6)), projectedAttention(node, 8)];
  return {
    weights: [1, 7],
    prepare(hold, weights, weightZeroPoint) {
      const multiply = multiplier(hold, weights, weightZeroPoint);
      return (x, bias, scale, weightScale, mask, zeroPoint, past) => {
        check(x.rank === 3, () => `its input has the shape ${shapeText(x.dims)}`);
        return attend(multiply(x, perTensor(scale), weightScale, perTensor(zeroPoint), bias), mask, past);
      };
    },
  };
};

/** Three tables, a gain and a shift are the inputs from 2 on. Their scales follow from 8 on, and their zero points from 13 on. */
const QEmbedLayerNormalization: Operator = node => {
  const embed = MICROSOFT_FUSIONS['com.microsoft.EmbedLayerNormalization'](node) as Run;
  node.resultTypes = [FLOAT, node.resultTypes[1]];
  for (const i of range(5).filter(each => node.hasInput(2 + each))) {
    quantizedInput(node, 2 + i, 13 + i);
    check(node.hasInput(8 + i), () => `its input ${8 + i} is missing`);
  }
  return {
    weights: [2, 8, 13].flatMap(first => range(5).map(i => first + i)),
    prepare(hold, ...given) {
      const weights = range(5).map(i =>
          given[i] && held(hold, dequantizedWeights(given[i], perTensor(given[5 + i]), perTensor(given[10 + i]), 0, 0)));
      return (ids, segmentIds, mask) => embed(ids, segmentIds, ...weights, mask);
    },
  };
};

export const LAYERS: Operators = {
  'com.microsoft.DynamicQuantizeLSTM': DynamicQuantizeLSTM,
  'com.microsoft.QAttention': QAttention,
  'com.microsoft.QEmbedLayerNormalization': QEmbedLayerNormalization,
};
