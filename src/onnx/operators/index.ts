/** The table of operators, and the check that a model needs no others. */
import {SymbolicRecorder} from '../../loader_kernels';
import {checkSupported, someOf} from '../errors';
import {operatorName} from '../file/decode';
import {type ElementType, FLOAT16} from '../file/element_types';
import {NORMALIZED_CONV} from '../lowering/batch_norm_folding';
import type {BlockNode} from '../lowering/blocks';
import type {GraphNode} from '../lowering/graph_node';
import {nameOfNode} from '../lowering/node_order';
import type {Run} from '../running/slots';
import type {OnnxValue} from '../values/value';
import {ACTIVATIONS} from './activations';
import {ARITHMETIC} from './arithmetic';
import {Attention} from './attention';
import {AUDIO_TABLES} from './audio_tables';
import {BITWISE} from './bitwise';
import {BLOCK_QUANTIZED} from './block_quantized';
import {CAUSAL_CONVS} from './causal_conv';
import {CONTROL_FLOW} from './control_flow';
import {inType} from './conversion';
import {CONVOLUTIONS, normalizedConv} from './convolution';
import {CREATION} from './creation';
import {DeformConv} from './deform_conv';
import {DIFFUSION} from './diffusion';
import {Einsum} from './einsum';
import {EXPERTS} from './experts';
import {GRID_SAMPLING} from './grid_sample';
import {GroupQueryAttention} from './group_query_attention';
import {INDEXING} from './indexing';
import {LINEAR_ATTENTION} from './linear_attention';
import {MATRIX_PRODUCTS} from './matrix';
import {MICROSOFT_ATTENTION} from './microsoft_attention';
import {MICROSOFT_FUSIONS} from './microsoft_fusions';
import {NORMALIZATIONS} from './normalization';
import type {Operator, WithWeights} from './operator';
import {CenterCropPad, Pad} from './pad';
import {POOLS} from './pooling';
import {QUANTIZED} from './quantized/index';
import {RANDOM} from './random';
import {RECURRENT} from './recurrent';
import {REDUCTIONS} from './reduction';
import {RESIZES} from './resize';
import {RMS_NORMALIZATIONS} from './rms_normalization';
import {RoiAlign} from './roi_align';
import {ROTARY} from './rotary';
import {SCATTERS} from './scatter';
import {assertMatchesSchema} from './schemas';
import {SELECTIONS} from './selection';
import {isItemOperator} from './sequences';
import {SHAPES} from './shape';
import {SPECTRAL} from './spectral';
import {UNWINDOWING} from './unwindowing';
import {guardingWideInputs} from './wide_inputs';
import {wideTypeCheckFor} from './wide_types';

export const OPERATORS: ReadonlyMap<string, Operator> = new Map<string, Operator>(Object.entries({
  ...ACTIVATIONS, ...ARITHMETIC, ...CONVOLUTIONS, ...CREATION, ...INDEXING, ...MATRIX_PRODUCTS, ...NORMALIZATIONS, ...POOLS, ...RECURRENT,
  ...REDUCTIONS, ...RESIZES, ...SCATTERS, ...SELECTIONS, ...SHAPES, Einsum, Pad,
  ...AUDIO_TABLES, ...BITWISE, ...GRID_SAMPLING, ...MICROSOFT_ATTENTION, ...MICROSOFT_FUSIONS, ...RANDOM, ...SPECTRAL, Attention, RoiAlign,
  ...DIFFUSION, ...UNWINDOWING, CenterCropPad, DeformConv,
  ...CAUSAL_CONVS, ...LINEAR_ATTENTION,
  ...QUANTIZED,
  ...BLOCK_QUANTIZED, ...EXPERTS,
  ...RMS_NORMALIZATIONS, ...ROTARY, 'com.microsoft.GroupQueryAttention': GroupQueryAttention,
}));

const NEWEST_OPSET = 29;
/** Before these opsets they had other inputs or attributes. */
const OLDEST_OPSETS = new Map(Object.entries({Cast: 6, Concat: 4, GRU: 3, Pad: 2, Reshape: 5, Split: 2, Tile: 6, Upsample: 7}));

export function isOperator(name: string): boolean {
  return OPERATORS.has(name) || CONTROL_FLOW.has(name) || isItemOperator(name);
}

export function assertSupported(needed: readonly BlockNode[], opset: number): void {
  const nodesByOperator = new Map<string, string[]>();
  for (const node of needed) {
    const operator = operatorName(node);
    if (isOperator(operator) && node.opset >= (OLDEST_OPSETS.get(operator) ?? 0)) continue;
    if (!nodesByOperator.has(operator)) nodesByOperator.set(operator, []);
    nodesByOperator.get(operator)?.push(nameOfNode(node));
  }
  const lines = [...nodesByOperator].map(([operator, nodes]) => `\n  ${operator}, in ${someOf(nodes)}`);
  checkSupported(lines.length === 0, () => `it uses operators that are not supported at opset ${opset}:${lines.join('')}`);
  const newest = needed.reduce((most, node) => Math.max(most, node.opset), opset);
  checkSupported(newest <= NEWEST_OPSET, () => `it has opset ${newest}, and the newest that is supported is ${NEWEST_OPSET}`);
}

/** Their results can pass the ends of a small integer type. */
const OVERFLOWING = new Set([
  'Abs', 'Add', 'Cast', 'CastLike', 'CumSum', 'Div', 'Einsum', 'Gemm', 'MatMul', 'Mul', 'Neg', 'Pow', 'PRelu', 'ReduceL1', 'ReduceL2',
  'ReduceProd', 'ReduceSum', 'ReduceSumSquare', 'ScatterElements', 'ScatterND', 'Sub', 'Sum',
  'BitShift', 'BitwiseNot', 'Col2Im', 'CumProd', 'Shrink',
]);

function keepingTypes(run: Run, node: GraphNode): Run {
  const {opType, resultType, resultTypes, laterResultType = resultType} = node;
  const checked = wideTypeCheckFor(node);
  const mayOverflow = OVERFLOWING.has(opType);
  return (...inputs) => {
    const results = run(...inputs);
    if (!Array.isArray(results)) {
      const result = inType(results, resultType, mayOverflow);
      return checked?.(result, others => run(...others) as OnnxValue, inputs) ?? result;
    }
    return results.map((result, i) => inType(result, resultTypes[i] ?? (i === 0 ? resultType : laterResultType), mayOverflow));
  };
}

/** Tells a recording of a float16 result. `type` is that of the first, as any other is small, a part of its input, or a cache. */
function notingType(run: Run, type: ElementType): Run {
  return type !== FLOAT16 ? run : (...inputs) => {
    const results = run(...inputs);
    const [{stored}] = [results].flat();
    if (stored !== null) SymbolicRecorder.active()?.noteFloat16(stored);
    return results;
  };
}

export function operatorFor(node: GraphNode): Run|WithWeights {
  assertMatchesSchema(node);
  const operation = (node.opType === NORMALIZED_CONV ? normalizedConv : OPERATORS.get(node.opType) as Operator)(node);
  node.assertAllRead();
  const [type = node.resultType] = node.resultTypes;
  if (typeof operation === 'function') return notingType(guardingWideInputs(keepingTypes(operation, node), node), type);
  // Those with weights see to their results' types themselves.
  return {weights: operation.weights, prepare: (...given) => notingType(operation.prepare(...given), type)};
}
