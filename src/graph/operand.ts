/** A value with the shape it is read in: what kernels take and return. Operands need no disposal. */
import type {DataType} from '@tensorflow/tfjs-core';
import {type Meaning, meaning, sizesOf} from '../compiler/operation';
import type {TensorType} from '../compiler/primitive';
import type {AttrsOf, MeaningName} from '../compiler/select/meanings';
import {type Dim, productOf, type Symbolic} from '../symbolic/dim';
import type {DeviceDType} from '../wgsl/syntax';
import type {Graph} from './graph';
import type {Value} from './value';

/** Only code that takes an `Operand<Dim>` can follow sizes that are symbols. Any other gets them pinned. */
export interface Operand<D extends Dim = number> {
  /** The elements, or their real parts. */
  readonly value: Value;
  /** The imaginary parts of a complex64 operand. */
  readonly imag: Value|null;
  readonly shape: readonly D[];
  readonly dtype: DataType;
}

export function operand<D extends Dim = number>(value: Value, shape: readonly D[]): Operand<D> {
  return {value, imag: null, shape, dtype: value.dtype};
}

export function complexOperand<D extends Dim = number>(real: Value, imag: Value, shape: readonly D[]): Operand<D> {
  return {value: real, imag, shape, dtype: 'complex64'};
}

/** Throws for the dtypes that no shader can take. */
export function deviceDType({dtype}: Pick<Operand, 'dtype'>): DeviceDType {
  if (dtype === 'string' || dtype === 'complex64') throw new Error(`This operation does not support ${dtype} tensors.`);
  return dtype;
}

export function typeOf<D extends Dim>(x: Operand<D>): TensorType<D> {
  return {shape: x.shape, dtype: deviceDType(x)};
}

/** For a meaning that the caller has remembered, which is quicker than `addNode`. */
export function addMeaning<D extends Dim>(graph: Graph, operation: Meaning, inputs: readonly Operand<D>[]): Operand<D> {
  const {shape, dtype} = sizesOf(operation).result;
  const size = operation.lifted === null ? operation.size : productOf(shape);
  return operand(graph.add(operation, inputs.map(input => input.value), size, dtype), shape as readonly D[]);
}

/** Adds a node that has this meaning, and a result of this shape and dtype. Nothing runs yet. */
export function addNode<Name extends MeaningName, D extends Dim = number>(
    graph: Graph, name: Name, attrs: Symbolic<AttrsOf<Name>>, inputs: readonly Operand<D>[], shape: readonly D[],
    dtype: DeviceDType): Operand<D> {
  return addMeaning(graph, meaning(name, attrs, inputs.map(typeOf), {shape, dtype}), inputs);
}
