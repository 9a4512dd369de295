/** Kernels that pick slices by index, and the search for indices. */
import {gatherV2Config} from '@tensorflow/tfjs-backend-cpu/dist/kernels/GatherV2';
import {
  backend_util, GatherNd, GatherV2, type GatherV2Attrs, SearchSorted, type SearchSortedAttrs, type Tensor, util,
} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {addNode, type Operand} from '../graph/operand';
import {assertTuplesInRange, findBadTuple, gather} from '../ops/gather';
import {guardIndices} from '../ops/guards';
import {belongsOnHost, runOnHost} from '../ops/host';
import {fill, reshape} from '../ops/views';
import {kernel} from './kernel';

/** Core's shape helpers ask for a tensor, and read only its shape and dtype. */
function asTensor(x: Operand): Tensor {
  return x as unknown as Tensor;
}

export const GATHER_KERNELS = [
  kernel<GatherV2Attrs>(GatherV2, ({x, indices}, attrs, graph, backend) => {
    const [axis] = util.parseAxisParam(attrs.axis, x.shape as number[]);
    const {batchSize: batch, outerSize: outer, dimSize, sliceSize: slice, outputShape} =
        backend_util.segment_util.collectGatherOpShapeInfo(asTensor(x), asTensor(indices), axis, attrs.batchDims ?? 0);
    const bad = findBadTuple(indices, [dimSize]);
    if (bad !== null) throw new Error(`GatherV2: the index value ${bad[0]} is not in [0, ${dimSize - 1}]`);
    const size = product(outputShape);
    // The converter gathers from shapes, and reads the result synchronously.
    if (size > 0 && x.value.host !== null && indices.value.host !== null && belongsOnHost(Math.max(size, x.value.size), x.dtype)) {
      return runOnHost(gatherV2Config, {x, indices}, attrs, backend);
    }
    const count = indices.value.size / Math.max(batch, 1);
    const guarded = guardIndices(graph, indices, [dimSize], GatherV2);
    return reshape(gather(graph, x, guarded, {batch, outer, limits: [dimSize], count, slice}), outputShape);
  }),
  kernel(GatherNd, ({params, indices}, _, graph) => {
    const [shape, count, slice, {length: depth}] = backend_util.prepareAndValidate(asTensor(params), asTensor(indices));
    assertTuplesInRange(indices, params.shape, depth);
    const limits = params.shape.slice(0, depth);
    const guarded = guardIndices(graph, indices, limits, GatherNd);
    return reshape(gather(graph, params, guarded, {batch: 1, outer: 1, limits, count, slice}), shape);
  }),
  kernel<SearchSortedAttrs>(SearchSorted, ({sortedSequence, values}, {side}, graph) => {
    if (sortedSequence.value.size === 0) return fill(graph, values.shape, 0, 'int32');
    return addNode(graph, 'searchSorted', side, [sortedSequence, values], values.shape, 'int32');
  }),
];
