/** Checks what users pass to the reductions. Every error starts with the function's name. */
import {Tensor, tensor, type TensorLike} from '@tensorflow/tfjs-core';
import {range} from '../arithmetic';

/** One axis or several, negative ones counted from the end. Null and undefined mean all. */
export type Axis = number|readonly number[]|null;

export function describe(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(describe).join(', ')}]`;
  if (typeof value === 'string') return `'${value}'`;
  return typeof value === 'function' ? 'a function' : String(value);
}

export function numericTensor(name: string, x: Tensor|TensorLike): Tensor {
  const isTensorLike = typeof x === 'number' || typeof x === 'boolean' || Array.isArray(x) || ArrayBuffer.isView(x);
  if (!(x instanceof Tensor) && !isTensorLike) throw new Error(`${name}: x must be a tensor, an array or a number, but is ${describe(x)}.`);
  const result = x instanceof Tensor ? x : tensor(x);
  if (result.dtype === 'string' || result.dtype === 'complex64') throw new Error(`${name} does not support ${result.dtype} tensors.`);
  if (result.isDisposed) throw new Error(`${name}: x is disposed.`);
  return result;
}

/** Distinct axes that are not negative. */
export function parseAxes(name: string, axis: Axis|undefined, rank: number): number[] {
  if (axis == null) return range(rank);
  const axes = (Array.isArray(axis) ? axis : [axis]).map((each: number) => {
    if (Number.isInteger(each) && each >= -rank && each < rank) return (each + rank) % rank;
    throw new Error(`${name}: ${describe(each)} is not an axis of a tensor of rank ${rank}.`);
  });
  if (new Set(axes).size < axes.length) throw new Error(`${name}: ${describe(axis)} names an axis twice.`);
  return axes;
}

export function parseFlag(name: string, option: string, value: unknown): boolean {
  if (value == null || typeof value === 'boolean') return value === true;
  throw new Error(`${name}: ${option} must be true or false, but is ${describe(value)}.`);
}
