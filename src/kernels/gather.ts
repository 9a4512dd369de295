/** Kernels that pick slices by index, and the search for indices. */
import {gatherV2Config} from '@tensorflow/tfjs-backend-cpu/dist/kernels/GatherV2';
import {
  backend_util, GatherNd, GatherV2, type GatherV2Attrs, SearchSorted, type SearchSortedAttrs, type Tensor, util,
} from '@tensorflow/tfjs-core';
import {addNode, type Operand} from '../graph/operand';
import {checkedIndices} from '../ops/assertions';
import {assertTuplesInRange, findBadTuple, gather} from '../ops/gather';
import {belongsOnHost, runOnHost} from '../ops/host';
import {fill, reshape} from '../ops/views';
import {now, pinned} from '../symbolic/derived';
import {type Dim, productOf, sameDims} from '../symbolic/dim';
import {type Inputs, kernel, symbolicKernel} from './kernel';

/** Core's shape helpers ask for a tensor, and read only its shape and dtype. */
function asTensor({shape, dtype}: Operand<Dim>): Tensor {
  return {shape: now(shape), dtype} as unknown as Tensor;
}

export const GATHER_KERNELS = [
  symbolicKernel<GatherV2Attrs>(GatherV2, ({x, indices}, attrs, graph, backend) => {
    const [axis] = util.parseAxisParam(attrs.axis, x.shape as number[]);
    const given = attrs.batchDims ?? 0;
    const batchRank = given < 0 ? given + indices.shape.length : given;
    const [batchShape, places] = [x.shape.slice(0, batchRank), indices.shape.slice(batchRank)];
    // Core words the errors.
    if (!(batchRank >= 0 && batchRank <= axis && sameDims(batchShape, indices.shape.slice(0, batchRank)))) {
      backend_util.segment_util.collectGatherOpShapeInfo(asTensor(x), asTensor(indices), axis, given);
    }
    const limits = [x.shape[axis]];
    const bad = findBadTuple(indices, limits);
    if (bad !== null) throw new Error(`GatherV2: the index value ${bad[0]} is not in [0, ${now(limits[0]) - 1}]`);
    const shape = [...x.shape.slice(0, axis), ...places, ...x.shape.slice(axis + 1)];
    const size = now(productOf(shape));
    // The converter gathers from shapes, and reads the result synchronously.
    if (size > 0 && x.value.host !== null && indices.value.host !== null && belongsOnHost(Math.max(size, x.value.size), x.dtype)) {
      return runOnHost(gatherV2Config, {x, indices} as Inputs, attrs, backend);
    }
    const [batch, outer, count, slice] = [batchShape, x.shape.slice(batchRank, axis), places, x.shape.slice(axis + 1)].map(productOf);
    return reshape(gather(graph, x, checkedIndices(graph, indices, limits, GatherV2), {batch, outer, limits, count, slice}), shape);
  }),
  symbolicKernel(GatherNd, ({params, indices}, _, graph) => {
    const [, , , {length: depth}] = backend_util.prepareAndValidate(asTensor(params), asTensor(indices));
    pinned(indices.shape.at(-1));
    assertTuplesInRange(indices, params.shape, depth);
    const [limits, places, rest] = [params.shape.slice(0, depth), indices.shape.slice(0, -1), params.shape.slice(depth)];
    const layout = {batch: 1, outer: 1, limits, count: productOf(places), slice: productOf(rest)};
    return reshape(gather(graph, params, checkedIndices(graph, indices, limits, GatherNd), layout), [...places, ...rest]);
  }),
  kernel<SearchSortedAttrs>(SearchSorted, ({sortedSequence, values}, {side}, graph) => {
    if (sortedSequence.value.size === 0) return fill(graph, values.shape, 0, 'int32');
    return addNode(graph, 'searchSorted', side, [sortedSequence, values], values.shape, 'int32');
  }),
];
