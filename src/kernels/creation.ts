/** Kernels that make constant, evenly spaced, one-hot and diagonal tensors. */
import {
  Diag, Fill, type FillAttrs, LinSpace, type LinSpaceAttrs, OneHot, type OneHotAttrs, OnesLike, Range, type RangeAttrs, util, ZerosLike,
} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {operand} from '../graph/operand';
import {apply} from '../ops/elementwise';
import {sequence} from '../ops/sequence';
import {fill, pad, reshape, scalar, slice} from '../ops/views';
import {type Kernel, kernel, symbolicKernel} from './kernel';

function likeKernel(name: string, number: number): Kernel {
  return symbolicKernel(name, ({x}, _, graph) => {
    if (x.dtype === 'string') throw new Error(`${name} is not supported for string tensors`);
    return fill(graph, x.shape, number, x.dtype);
  });
}

/** As on the cpu backend, the default step of 1 counts down when it has to. */
function countAndStep({start, stop, step}: RangeAttrs): [count: number, step: number] {
  const count = Math.ceil((stop - start) / step);
  util.assert(Number.isFinite(count), () => `Error in range: cannot count from ${start} to ${stop} in steps of ${step}.`);
  return stop < start && step === 1 ? [Math.abs(count), -1] : [Math.max(count, 0), step];
}

export const CREATION_KERNELS = [
  kernel<FillAttrs>(Fill, (_, attrs, graph) => {
    const {shape, value} = attrs;
    const dtype = attrs.dtype ?? util.inferDtype(value);
    if (dtype !== 'string') return fill(graph, shape, Number(value), dtype);
    return operand(graph.fromHost(new Array<Uint8Array>(product(shape)).fill(util.encodeString(String(value))), dtype), shape);
  }),
  likeKernel(ZerosLike, 0),
  likeKernel(OnesLike, 1),
  kernel<RangeAttrs>(Range, (_, attrs, graph) => {
    const {start, dtype} = attrs;
    util.assert(dtype === 'float32' || dtype === 'int32', () => `Error in range: dtype must be float32 or int32, not ${dtype}.`);
    const [count, step] = countAndStep(attrs);
    return dtype === 'int32' ? sequence(graph, count, start | 0, step | 0, dtype) : sequence(graph, count, start, step, dtype);
  }),
  kernel<LinSpaceAttrs>(LinSpace, (_, {start, stop, num}, graph) => {
    util.assert(Number.isInteger(num), () => `Error in linspace: num must be an integer, not ${num}.`);
    return sequence(graph, num, start, num > 1 ? (stop - start) / (num - 1) : 0, 'float32');
  }),
  kernel<OneHotAttrs>(OneHot, ({indices}, {depth, onValue, offValue, dtype}, graph) => {
    if (dtype === 'string' || dtype === 'complex64') throw new Error(`OneHot does not support ${dtype} tensors.`);
    util.assert(Number.isInteger(depth), () => `Error in oneHot: depth must be an integer, not ${depth}.`);
    const isHot = apply(graph, 'Equal', reshape(indices, [...indices.shape, 1]), sequence(graph, depth, 0, 1, 'int32'));
    return apply(graph, 'Select', isHot, scalar(graph, onValue, dtype), scalar(graph, offValue, dtype));
  }),
  kernel(Diag, ({x}, _, graph) => {
    // With `size` zeros after each element, the next one lands a row down and a column on.
    const {size} = x.value;
    const spaced = reshape(pad(graph, reshape(x, [size, 1]), [[0, 0], [0, size]]), [size * (size + 1)]);
    return reshape(slice(graph, spaced, [0], [size * size]), [...x.shape, ...x.shape]);
  }),
];
