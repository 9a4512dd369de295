/** Kernels that rearrange, repeat or join elements. They take every dtype. */
import {
  backend_util, BatchToSpaceND, type BatchToSpaceNDAttrs, Concat, type ConcatAttrs, DepthToSpace, type DepthToSpaceAttrs, ExpandDims,
  type ExpandDimsAttrs, FlipLeftRight, Identity, MirrorPad, type MirrorPadAttrs, Pack, type PackAttrs, PadV2, type PadV2Attrs, Reshape,
  type ReshapeAttrs, Reverse, type ReverseAttrs, Slice, slice_util, type SliceAttrs, SpaceToBatchND, type SpaceToBatchNDAttrs, SplitV,
  type SplitVAttrs, StridedSlice, type StridedSliceAttrs, type TensorInfo, Tile, type TileAttrs, Transpose, type TransposeAttrs, Unpack,
  type UnpackAttrs, util,
} from '@tensorflow/tfjs-core';
import {product, range} from '../arithmetic';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {memoize} from '../memoize';
import {concat} from '../ops/concat';
import {
  applyLayout, type Layout, pad, padLayout, reshape, slice, sliceAxis, sliceLayout, tile, transpose, transposeLayout,
} from '../ops/views';
import {now, pinned} from '../symbolic/derived';
import {type Dim, type Dims, sameDims, subtract} from '../symbolic/dim';
import {kernel, listOf, symbolicKernel, UNARY} from './kernel';

type Shape = readonly number[];

/** Core's shape helpers ask for a tensor, and read only its shape. */
function shapeHolder({shape}: Pick<Operand, 'shape'>): TensorInfo {
  return {dataId: {}, shape: shape as number[], dtype: 'float32'};
}

/** A view trusts its map, so whatever goes into one is checked here unless core has checked it. */
function assertIntegers(what: string, numbers: readonly number[], least = -Infinity): void {
  util.assert(numbers.every(number => Number.isInteger(number) && number >= least), () =>
      `Error in ${what} must be integers${least === -Infinity ? '' : ` of at least ${least}`}, but got [${numbers.join()}].`);
}

function expandDims<D extends Dim>(x: Operand<D>, dim: number): Operand<D> {
  const rank = x.shape.length;
  util.assert(dim >= -(rank + 1) && dim <= rank, () => `Axis must be in the interval [${-(rank + 1)}, ${rank}]`);
  const axis = dim < 0 ? rank + dim + 1 : dim;
  return reshape(x, [...x.shape.slice(0, axis), 1 as D, ...x.shape.slice(axis)]);
}

function reverse<D extends Dim>(graph: Graph, x: Operand<D>, axes: readonly number[]): Operand<D> {
  const begin = x.shape.map((size, axis) => axes.includes(axis) ? subtract(size, 1) : 0);
  return slice(graph, x, begin, x.shape, x.shape.map((_, axis) => axes.includes(axis) ? -1 : 1));
}

function mirrorPad(graph: Graph, x: Operand, {paddings, mode}: MirrorPadAttrs): Operand {
  assertIntegers('mirrorPad: paddings', paddings.flat(), 0);
  const skip = mode === 'reflect' ? 1 : 0;
  return paddings.reduce((padded, [before, after], axis) => {
    const edge = (start: number, length: number): Operand => reverse(graph, sliceAxis(graph, padded, axis, start, length), [axis]);
    return concat(graph, [edge(skip, before), padded, edge(x.shape[axis] - skip - after, after)], axis);
  }, x);
}

function stridedSlice(graph: Graph, x: Operand, attrs: StridedSliceAttrs): Operand {
  const {begin, strides, finalShape, end} = slice_util.sliceInfo(
      x.shape as number[], attrs.begin, attrs.end, attrs.strides, attrs.beginMask, attrs.endMask, attrs.ellipsisMask,
      attrs.newAxisMask, attrs.shrinkAxisMask);
  assertIntegers('stridedSlice: begin, end and strides', [...begin, ...end, ...strides]);
  const sizes = product(finalShape) === 0 ? x.shape.map(() => 0) : slice_util.computeOutShape(begin, end, strides);
  return reshape(slice(graph, x, begin, sizes, strides), finalShape);
}

