/** What a pending value is computed by. Equal operations share an id, which is all that a plan's key needs. */
import {product} from '../arithmetic';
import type {WebGPUProgram} from '../programs/program';
import type {ScalarFunction} from '../wgsl/expression';
import {type IndexMap, sizeOfMap} from '../wgsl/index_map';
import {memoize} from '../memoize';

export interface ElementwiseOperation {
  readonly kind: 'elementwise';
  readonly id: number;
  readonly fn: ScalarFunction;
}

/** Its inputs are the source and, for a padded map, the scalar to pad with. */
export interface ViewOperation {
  readonly kind: 'view';
  readonly id: number;
  readonly map: IndexMap;
  readonly size: number;
}

export interface ProgramOperation {
  readonly kind: 'program';
  readonly id: number;
  readonly program: WebGPUProgram;
  readonly inputShapes: readonly (readonly number[])[];
  readonly outputShape: readonly number[];
  readonly size: number;
}

export type Operation = ElementwiseOperation|ViewOperation|ProgramOperation;

let lastId = 0;

/** Call it once for each function, and keep the result. */
export function elementwiseOperation(fn: ScalarFunction): ElementwiseOperation {
  return {kind: 'elementwise', id: ++lastId, fn};
}

export const viewOperation =
    memoize((map: IndexMap): ViewOperation => ({kind: 'view', id: ++lastId, map, size: sizeOfMap(map)}));

export const programOperation = memoize((program: WebGPUProgram, inputShapes: readonly (readonly number[])[]): ProgramOperation => {
  const {outputShape} = program;
  return {kind: 'program', id: ++lastId, program, inputShapes, outputShape, size: product(outputShape)};
});
