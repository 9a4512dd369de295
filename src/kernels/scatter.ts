/** Kernels that write or add slices at given indices. */
import {
  backend_util, Bincount, type BincountAttrs, DenseBincount, type DenseBincountAttrs, ScatterNd, type ScatterNdAttrs, SparseToDense,
  type SparseToDenseAttrs, type TensorInfo, TensorScatterUpdate, util,
} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {MAX_ELEMENTS} from '../device_profile';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand} from '../graph/operand';
import {asserting, checkedIndices} from '../ops/assertions';
import {cast} from '../ops/elementwise';
import {assertTuplesInRange} from '../ops/gather';
import {countTuples, scatterAdd, scatterUpdate} from '../ops/scatter';
import {broadcastTo, reshape} from '../ops/views';
import type {ScatterLayout} from '../programs/indexing/scatter_add';
import {kernel} from './kernel';

/** The layout of a scatter into `shape`, and its indices, checked or asserted. */
function checked(graph: Graph, name: string, updates: Operand, indices: Operand, shape: readonly number[]): [Operand, ScatterLayout] {
  const {sliceRank, numUpdates, sliceSize, outputSize} =
      backend_util.calculateShapes(updates as unknown as TensorInfo, indices as unknown as TensorInfo, shape as number[]);
  const layout = {batch: 1, limits: shape.slice(0, sliceRank), count: numUpdates, slice: sliceSize};
  if (outputSize === 0) return [indices, layout];
  assertTuplesInRange(indices, shape, sliceRank);
  return [checkedIndices(graph, indices, layout.limits, name), layout];
}

/** Each position in the leading axes `batchShape` of x has bins of its own. */
function bincount(graph: Graph, x: Operand, weights: Operand, batchShape: readonly number[], size: number, isBinary: boolean): Operand {
  const bins = asserting(graph, x, x, [[0, MAX_ELEMENTS]], found => `Bincount: Input x must be non-negative! It has ${found}.`);
  const layout = {batch: product(batchShape), limits: [size], count: product(x.shape.slice(batchShape.length)), slice: 1};
  const sums = weights.value.size > 0 && !isBinary ? scatterAdd(graph, weights, bins, layout) : countTuples(graph, bins, layout);
  return reshape(cast(graph, isBinary ? cast(graph, sums, 'bool') : sums, deviceDType(weights)), [...batchShape, size]);
}

export const SCATTER_KERNELS = [
  kernel<ScatterNdAttrs>(ScatterNd, ({indices, updates}, {shape}, graph) => {
    const sums = reshape(scatterAdd(graph, updates, ...checked(graph, ScatterNd, updates, indices, shape)), shape);
    return updates.dtype === 'bool' ? cast(graph, sums, 'bool') : sums;
  }),
  kernel(TensorScatterUpdate, ({tensor, indices, updates}, _, graph) =>
      scatterUpdate(graph, tensor, updates, ...checked(graph, TensorScatterUpdate, updates, indices, tensor.shape))),
  kernel<SparseToDenseAttrs>(SparseToDense, ({sparseIndices, sparseValues, defaultValue}, {outputShape}, graph) => {
    util.assert(defaultValue.value.size === 1, () => `defaultValue must be a scalar, but has shape [${defaultValue.shape.join()}].`);
    const [indices, layout] = checked(graph, SparseToDense, sparseValues, sparseIndices, outputShape);
    const background = broadcastTo(graph, reshape(defaultValue, []), outputShape);
    return scatterUpdate(graph, background, broadcastTo(graph, sparseValues, [layout.count]), indices, layout);
  }),
  kernel<BincountAttrs>(Bincount, ({x, weights}, {size}, graph) => bincount(graph, x, weights, [], size, false)),
  kernel<DenseBincountAttrs>(DenseBincount, ({x, weights}, {size, binaryOutput = false}, graph) => {
    const rank = x.shape.length;
    util.assert(rank === 1 || rank === 2, () => `Error in denseBincount: input must have rank 1 or 2, but got rank ${rank}.`);
    return bincount(graph, x, weights, x.shape.slice(0, -1), size, binaryOutput);
  }),
];
