/** Building blocks of the shape arithmetic that stays in JavaScript. */
import {product, range, stridesOf} from '../arithmetic';
import {check, shapeText} from './errors';
import {type DType, MOST_HOST_ELEMENTS, type Shape, Value} from './value';

export function staysOnHost(operands: readonly Value[], resultShape: Shape): boolean {
  return operands.every(({host}) => host !== null) && product(resultShape) <= MOST_HOST_ELEMENTS;
}

export function tabulate(shape: Shape, dtype: DType, element: (coords: number[]) => number): Value {
  const strides = stridesOf(shape);
  const numbers = range(product(shape)).map(index => element(shape.map((size, axis) => Math.floor(index / strides[axis]) % size)));
  return Value.onHost(numbers, shape, dtype);
}

/** The element at `coords`, with broadcasting. */
export function elementAt(x: Value, coords: readonly number[]): number {
  const added = coords.length - x.rank;
  return x.numbers()[x.shape.reduce((index, size, axis) => index * size + (size === 1 ? 0 : coords[added + axis]), 0)];
}

export function integers(numbers: readonly number[], shape: Shape = [numbers.length]): Value {
  return Value.onHost(numbers, shape, 'int32');
}

export function sizesIn(value: Value): Shape {
  const sizes = value.numbers();
  check(sizes.every(size => Number.isInteger(size) && size >= 0), () => `${shapeText(sizes)} is not a list of sizes`);
  return sizes;
}

/** A long list is data, and gets a tensor. */
export function listOf(numbers: readonly number[], dtype: DType): Value {
  const value = Value.onHost(numbers, [numbers.length], dtype);
  return numbers.length <= MOST_HOST_ELEMENTS ? value : Value.of(value.tensor());
}
