/** A value with the shape it is read in: what kernels take and return. Operands need no disposal. */
import type {DataType} from '@tensorflow/tfjs-core';
import {type Meaning, meaning, type TensorType} from '../compiler/operation';
import type {AttrsOf, MeaningName} from '../compiler/select/meanings';
import type {DeviceDType} from '../wgsl/syntax';
import type {Graph} from './graph';
import type {Value} from './value';

export interface Operand {
  /** The elements, or their real parts. */
  readonly value: Value;
  /** The imaginary parts of a complex64 operand. */
  readonly imag: Value|null;
  readonly shape: readonly number[];
  readonly dtype: DataType;
}

export function operand(value: Value, shape: readonly number[]): Operand {
  return {value, imag: null, shape, dtype: value.dtype};
}

export function complexOperand(real: Value, imag: Value, shape: readonly number[]): Operand {
  return {value: real, imag, shape, dtype: 'complex64'};
}

/** Throws for the dtypes that no shader can take. */
export function deviceDType({dtype}: Pick<Operand, 'dtype'>): DeviceDType {
  if (dtype === 'string' || dtype === 'complex64') throw new Error(`This operation does not support ${dtype} tensors.`);
  return dtype;
}

export function typeOf(x: Operand): TensorType {
  return {shape: x.shape, dtype: deviceDType(x)};
}

/** For a meaning that the caller has remembered, which is quicker than `addNode`. */
export function addMeaning(graph: Graph, operation: Meaning, inputs: readonly Operand[]): Operand {
  return operand(graph.add(operation, inputs.map(input => input.value), operation.size, operation.result.dtype), operation.result.shape);
}

/** Adds a node that has this meaning, and a result of this shape and dtype. Nothing runs yet. */
export function addNode<Name extends MeaningName>(
    graph: Graph, name: Name, attrs: AttrsOf<Name>, inputs: readonly Operand[], shape: readonly number[], dtype: DeviceDType): Operand {
  return addMeaning(graph, meaning(name, attrs, inputs.map(typeOf), {shape, dtype}), inputs);
}
