/** Cumulative sums and products. */
import {Cumprod, Cumsum, type CumsumAttrs, util} from '@tensorflow/tfjs-core';
import {type Kernel, kernel} from './kernel';
import {scan} from './ops/reduce';

function scanKernel(name: string, operator: 'sum'|'product'): Kernel {
  return kernel<CumsumAttrs>(name, ({x}, {axis, exclusive, reverse}, graph) => {
    // A scalar is scanned as a vector of one.
    const [parsed] = util.parseAxisParam(axis, x.shape.length > 0 ? x.shape as number[] : [1]);
    return scan(graph, x, operator, parsed, exclusive, reverse);
  });
}

export const SCAN_KERNELS = [scanKernel(Cumsum, 'sum'), scanKernel(Cumprod, 'product')];
