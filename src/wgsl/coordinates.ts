/** Coordinates of any rank, and conversions to and from flat indices with strides taken from a shape uniform. */
import {range} from '../arithmetic';
import {unroll} from './syntax';

/** Which output axes the x, y and z of a dispatch walk through; the last axis of each moves fastest. */
export interface DispatchLayout {
  readonly x: readonly number[];
  readonly y?: readonly number[];
  readonly z?: readonly number[];
}

/** A layout with every axis along x. */
export function flatDispatchLayout(shape: readonly number[]): {x: number[]} {
  return {x: range(shape.length)};
}

const AXIS_NAMES = ['x', 'y', 'z', 'w', 'u', 'v'];

function axisName(axis: number): string {
  return AXIS_NAMES[axis] ?? `d${axis}`;
}

/** i32 up to rank 1, a vector up to rank 4, and a struct named vec5, vec6, ... above. */
export function coordsType(rank: number): string {
  return rank <= 1 ? 'i32' : rank <= 4 ? `vec${rank}<i32>` : `vec${rank}`;
}

export function coordsStruct(rank: number): string {
  return `struct vec${rank} { ${unroll(rank, axis => `${axisName(axis)}: i32`, ', ')} }`;
}

export function axisOf(coords: string, rank: number, axis: number): string {
  return rank <= 1 ? coords : `${coords}.${axisName(axis)}`;
}

/** The stride of each of `axes` among themselves, as a product of the shape's fields. */
export function symbolicStrides(shape: string, rank: number, axes: readonly number[]): string[] {
  return axes.map((_, i) => axes.slice(i + 1).map(axis => axisOf(shape, rank, axis)).join(' * ') || '1');
}

export function flatIndex(shape: string, coords: readonly string[]): string {
  if (coords.length === 0) return '0';
  return coords.reduce((index, coord, axis) => `(${index}) * ${axisOf(shape, coords.length, axis)} + ${coord}`);
}

/** A function body that splits each index among its axes and returns the coordinates. Unnamed axes are 0. */
export function splitIndices(shape: string, rank: number, indices: ReadonlyMap<string, readonly number[]>): string {
  const coords = new Array<string>(Math.max(rank, 1)).fill('0');
  const lines: string[] = [];
  for (const [index, axes] of indices) {
    const strides = symbolicStrides(shape, rank, axes);
    let rest = `u32(${index})`;
    axes.forEach((axis, i) => {
      coords[axis] = `i32(d${axis})`;
      if (i === axes.length - 1) {
        lines.push(`let d${axis} = ${rest};`);
        return;
      }
      lines.push(
          `let stride${axis} = u32(${strides[i]});`, `let d${axis} = ${rest} / stride${axis};`,
          `let rest${axis} = ${rest} - d${axis} * stride${axis};`);
      rest = `rest${axis}`;
    });
  }
  return `${lines.join('\n  ')}\n  return ${coordsType(rank)}(${coords.join(', ')});`;
}
