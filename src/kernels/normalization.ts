/** Batch normalization and local response normalization. */
import {FusedBatchNorm, type FusedBatchNormAttrs, LRN, type LRNAttrs, LRNGrad, util} from '@tensorflow/tfjs-core';
import {dimOf} from '../compiler/node';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {apply, cast} from '../ops/elementwise';
import {reshape, scalar} from '../ops/views';
import {equal} from '../symbolic/dim';
import {kernel, STARTS_DISPATCH, symbolicKernel} from './kernel';

/** What local response normalization raises to the power of -beta. */
function localNorm(graph: Graph, x: Operand, {depthRadius, bias, alpha}: LRNAttrs): Operand {
  util.assert(depthRadius >= 0, () => `Error in localResponseNormalization: depthRadius must not be negative, but is ${depthRadius}.`);
  const squares = addNode(graph, 'channelWindowSum', {radius: depthRadius, terms: 'squares'}, [x], x.shape, 'float32');
  return apply(graph, 'Add', apply(graph, 'Multiply', squares, scalar(graph, alpha)), scalar(graph, bias));
}

export const NORMALIZATION_KERNELS = [
  symbolicKernel<FusedBatchNormAttrs>(FusedBatchNorm, ({x, mean, variance, scale, offset}, {varianceEpsilon}, graph) => {
    const inverseDeviation = apply(graph, 'Rsqrt', apply(graph, 'Add', variance, scalar(graph, varianceEpsilon ?? 0.001)));
    const gain = scale === undefined ? inverseDeviation : apply(graph, 'Multiply', inverseDeviation, scale);
    const scaled = apply(graph, 'Multiply', apply(graph, 'Sub', cast(graph, x, 'float32'), mean), gain);
    const result = offset === undefined ? scaled : apply(graph, 'Add', scaled, offset);
    util.assert(equal(dimOf(result.value), dimOf(x.value)), () =>
        `Error in batchNorm: mean, variance, scale and offset must broadcast to the shape of x, [${x.shape.join()}].`);
    return reshape(cast(graph, result, deviceDType(x)), x.shape);
  }),
  kernel<LRNAttrs>(LRN, ({x}, attrs, graph) => {
    const gain = apply(graph, 'Pow', localNorm(graph, x, attrs), scalar(graph, -attrs.beta));
    return cast(graph, apply(graph, 'Multiply', x, gain), deviceDType(x));
  }, STARTS_DISPATCH),
  kernel<LRNAttrs>(LRNGrad, ({x, y, dy}, attrs, graph) => {
    const {depthRadius, alpha, beta} = attrs;
    const times = (a: Operand, b: Operand): Operand => apply(graph, 'Multiply', a, b);
    const norm = localNorm(graph, x, attrs);
    const shares = apply(graph, 'RealDiv', times(dy, y), norm);
    const throughNorms = addNode(graph, 'channelWindowSum', {radius: depthRadius, terms: 'values'}, [shares], x.shape, 'float32');
    const direct = times(dy, apply(graph, 'Pow', norm, scalar(graph, -beta)));
    return cast(graph, apply(graph, 'Sub', direct, times(times(throughNorms, x), scalar(graph, 2 * alpha * beta))), deviceDType(x));
  }, STARTS_DISPATCH),
];
