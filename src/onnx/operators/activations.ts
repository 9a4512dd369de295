/** Activation functions, as nodes and inside recurrent cells. */
import * as tf from '@tensorflow/tfjs-core';
import {clamp} from '../../arithmetic';
import {sameDims} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {BOOL} from '../file/element_types';
import {assertBroadcastsTo, withRank} from '../values/rearrange';
import {clipTensor, dimsOf, fillTensor, where} from '../values/tensor_ops';
import type {OnnxValue} from '../values/value';
import {elementwise, scalarLike, throughFloats} from './elementwise';
import type {Operator, Operators, Run} from './operator';

export interface Activation {
  /** Its parameters with their defaults, in the order that `apply` takes them. */
  readonly parameters?: Readonly<Record<string, number>>;
  readonly apply: (x: tf.Tensor, ...parameters: number[]) => tf.Tensor;
}

function elu(x: tf.Tensor, alpha: number): tf.Tensor {
  return alpha === 1 ? tf.elu(x) : where(tf.less(x, 0), tf.mul(tf.expm1(x), alpha), x);
}

function affine(x: tf.Tensor, alpha: number, beta: number): tf.Tensor {
  return tf.add(tf.mul(x, alpha), beta);
}

function hardSigmoid(x: tf.Tensor, alpha: number, beta: number): tf.Tensor {
  return clipTensor(affine(x, alpha, beta), 0, 1);
}

export function swish(x: tf.Tensor, alpha: number): tf.Tensor {
  return tf.mul(x, tf.sigmoid(alpha === 1 ? x : tf.mul(x, alpha)));
}

const FUNCTIONS: Readonly<Record<string, Activation>> = {
  Celu: {parameters: {alpha: 1}, apply: (x, alpha) => tf.add(tf.relu(x), tf.minimum(tf.mul(tf.expm1(tf.div(x, alpha)), alpha), 0))},
  Elu: {parameters: {alpha: 1}, apply: elu},
  HardSigmoid: {parameters: {alpha: 0.2, beta: 0.5}, apply: hardSigmoid},
  HardSwish: {apply: x => tf.mul(x, hardSigmoid(x, 1 / 6, 0.5))},
  LeakyRelu: {parameters: {alpha: 0.01}, apply: tf.leakyRelu},
  Mish: {apply: x => tf.mul(x, tf.tanh(tf.softplus(x)))},
  Selu: {parameters: {alpha: 1.6732631921768188, gamma: 1.0507010221481323}, apply: (x, alpha, gamma) => tf.mul(elu(x, alpha), gamma)},
  Sigmoid: {apply: tf.sigmoid},
  Softplus: {apply: tf.softplus},
  Softsign: {apply: x => tf.div(x, tf.add(tf.abs(x), 1))},
  Swish: {parameters: {alpha: 1}, apply: swish},
  Tanh: {apply: tf.tanh},
  ThresholdedRelu: {parameters: {alpha: 1}, apply: (x, alpha) => where(tf.greater(x, alpha), x, 0)},
};

const CELL_FUNCTIONS = new Map(Object.entries<Activation>({
  ...FUNCTIONS,
  Affine: {parameters: {alpha: 1, beta: 0}, apply: affine},
  Relu: {apply: tf.relu},
  ScaledTanh: {parameters: {alpha: 1, beta: 1}, apply: (x, alpha, beta) => tf.mul(tf.tanh(tf.mul(x, beta)), alpha)},
}).map(([name, activation]) => [name.toLowerCase(), activation]));

export function cellActivation(name: string): Activation {
  const activation = CELL_FUNCTIONS.get(name.toLowerCase());
  checkSupported(activation !== undefined, () => `the activation '${name}' is not supported`);
  return activation;
}

/** The same functions for values on the host. */
const OF_NUMBERS: Readonly<Record<string, (x: number, ...parameters: number[]) => number>> = {
  Celu: (x, alpha) => Math.max(x, 0) + Math.min(alpha * Math.expm1(x / alpha), 0),
  Elu: (x, alpha) => x < 0 ? alpha * Math.expm1(x) : x,
  HardSigmoid: (x, alpha, beta) => clamp(alpha * x + beta, 0, 1),
  HardSwish: x => x * clamp(x / 6 + 0.5, 0, 1),
  LeakyRelu: (x, alpha) => x < 0 ? alpha * x : x,
  Mish: x => x * Math.tanh(Math.log1p(Math.exp(x))),
  Selu: (x, alpha, gamma) => gamma * (x < 0 ? alpha * Math.expm1(x) : x),
  Sigmoid: x => 1 / (1 + Math.exp(-x)),
  Softplus: x => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
  Softsign: x => x / (Math.abs(x) + 1),
  Swish: (x, alpha) => x / (1 + Math.exp(-alpha * x)),
  Tanh: Math.tanh,
  ThresholdedRelu: (x, alpha) => x > alpha ? x : 0,
};

