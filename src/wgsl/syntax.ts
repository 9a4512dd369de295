/** WGSL's types and the small text helpers that every program uses. */
import {range} from '../arithmetic';

/** The dtypes that live on the GPU. A bool is an i32 that holds 0 or 1. */
export type DeviceDType = 'float32'|'int32'|'bool';
export type ScalarType = 'f32'|'i32';
/** How many adjacent elements one access moves. */
export type Width = 1|4;

export function scalarType(dtype: DeviceDType): ScalarType {
  return dtype === 'float32' ? 'f32' : 'i32';
}

export function vectorType(type: string, width: number): string {
  return width === 1 ? type : `vec${width}<${type}>`;
}

/** The ending of an accessor's name: `loadX` moves one element and `loadX4` four. */
export function widthSuffix(width: Width): string {
  return width === 4 ? '4' : '';
}

/** 4 where runs of `length` elements keep every fourth element aligned. */
export function widthFor(length: number): Width {
  return length % 4 === 0 ? 4 : 1;
}

/** Repeats a piece of code for 0 to `count - 1`. */
export function unroll(count: number, code: (i: number) => string, separator = '\n'): string {
  return range(count).map(code).join(separator);
}

export function identifiersIn(code: string): Set<string> {
  return new Set(code.match(/[A-Za-z_]\w*/g));
}

export function functionsDefinedIn(code: string): Set<string> {
  return new Set(Array.from(code.matchAll(/\bfn\s+(\w+)/g), match => match[1]));
}

/** For subgroup matrices. Their offsets depend on the subgroup, which WGSL cannot prove to be uniform within one. */
export const MATRIX_DIRECTIVES = `enable f16;
enable subgroups;
enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);`;

export function quadOf(component: (j: number) => string): string {
  return `vec4(${unroll(4, component, ', ')})`;
}
