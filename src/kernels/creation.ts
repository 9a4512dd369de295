/** Kernels that make a tensor from attributes. */
import {Fill, type FillAttrs, OnesLike, util, ZerosLike} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {operand} from '../graph/operand';
import {type Kernel, kernel} from './kernel';
import {fill} from './ops/views';

function likeKernel(name: string, number: number): Kernel {
  return kernel(name, ({x}, _, graph) => {
    if (x.dtype === 'string') throw new Error(`${name} is not supported for string tensors`);
    return fill(graph, x.shape, number, x.dtype);
  });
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
];
