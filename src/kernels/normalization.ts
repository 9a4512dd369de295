/** Batch normalization and local response normalization. */
import {FusedBatchNorm, type FusedBatchNormAttrs, util} from '@tensorflow/tfjs-core';
import {deviceDType} from '../graph/operand';
import {kernel} from './kernel';
import {apply, cast} from './ops/elementwise';
import {reshape, scalar} from './ops/views';

export const NORMALIZATION_KERNELS = [
  kernel<FusedBatchNormAttrs>(FusedBatchNorm, ({x, mean, variance, scale, offset}, {varianceEpsilon}, graph) => {
    const inverseDeviation = apply(graph, 'Rsqrt', apply(graph, 'Add', variance, scalar(graph, varianceEpsilon ?? 0.001)));
    const gain = scale === undefined ? inverseDeviation : apply(graph, 'Multiply', inverseDeviation, scale);
    const scaled = apply(graph, 'Multiply', apply(graph, 'Sub', cast(graph, x, 'float32'), mean), gain);
    const result = offset === undefined ? scaled : apply(graph, 'Add', scaled, offset);
    util.assert(result.value.size === x.value.size, () =>
        `Error in batchNorm: mean, variance, scale and offset must broadcast to the shape of x, [${x.shape.join()}].`);
    return reshape(cast(graph, result, deviceDType(x)), x.shape);
  }),
];
