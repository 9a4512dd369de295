/** Which inputs and outputs each operator has, and the check of a node against that. */
import {range} from '../../arithmetic';
import {check, checkSupported} from '../errors';
import {NORMALIZED_CONV} from '../lowering/batch_norm_folding';
import type {GraphNode} from '../lowering/graph_node';
import type {DType} from '../values/tensor_ops';

interface Role {
  readonly dtypes: readonly DType[];
  /** All such inputs of a node have one element type. */
  readonly isShared?: boolean;
  /** The operator needs its elements in JavaScript. */
  readonly isSize?: boolean;
}

const NUMBERS: readonly DType[] = ['float32', 'int32'];
const ANY: readonly DType[] = [...NUMBERS, 'bool'];

const ROLES: Readonly<Record<string, Role>> = {
  A: {dtypes: ANY, isShared: true},
  B: {dtypes: ['bool'], isShared: true},
  F: {dtypes: ['float32'], isShared: true},
  I: {dtypes: ['int32'], isShared: true},
  N: {dtypes: NUMBERS, isShared: true},
  R: {dtypes: NUMBERS, isShared: true, isSize: true},
  a: {dtypes: ANY},
  b: {dtypes: ['bool']},
  c: {dtypes: ['bool'], isSize: true},
  f: {dtypes: ['float32']},
  i: {dtypes: ['int32']},
  n: {dtypes: NUMBERS},
  s: {dtypes: ['int32'], isSize: true},
  v: {dtypes: ANY, isSize: true},
  w: {dtypes: ['float32'], isSize: true},
};

const REDUCTIONS = 'ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSumSquare';

function byOperator<T>(entries: readonly (readonly [T, string])[]): Map<string, T> {
  return new Map(entries.flatMap(([entry, names]) => names.split(/\s+/).map(name => [name, entry])));
}

/**
 * A role for each input. Those after a `?` are optional, and one before a `+` repeats, as does a group in brackets.
 * An operator that is not listed takes `F`.
 */
