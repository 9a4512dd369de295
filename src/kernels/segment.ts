/** Kernels that sum rows by segment id. */
import {
  backend_util, SparseSegmentMean, SparseSegmentSum, UnsortedSegmentSum, type UnsortedSegmentSumAttrs, util,
} from '@tensorflow/tfjs-core';
import {product, sameNumbers} from '../arithmetic';
import type {WebGPUCustomBackend} from '../backend/backend';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand} from '../graph/operand';
import type {NumericArray} from '../graph/value';
import {asserting, checkedIndices} from '../ops/assertions';
import {apply, cast} from '../ops/elementwise';
import {countTuples, scatterAdd} from '../ops/scatter';
import {pad, reshape, scalar, sliceAxis} from '../ops/views';
import {type Inputs, kernel} from './kernel';

/** The output's shape depends on the last id, so that one value is read back if the ids have no host copy. */
function countSegments(segmentIds: Operand, {graph, reader}: WebGPUCustomBackend): number {
  const {size, host} = segmentIds.value;
  if (size === 0) return 0;
  if (host !== null) return (host as NumericArray)[size - 1] + 1;
  const {value: last} = sliceAxis(graph, segmentIds, 0, size - 1, 1);
  graph.hold(last);
  try {
    return (reader.readSync(last) as NumericArray)[0] + 1;
  } finally {
    graph.release(last);
  }
}

/** Checks what has a host copy, in the order of the cpu backend. */
function assertValidSegments(segmentIds: Operand, segments: number, indices: Operand, rows: number): void {
  if (segmentIds.value.size > 0) util.assert(segments > 0, backend_util.getSparseSegmentReductionNegativeSegmentIdsErrorMessage);
  (segmentIds.value.host as NumericArray|null)?.forEach((id, i, ids) => {
    if (ids[i + 1] === id) return;
    if (ids[i + 1] < id) throw new Error(backend_util.getSparseSegmentReductionNonIncreasingSegmentIdsErrorMessage());
    if (id < 0 || id >= segments) throw new Error(backend_util.getSparseSegmentReductionSegmentIdOutOfRangeErrorMessage(id, segments));
  });
  (indices.value.host as NumericArray|null)?.forEach((index, i) => {
    if (index < 0 || index >= rows) throw new Error(backend_util.getSparseSegmentReductionIndicesOutOfRangeErrorMessage(i, index, rows));
  });
}

/** No id may be negative, or less than the one before it. */
function checkedOrder(graph: Graph, ids: Operand, segments: number, name: string): Operand {
  const {size, host} = ids.value;
  if (host !== null) return ids;
  const inRange = checkedIndices(graph, ids, [segments], name);
  const rise = apply(graph, 'Sub', ids, sliceAxis(graph, pad(graph, ids, [[1, 0]]), 0, 0, size));
  return asserting(graph, inRange, rise, [[0, segments]], () =>
      `${name}: ${backend_util.getSparseSegmentReductionNonIncreasingSegmentIdsErrorMessage()}`);
}

/** An integer quotient is rounded towards zero. */
function divide(graph: Graph, sums: Operand, counts: Operand): Operand {
  if (sums.dtype === 'float32') return apply(graph, 'RealDiv', sums, counts);
  const isNegative = apply(graph, 'Less', sums, scalar(graph, 0, 'int32'));
  const bias = apply(graph, 'Multiply', isNegative, apply(graph, 'Sub', counts, scalar(graph, 1, 'int32')));
  return apply(graph, 'FloorDiv', apply(graph, 'Add', sums, bias), counts);
}

function sparseSegmentReduce({data, indices, segmentIds}: Inputs, isMean: boolean, backend: WebGPUCustomBackend): Operand {
  const {graph} = backend;
  const dtype = deviceDType(data);
  util.assert(data.shape.length >= 1, () => 'Data should be at least 1 dimensional but received scalar');
  util.assert(indices.shape.length === 1, () => `Indices should be a vector but received shape ${indices.shape.join()}`);
  util.assert(sameNumbers(indices.shape, segmentIds.shape), () => 'segmentIds and indices should have same size.');
  const [rows, ...sliceShape] = data.shape;
  const segments = countSegments(segmentIds, backend);
  assertValidSegments(segmentIds, segments, indices, rows);
  const layout = {batch: 1, limits: [segments], count: indices.value.size, slice: product(sliceShape)};
  const name = isMean ? SparseSegmentMean : SparseSegmentSum;
  let result = scatterAdd(graph, data, checkedOrder(graph, segmentIds, segments, name), layout,
      checkedIndices(graph, indices, [rows], name));
  if (isMean) result = divide(graph, result, apply(graph, 'Maximum', countTuples(graph, segmentIds, layout), scalar(graph, 1, 'int32')));
  return reshape(cast(graph, result, dtype), [segments, ...sliceShape]);
}

export const SEGMENT_KERNELS = [
  kernel<UnsortedSegmentSumAttrs>(UnsortedSegmentSum, ({x, segmentIds}, {numSegments}, graph) => {
    const rank = segmentIds.shape.length;
    util.assert(numSegments >= 0, () => `numSegments must not be negative, but is ${numSegments}.`);
    util.assert(sameNumbers(segmentIds.shape, x.shape.slice(0, rank)), () =>
        `The shape of segmentIds, [${segmentIds.shape.join()}], must be a prefix of the shape of x, [${x.shape.join()}].`);
    const sliceShape = x.shape.slice(rank);
    const layout = {batch: 1, limits: [numSegments], count: segmentIds.value.size, slice: product(sliceShape)};
    return reshape(scatterAdd(graph, x, segmentIds, layout), [numSegments, ...sliceShape]);
  }),
  kernel(SparseSegmentSum, (inputs, _, __, backend) => sparseSegmentReduce(inputs, false, backend)),
  kernel(SparseSegmentMean, (inputs, _, __, backend) => sparseSegmentReduce(inputs, true, backend)),
];