function operatorOf({parameters = {}, apply}: Activation): Operator {
  return node => {
    const numbers = Object.entries(parameters).map(([name, fallback]) => node.float(name) ?? fallback);
    const onHost = OF_NUMBERS[node.opType];
    return x => elementwise({tensors: a => apply(a, ...numbers), numbers: a => onHost(a, ...numbers)}, x);
  };
}

const GELU_CURVES = {
  none: (x: tf.Tensor) => tf.erf(tf.mul(x, Math.SQRT1_2)),
  tanh: (x: tf.Tensor) => tf.tanh(tf.mul(tf.add(x, tf.mul(tf.mul(tf.square(x), x), 0.044715)), Math.sqrt(2 / Math.PI))),
};

export function gelu(x: tf.Tensor, curve: keyof typeof GELU_CURVES): tf.Tensor {
  return tf.mul(tf.mul(x, 0.5), tf.add(GELU_CURVES[curve](x), 1));
}

function gated(activate: (x: tf.Tensor) => tf.Tensor): Run {
  return (gate, x) => {
    check(sameDims(gate.dims, x.dims), () => `its inputs have the shapes ${shapeText(gate.dims)} and ${shapeText(x.dims)}`);
    return elementwise({tensors: (a, b) => tf.mul(activate(a), b)}, gate, x);
  };
}

function prelu(x: tf.Tensor, slope: tf.Tensor): tf.Tensor {
  return x.dtype === 'float32' ? tf.prelu(x, slope) : where(tf.less(x, scalarLike(x, 0)), tf.mul(x, slope), x);
}

export const ACTIVATIONS: Operators = {
  ...Object.fromEntries(Object.entries(FUNCTIONS).map(([name, activation]) => [name, operatorOf(activation)])),
  // Sizes are clamped with it.
  Relu: () => x => elementwise({tensors: tf.relu, numbers: a => Math.max(a, 0), integers: a => a > 0n ? a : 0n}, x),
  Gelu: node => {
    const curve = node.choice('approximate', ['none', 'tanh']);
    return x => x.map(stored => gelu(stored, curve));
  },
  GeGLU: node => {
    const curve = node.choice('approximate', ['none', 'tanh']);
    return gated(x => gelu(x, curve));
  },
  SwiGLU: node => {
    const alpha = node.float('alpha') ?? 1;
    return gated(x => swish(x, alpha));
  },
  Shrink: node => {
    const [bias, limit] = [node.float('bias') ?? 0, node.float('lambd') ?? 0.5];
    const shrunk = (x: tf.Tensor): tf.Tensor =>
        where(tf.less(x, -limit), tf.add(x, bias), where(tf.greater(x, limit), tf.sub(x, bias), 0));
    return x => x.map(stored => throughFloats(stored, shrunk));
  },
  PRelu: node => {
    // Before opset 7, a vector had a slope for each channel.
    const isByChannel = node.opset < 7;
    return (x, slope) => {
      const aligned = isByChannel && slope.rank === 1 ? withRank(slope, x.rank - 1, 'after') : slope;
      assertBroadcastsTo(aligned, x.dims, 'slope');
      return elementwise({tensors: prelu, numbers: (a, factor) => a < 0 ? a * factor : a}, x, aligned);
    };
  },
  Dropout: node => {
    node.ignore('is_test', 'ratio', 'seed');
    const hasMask = node.hasOutput(1);
    const {dtype} = node.laterResultType = node.opset >= 10 ? BOOL : node.resultType;
    return (x, ratio?: OnnxValue, training?: OnnxValue) => {
      checkSupported(!training?.number() || ratio?.number() === 0, () => 'training mode is not supported');
      return hasMask ? [x, x.map(stored => fillTensor(dimsOf(stored), 1, dtype))] : x;
    };
  },
};