const INPUTS = byOperator(Object.entries({
  '': 'Constant RandomNormal RandomUniform',
  'A': 'Cast DepthToSpace EyeLike Flatten Identity RandomNormalLike RandomUniformLike Shape Size SpaceToDepth Transpose',
  'A+': 'Concat',
  'A?i': 'Trilu',
  'A?s': 'ReduceMax ReduceMin Split Squeeze',
  'A?vvs': 'Resize',
  'AA': 'Equal',
  'AA?i': 'TensorScatter',
  'Aa': 'CastLike',
  'Ac': 'Compress',
  'Ai': 'Gather GatherElements GatherND ReverseSequence',
  'AiA': 'Scatter ScatterElements ScatterND',
  'As': 'CenterCropPad Expand Reshape Tile Unsqueeze',
  'As?As': 'Pad',
  'Ass?ss': 'Slice',
  'Av': 'Upsample',
  'B': 'Not',
  'BB': 'And Or Xor',
  'F+': 'Mean',
  'F?fv': 'Dropout',
  'FF?F': 'Conv ConvTranspose com.microsoft.FusedGemm com.microsoft.NhwcConv',
  'FFF': 'GroupNormalization InstanceNormalization com.microsoft.BiasAdd com.microsoft.GatedRMSNorm',
  'FFF?FiF': 'GRU RNN',
  'FFF?FiFFF': 'LSTM',
  'F?F': 'com.microsoft.FastGelu',
  'F?FFFiFFFii': 'com.microsoft.MultiHeadAttention',
  'F?ss': 'DFT',
  'FF': 'GeGLU SwiGLU com.microsoft.BiasGelu com.microsoft.BiasSplitGelu com.microsoft.FusedMatMul',
  'FF?FF': 'CausalConvWithState com.microsoft.CausalConvWithState com.microsoft.FusedConv',
  'FFF?fFF': 'LinearAttention com.microsoft.LinearAttention',
  'F?FFifffffii': 'com.microsoft.GatedDeltaNet',
  'Fff?F': 'com.microsoft.LinearAttentionGate',
  'FF?FiFFi': 'com.microsoft.Attention',
  'F?FFFFisffiFfffffi': 'com.microsoft.GroupQueryAttention',
  'FFF?F': 'com.microsoft.GatedAdd com.microsoft.SkipSimplifiedLayerNormalization',
  'FFF?FF': 'DeformConv com.microsoft.SkipLayerNormalization',
  'FFF?i': 'RotaryEmbedding',
  'FiFF': 'com.microsoft.MRotaryEmbedding com.microsoft.RotaryEmbedding',
  'FFf?aFfi': 'Attention',
  'FFi': 'RoiAlign',
  'Ff': 'GridSample RMSNormalization SimplifiedLayerNormalization',
  'Fff': 'com.microsoft.GroupNorm',
  'FffF?F': 'com.microsoft.SkipGroupNorm',
  'Fi?s': 'MaxUnpool',
  'Fs': 'AffineGrid',
  'Fs?Fs': 'STFT',
  'I': 'BitwiseNot',
  'II': 'BitShift BitwiseAnd BitwiseOr BitwiseXor',
  'i?iFFFFFii': 'com.microsoft.EmbedLayerNormalization',
  'Ff?f': 'LayerNormalization',
  'Fffff': 'BatchNormalization',
  'FiF': 'com.microsoft.MatMulBnb4',
  'FFi?fFifFifFiiiFaaaaaa': 'com.microsoft.QMoE',
  'FFF?FFFFF': 'com.microsoft.MoE',
  'FiF?niF': 'com.microsoft.MatMulNBits',
  'N': 'Abs ArgMax ArgMin Erf MaxPool Neg Relu Shrink Sign',
  'N+': 'Einsum Max Min Sum',
  'N?NN': 'Clip',
  'N?s': `${REDUCTIONS} ReduceSum`,
  'NN': 'Add Div Greater GreaterOrEqual Less LessOrEqual MatMul Mod Mul PRelu Sub',
  'NN?N': 'Gemm',
  'Nn': 'Pow',
  'Ns': 'CumProd CumSum TopK',
  'Nss': 'Col2Im',
  'RRR': 'Range',
  'f': 'DynamicQuantizeLinear',
  'fi(ifi)': 'com.microsoft.QLinearConcat',
  'fif?if': 'com.microsoft.DynamicQuantizeMatMul',
  'bifiifif?i': 'com.microsoft.QLinearWhere',
  'if?i': 'DequantizeLinear com.microsoft.DequantizeLinear',
  'if?ifi': ['AveragePool', 'GlobalAveragePool', 'LeakyRelu', 'Sigmoid', 'Softmax'].map(name => `com.microsoft.QLinear${name}`).join(' '),
  'if?iififi': 'com.microsoft.QLinearAdd com.microsoft.QLinearMul',
  'ifiifi?ifi': 'com.microsoft.QGemm',
  'ifiififi': 'QLinearMatMul',
  'ifiififi?i': 'QLinearConv',
  'ii?ii': 'ConvInteger MatMulInteger',
  'iiff?iif': 'com.microsoft.MatMulIntegerToFloat',
  'Fii?FiFFFfifi': 'com.microsoft.DynamicQuantizeLSTM',
  'iifff?iiif': 'com.microsoft.QAttention',
  'i?iiiiiiifffffiiiii': 'com.microsoft.QEmbedLayerNormalization',
  'nf?i': 'QuantizeLinear com.microsoft.QuantizeLinear',
  'bAA': 'Where',
  'iif?i': 'com.microsoft.GatherBlockQuantized',
  'nvA': 'OneHot',
  's': 'BlackmanWindow ConstantOfShape HammingWindow HannWindow',
  'sssvv': 'MelWeightMatrix',
  'v': 'NonZero Unique',
  'ww?sww': 'NonMaxSuppression',
})).set(NORMALIZED_CONV, 'FF?Fffff');

