/** A kernel for each row of the elementwise table, and those built from rows. */
import {AddN, Cast, type CastAttrs} from '@tensorflow/tfjs-core';
import {clamp} from '../arithmetic';
import {ELEMENTWISE_OPS, type ElementwiseName, type ElementwiseOp} from '../wgsl/elementwise_ops';
import type {DeviceDType} from '../wgsl/syntax';
import {type Kernel, kernel, listOf} from './kernel';
import {apply, cast} from './ops/elementwise';
import {scalar} from './ops/views';

function tableKernel(name: ElementwiseName, {inputs: names = [], attrs: attrNames = [], int}: ElementwiseOp): Kernel {
  return kernel<Record<string, number>>(name, (inputs, attrs, graph) => {
    const operands = names.map(input => inputs[input]);
    const isInt = int !== undefined && operands[0].dtype !== 'float32';
    for (const attr of attrNames) {
      operands.push(isInt ? scalar(graph, clamp(attrs[attr], -(2 ** 31), 2 ** 31 - 1), 'int32') : scalar(graph, attrs[attr]));
    }
    return apply(graph, name, ...operands);
  });
}

export const ELEMENTWISE_KERNELS = [
  ...Object.entries<ElementwiseOp>(ELEMENTWISE_OPS).filter(([, op]) => op.inputs).map(([name, op]) => tableKernel(name as ElementwiseName, op)),
  kernel(AddN, (inputs, _, graph) => listOf(inputs).reduce((sum, next) => apply(graph, 'Add', sum, next))),
  kernel<CastAttrs>(Cast, ({x}, {dtype}, graph) => x.dtype === dtype ? x : cast(graph, x, dtype as DeviceDType)),
];
