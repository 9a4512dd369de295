/**
 * The TF.js ops that take sizes, for sizes that may be symbols. With plain numbers they are the standard ops, on any backend. An
 * operator learns a tensor's sizes only from `dimsOf`: `tensor.shape` has the present numbers, and a recording would keep those.
 */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import '../../loader_kernels';
import {Derived, isSymbolic, pinned} from '../../symbolic/derived';
import {type Dim, type Dims, equal, identicalDims, productOf} from '../../symbolic/dim';

export type DType = 'float32'|'int32'|'bool';
export type NumberArray = Float32Array|Int32Array|Uint8Array;

function symbolsIn({dataId}: tf.Tensor): Dims|null {
  return (dataId as {dims?: Dims|null}).dims ?? null;
}

export function dimsOf(x: tf.Tensor): Dims {
  // eslint-disable-next-line local/no-tensor-sizes
  return symbolsIn(x) ?? x.shape;
}

/** A recording then holds only for these sizes. */
export function shapeOf(x: tf.Tensor): number[] {
  return [...pinned(dimsOf(x))];
}

export function isEmpty(x: tf.Tensor): boolean {
  return equal(productOf(dimsOf(x)), 0);
}

/** Null where nothing has symbols, and the standard op will do. */
function symbolic(kernel: string, inputs: tf.NamedTensorMap, attrs: object): tf.Tensor|null {
  const hasSymbols = isSymbolic(attrs) || Object.values(inputs).some(symbolsIn);
  return hasSymbols ? tf.engine().runKernel(kernel, inputs, attrs as tf.NamedAttrMap) as tf.Tensor : null;
}

/** No size is -1. */
export function reshapeTensor(x: tf.Tensor, shape: Dims): tf.Tensor {
  return symbolic('ReshapeDims', {x}, {shape}) ?? tf.reshape(x, shape as number[]);
}

/** `shape` elements from `begin` on. Steps may be negative, and default to 1. */
export function sliceTensor(x: tf.Tensor, begin: Dims, shape: Dims, steps: readonly number[] = shape.map(() => 1)): tf.Tensor {
  if (equal(productOf(shape), 0)) return fillTensor(shape, 0, x.dtype as DType);
  return symbolic('SliceDims', {x}, {begin, shape, steps}) ?? plainSlice(x, begin as number[], shape as number[], steps);
}

function plainSlice(x: tf.Tensor, begin: number[], shape: number[], steps: readonly number[]): tf.Tensor {
  const spans = shape.map((size, axis) => (size - 1) * Math.abs(steps[axis]) + 1);
  const first = begin.map((start, axis) => steps[axis] < 0 ? start - spans[axis] + 1 : start);
  const ascending = identicalDims(shape, dimsOf(x)) ? x :
      identicalDims(shape, spans)                   ? tf.slice(x, first, spans) :
          tf.stridedSlice(x, first, first.map((start, axis) => start + spans[axis]), steps.map((step, axis) =>
              shape[axis] === 1 ? 1 : Math.abs(step)));
  const reversed = range(shape.length).filter(axis => steps[axis] < 0);
  return reversed.length > 0 ? tf.reverse(ascending, reversed) : ascending;
}

export function tileTensor(x: tf.Tensor, repeats: Dims): tf.Tensor {
  return symbolic('TileDims', {x}, {repeats}) ?? tf.tile(x, repeats as number[]);
}

/** `amounts` has what comes before and after each axis, and none is negative. */
export function padTensor(x: tf.Tensor, amounts: readonly Dims[], padding: Dim = 0): tf.Tensor {
  return symbolic('PadDims', {x}, {amounts, padding}) ?? tf.pad(x, amounts as [number, number][], padding as number);
}

export function fillTensor(shape: Dims, value: Dim, dtype: DType = 'float32'): tf.Tensor {
  return symbolic('FillDims', {}, {shape, value, dtype}) ?? tf.fill(shape as number[], value as number, dtype);
}

/** 0 to count - 1. */
export function rangeTensor(count: Dim, dtype: 'float32'|'int32' = 'int32'): tf.Tensor {
  return symbolic('RangeDims', {}, {count, dtype}) ?? tf.range(0, count as number, 1, dtype);
}

/** Each replay passes the numbers anew: one in the uniform block, and several in a buffer. */
export function listTensor(numbers: Dims, shape: readonly number[], dtype: DType): tf.Tensor {
  return symbolic('ListDims', {}, {numbers, shape, dtype}) ?? tf.tensor(numbers as number[], shape as number[], dtype);
}

export function scalarTensor(number: Dim, dtype: DType = 'float32'): tf.Tensor {
  return listTensor([number], [], dtype);
}

/** A table that JavaScript computes from sizes, with `derive`. It is not empty, and is uploaded again whenever they change. */
export function tableTensor(elements: NumberArray|Derived<NumberArray>, shape: Dims, dtype: DType): tf.Tensor {
  return (elements instanceof Derived ? symbolic('TableDims', {}, {elements, shape, dtype}) : null) ??
      tf.tensor(elements as NumberArray, [...pinned(shape)], dtype);
}

/** The `k` largest along the last axis, in order, and their places. */
export function topK(x: tf.Tensor, k: Dim): tf.Tensor[] {
  return symbolic('TopK', {x}, {k, sorted: true}) as unknown as tf.Tensor[]|null ?? Object.values(tf.topk(x, k as number, true));
}

/** Where the limits are equal, `tf.clipByValue` fills a tensor of plain sizes. */
export function clipTensor(x: tf.Tensor, least: number, most: number): tf.Tensor {
  // eslint-disable-next-line no-restricted-properties
  return least === most ? fillTensor(dimsOf(x), least, x.dtype as DType) : tf.clipByValue(x, least, most);
}

/** `tf.where` broadcasts by plain numbers. */
export function where(condition: tf.Tensor, a: tf.Tensor|number, b: tf.Tensor|number): tf.Tensor {
  const [t, e] = [a, b].map(each => typeof each === 'number' ? tf.scalar(each) : each);
  // eslint-disable-next-line no-restricted-properties
  return symbolic('SelectDims', {condition, t, e}, {}) ?? tf.where(condition, t, e);
}