/** Before these opsets, every input but the first was an attribute. */
const ONE_INPUT_BEFORE = byOperator([
  [9, 'Upsample'], [10, 'Slice TopK'], [11, 'Clip Pad'], [12, 'Dropout'], [13, 'ReduceSum Split Squeeze Unsqueeze'],
  [18, `${REDUCTIONS} ReduceMax ReduceMin`],
]);

/** The fewest and the most, where that is not one. */
const OUTPUTS = byOperator<readonly [number, number]>([
  [[1, 2], 'Dropout GRU MaxPool'], [[2, 2], 'TopK'], [[1, 3], 'LayerNormalization LSTM'], [[1, 5], 'BatchNormalization'],
  [[1, 2], 'RNN com.microsoft.Attention'], [[1, 3], 'com.microsoft.EmbedLayerNormalization'],
  [[1, 2], 'SimplifiedLayerNormalization com.microsoft.SkipGroupNorm'],
  [[1, 4], 'com.microsoft.GroupQueryAttention com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization'],
  [[1, 4], 'Attention com.microsoft.MultiHeadAttention'],
  [[1, 2], 'CausalConvWithState com.microsoft.LinearAttention com.microsoft.LinearAttentionGate'],
  [[1, 3], 'LinearAttention com.microsoft.CausalConvWithState com.microsoft.GatedDeltaNet'],
  [[1, 4], 'Unique'], [[1, Infinity], 'Split'], [[3, 3], 'DynamicQuantizeLinear'], [[1, 3], 'com.microsoft.DynamicQuantizeLSTM'],
  [[1, 2], 'com.microsoft.QAttention com.microsoft.QEmbedLayerNormalization'],
]);

function patternOf({opType, opset, inputs}: GraphNode): string {
  const pattern = INPUTS.get(opType === 'Resize' && opset < 11 ? 'Upsample' : opType) ?? 'F';
  if (opset < (ONE_INPUT_BEFORE.get(opType) ?? 0)) return pattern[0];
  const [head, group] = pattern.split(/[()]/);
  if (group !== undefined) return head + group.repeat(Math.max(Math.ceil((inputs.length - head.length) / group.length), 1));
  return pattern.endsWith('+') ? pattern[0].repeat(Math.max(inputs.length, 1)) : pattern;
}

function rolesOf(node: GraphNode): Role[] {
  return [...patternOf(node).replace('?', '')].map(letter => ROLES[letter]);
}

export function assertMatchesSchema(node: GraphNode): void {
  const {inputs, inputTypes, outputs, opset} = node;
  const [roles, [fewest, most]] = [rolesOf(node), OUTPUTS.get(node.opType) ?? [1, 1]];
  checkSupported(inputs.length <= roles.length, () =>
      `it has ${inputs.length} inputs, and takes at most ${roles.length} at opset ${opset}`);
  const [mandatory] = patternOf(node).split('?');
  for (const position of range(mandatory.length)) check(node.hasInput(position), () => `its input ${position} is missing`);
  checkSupported(outputs.length >= fewest && outputs.length <= most, () =>
      `it has ${outputs.length} outputs, and gives ${fewest === most ? '' : 'at most '}${most}`);
  const shared = inputTypes[roles.findIndex(({isShared}) => isShared)];
  roles.forEach(({dtypes, isShared}, position) => {
    if (!node.hasInput(position)) return;
    const type = inputTypes[position];
    checkSupported(dtypes.includes(type.dtype), () => `its input '${inputs[position]}' cannot be of type ${type.name}`);
    check(!isShared || type === shared, () => `its operands are ${shared.name} and ${type.name}`);
  });
}

/** The inputs whose elements the operator needs in JavaScript. */
export function sizeInputsOf(node: GraphNode): string[] {
  const roles = rolesOf(node);
  return node.inputs.filter((_, position) => roles[position].isSize);
}

/** The inputs on whose elements, and not just on whose shape or type, the outputs depend. */
export function sourcesOf({opType, inputs}: GraphNode): readonly string[] {
  return ['EyeLike', 'Shape', 'Size'].includes(opType) ? [] : opType === 'CastLike' ? inputs.slice(0, 1) : inputs;
}