// A model calls these with the same few arguments again and again, so each is checked and worked out once.
const describeTranspose = memoize((shape: Dims, perm: Shape): Layout<Dim> => {
  util.assert(new Set(perm).size === shape.length, () => `Error in transpose: [${perm.join()}] is not a permutation.`);
  assertIntegers('transpose: perm', perm, 0);
  return transposeLayout(shape, perm);
});

const describeSlice = memoize((shape: Shape, from: SliceAttrs['begin'], sizes: SliceAttrs['size']): Layout => {
  const [begin, size] = slice_util.parseSliceParams(shapeHolder({shape}), from, sizes);
  slice_util.assertParamsValid(shapeHolder({shape}), begin, size);
  assertIntegers('slice: begin and size', [...begin, ...size], 0);
  return sliceLayout(shape, begin, size);
});

const describePad = memoize((shape: Shape, paddings: readonly Shape[]): Layout => {
  util.assert(paddings.length === shape.length, () => `Error in pad: got ${paddings.length} paddings for rank ${shape.length}.`);
  assertIntegers('pad: paddings', paddings.flat());
  return padLayout(shape, paddings);
});

export const SHAPE_KERNELS = [
  symbolicKernel(Identity, ({x}) => x, UNARY),
  kernel<ReshapeAttrs>(Reshape, ({x}, {shape}) => {
    const inferred = util.inferFromImplicitShape(shape, x.value.size);
    util.assert(product(inferred) === x.value.size, () =>
        `The new shape (${inferred.join()}) has ${product(inferred)} elements and the old shape (${x.shape.join()}) has ${x.value.size}.`);
    return reshape(x, inferred);
  }, UNARY),
  symbolicKernel<ExpandDimsAttrs>(ExpandDims, ({input}, {dim}) => expandDims(input, dim)),
  symbolicKernel<TransposeAttrs>(Transpose, ({x}, {perm}, graph) => applyLayout(graph, x, describeTranspose(x.shape, perm)), UNARY),
  kernel<SliceAttrs>(Slice, ({x}, {begin, size}, graph) => applyLayout(graph, x, describeSlice(x.shape, begin, size)), UNARY),
  kernel<StridedSliceAttrs>(StridedSlice, ({x}, attrs, graph) => stridedSlice(graph, x, attrs)),
  symbolicKernel<ReverseAttrs>(Reverse, ({x}, {dims}, graph) => reverse(graph, x, util.parseAxisParam(dims, x.shape as number[]))),
  kernel(FlipLeftRight, ({image}, _, graph) => reverse(graph, image, [2])),
  kernel<TileAttrs>(Tile, ({x}, {reps}, graph) => {
    assertIntegers('tile: reps', reps, 0);
    return tile(graph, x, reps);
  }),
  kernel<PadV2Attrs>(PadV2, ({x}, {paddings, constantValue}, graph) =>
      applyLayout(graph, x, describePad(x.shape, paddings), constantValue), UNARY),
  kernel<MirrorPadAttrs>(MirrorPad, ({x}, attrs, graph) => mirrorPad(graph, x, attrs)),
  symbolicKernel<SplitVAttrs>(SplitV, ({x}, attrs, graph) => {
    const [axis] = util.parseAxisParam(attrs.axis, x.shape as number[]);
    const shape = x.shape.map((size, i) => i === axis ? pinned(size) : now(size));
    const lengths = backend_util.prepareSplitSize(shapeHolder({shape}), attrs.numOrSizeSplits, axis);
    assertIntegers('split: sizes', lengths, 0);
    let end = 0;
    return lengths.map(length => sliceAxis(graph, x, axis, (end += length) - length, length));
  }),
  symbolicKernel<UnpackAttrs>(Unpack, ({value}, attrs, graph) => {
    const [axis] = util.parseAxisParam(attrs.axis, value.shape as number[]);
    const shape = value.shape.filter((_, i) => i !== axis);
    return range(pinned(value.shape[axis])).map(i => reshape(sliceAxis(graph, value, axis, i, 1), shape));
  }),
  symbolicKernel<ConcatAttrs>(Concat, (inputs, attrs, graph) => {
    const parts = listOf(inputs);
    const [axis] = util.parseAxisParam(attrs.axis, parts[0].shape as number[]);
    const others = ({shape}: Operand<Dim>): Dims => shape.map((size, i) => i === axis ? 0 : size);
    // Core words the error.
    if (!(axis < parts[0].shape.length) || parts.some(part => !sameDims(others(part), others(parts[0])))) {
      backend_util.assertParamsConsistent(parts.map(part => part.shape.map(now)), axis);
    }
    return concat(graph, parts, axis);
  }),
  symbolicKernel<PackAttrs>(Pack, (inputs, {axis}, graph) => {
    const parts = listOf(inputs);
    for (const {shape, dtype} of parts) {
      if (!sameDims(parts[0].shape, shape)) {
        util.assertShapesMatch(parts[0].shape.map(now), shape.map(now), 'All tensors passed to stack must have matching shapes');
      }
      util.assert(dtype === parts[0].dtype, () => 'All tensors passed to stack must have matching dtypes');
    }
    return concat(graph, parts.map(part => expandDims(part, axis)), axis < 0 ? axis + parts[0].shape.length + 1 : axis);
  }),
  kernel<SpaceToBatchNDAttrs>(SpaceToBatchND, ({x}, {blockShape, paddings}, graph) => {
    assertIntegers('spaceToBatchND: blockShape', blockShape, 1);
    assertIntegers('spaceToBatchND: paddings', paddings.flat());
    const padded = pad(graph, x, x.shape.map((_, axis) => paddings[axis - 1] ?? [0, 0]));
    const [shape, blocks] = [padded.shape as number[], product(blockShape)];
    const split = backend_util.getReshaped(shape, blockShape, blocks, false);
    const moved = transpose(graph, reshape(padded, split), backend_util.getPermuted(split.length, blockShape.length, false));
    return reshape(moved, backend_util.getReshapedPermuted(shape, blockShape, blocks, false));
  }),
  kernel<BatchToSpaceNDAttrs>(BatchToSpaceND, ({x}, {blockShape, crops}, graph) => {
    assertIntegers('batchToSpaceND: blockShape', blockShape, 1);
    assertIntegers('batchToSpaceND: crops', crops.flat(), 0);
    const [shape, blocks] = [x.shape as number[], product(blockShape)];
    const split = backend_util.getReshaped(shape, blockShape, blocks);
    const whole = backend_util.getReshapedPermuted(shape, blockShape, blocks);
    const moved = reshape(transpose(graph, reshape(x, split), backend_util.getPermuted(split.length, blockShape.length)), whole);
    const cropOf = (axis: number): number[] => crops[axis - 1] ?? [0, 0];
    const cropped = whole.map((size, axis) => size - cropOf(axis)[0] - cropOf(axis)[1]);
    util.assertNonNegativeIntegerDimensions(cropped);
    return slice(graph, moved, whole.map((_, axis) => cropOf(axis)[0]), cropped);
  }),
  kernel<DepthToSpaceAttrs>(DepthToSpace, ({x}, {blockSize: block, dataFormat}, graph) => {
    assertIntegers('depthToSpace: blockSize', [block], 1);
    if (dataFormat === 'NCHW') {
      const [batch, depth, height, width] = x.shape;
      const split = reshape(x, [batch, block, block, depth / block ** 2, height, width]);
      return reshape(transpose(graph, split, [0, 3, 4, 1, 5, 2]), [batch, depth / block ** 2, height * block, width * block]);
    }
    const [batch, height, width, depth] = x.shape;
    const split = reshape(x, [batch, height, width, block, block, depth / block ** 2]);
    return reshape(transpose(graph, split, [0, 1, 3, 2, 4, 5]), [batch, height * block, width * block, depth / block ** 2]);
  }),
];
