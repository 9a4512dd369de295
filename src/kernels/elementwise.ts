/** A kernel for each row of the elementwise table, those built from rows, and those that join and part complex tensors. */
import {AddN, Cast, type CastAttrs, Complex, ComplexAbs, Imag, Pow, Real, Select} from '@tensorflow/tfjs-core';
import {clamp} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand} from '../graph/operand';
import {applyToParts, complex, imagPart, multiplyComplex, realPart} from '../ops/complex';
import {apply, cast, pow, select} from '../ops/elementwise';
import {reshape, scalar} from '../ops/views';
import type {Dim} from '../symbolic/dim';
import {ELEMENTWISE_OPS, type ElementwiseName, type ElementwiseOp} from '../wgsl/elementwise_ops';
import {type Kernel, kernel, listOf, READERS, symbolicKernel, UNARY} from './kernel';

const COMPLEX_OPS: Partial<Record<ElementwiseName, (graph: Graph, ...operands: Operand<Dim>[]) => Operand<Dim>>> = {
  Add: (graph, a, b) => applyToParts(graph, 'Add', a, b),
  Sub: (graph, a, b) => applyToParts(graph, 'Sub', a, b),
  Neg: (graph, x) => applyToParts(graph, 'Neg', x),
  Multiply: multiplyComplex,
};

function isComplex(x: Operand<Dim>): boolean {
  return x.imag !== null;
}

export function tableKernel(name: ElementwiseName, names: readonly string[]): Kernel {
  const {attrs: attrNames = [], int, keepsDType}: ElementwiseOp = ELEMENTWISE_OPS[name];
  const complexOp = COMPLEX_OPS[name];
  const read = Object.entries(READERS).find(([key]) => key === names.join())?.[1];
  return symbolicKernel<Record<string, number>>(name, (inputs, attrs, graph) => {
    const operands = read === READERS.x ? [inputs.x] : read === READERS['a,b'] ? [inputs.a, inputs.b] : names.map(key => inputs[key]);
    if (complexOp !== undefined && operands.some(isComplex)) return complexOp(graph, ...operands);
    const isInt = int !== undefined && operands[0].dtype !== 'float32';
    for (const attr of attrNames) {
      operands.push(isInt ? scalar(graph, clamp(attrs[attr], -(2 ** 31), 2 ** 31 - 1), 'int32') : scalar(graph, attrs[attr]));
    }
    const result = apply(graph, name, ...operands);
    return keepsDType ? cast(graph, result, deviceDType(operands[0])) : result;
  }, {read});
}

export const ELEMENTWISE_KERNELS = [
  ...Object.entries<ElementwiseOp>(ELEMENTWISE_OPS)
      .flatMap(([name, {inputs}]) => inputs === undefined ? [] : tableKernel(name as ElementwiseName, inputs)),
  symbolicKernel(AddN, (inputs, _, graph) =>
      listOf(inputs).reduce((sum, next) => isComplex(sum) ? applyToParts(graph, 'Add', sum, next) : apply(graph, 'Add', sum, next))),
  symbolicKernel(Pow, ({a, b}, _, graph) => pow(graph, a, b)),
  symbolicKernel(Select, ({condition, t, e}, _, graph) => {
    // A vector of conditions chooses whole rows.
    const choosesRows = condition.shape.length === 1 && t.shape.length > 1;
    const chooser = choosesRows ? reshape(condition, t.shape.map((_, axis) => axis === 0 ? condition.shape[0] : 1)) : condition;
    return select(graph, chooser, t, e);
  }),
  symbolicKernel<CastAttrs>(Cast, ({x}, {dtype}, graph) => {
    if (x.dtype === dtype) return x;
    if (dtype === 'string') throw new Error('Only strings can be cast to strings.');
    return dtype === 'complex64' ? complex(graph, x, imagPart(graph, x)) : cast(graph, realPart(x), dtype);
  }, UNARY),
];

export const COMPLEX_KERNELS = [
  symbolicKernel(Complex, ({real, imag}, _, graph) => complex(graph, real, imag)),
  symbolicKernel(Real, ({input}) => realPart(input)),
  symbolicKernel(Imag, ({input}, _, graph) => imagPart(graph, input)),
  kernel(ComplexAbs, ({x}, _, graph) => apply(graph, 'Hypot', realPart(x), imagPart(graph, x))),
];
