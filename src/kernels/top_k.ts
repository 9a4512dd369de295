/** The k largest elements of each row, always in order. */
import {TopK, type TopKAttrs, util} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {addNode, deviceDType} from '../graph/operand';
import {kernel} from './kernel';
import {gather} from './ops/gather';
import {fill, reshape} from './ops/views';

export const TOP_K_KERNELS = [
  kernel<TopKAttrs>(TopK, ({x}, {k}, graph) => {
    const [outerShape, length] = [x.shape.slice(0, -1), x.shape[x.shape.length - 1]];
    util.assert(Number.isInteger(k) && k >= 0 && k <= length, () => `topk: k must be an integer in [0, ${length}] but got ${k}`);
    const [rows, shape] = [product(outerShape), [...outerShape, k]];
    if (rows * k === 0) return [fill(graph, shape, 0, deviceDType(x)), fill(graph, shape, 0, 'int32')];
    const indices = addNode(graph, 'topIndices', {rows, length, k}, [x], [rows, k], 'int32');
    const values = gather(graph, x, indices, {batch: rows, outer: 1, limits: [length], count: k, slice: 1});
    return [reshape(values, shape), reshape(indices, shape)];
  }),
];
