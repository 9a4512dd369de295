/** Reduces any axes of an operand, in one pass or two. */
import {product, range} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {deviceDType, type Operand, runProgram} from '../../graph/operand';
import type {WebGPUProgram} from '../../programs/program';
import {columnWidth, ReduceColumnsProgram} from '../../programs/reduce_columns';
import {ReduceRowsProgram} from '../../programs/reduce_rows';
import {builtInReducer, type ReducePass, type Reducer, type ReductionName} from '../../programs/reducers';
import {columnLayout, rowLayout} from '../../tuning/reduce_defaults';
import {reshape, transpose} from './views';

/** `axes` are distinct and not negative. A reducer that finishes to a vector adds a last axis. */
export function reduce(graph: Graph, x: Operand, how: ReductionName|Reducer, axes: readonly number[], keepDims = false): Operand {
  const reducer = typeof how === 'string' ? builtInReducer(how, deviceDType(x)) : how;
  const sizeOf = (some: readonly number[]): number => product(some.map(axis => x.shape[axis]));
  const all = range(x.shape.length);
  const reduced = all.filter(axis => axes.includes(axis) && x.shape[axis] !== 1);
  const last = reduced.length > 0 ? reduced[reduced.length - 1] : -1;
  const outer = all.filter(axis => axis < last && !reduced.includes(axis));
  const inner = all.filter(axis => axis > last);
  // Where kept axes lie between reduced ones this is a view, which the reducer's loads absorb.
  const grouped = transpose(graph, x, [...outer, ...reduced, ...inner]);
  const result = reduceMiddle(graph, grouped, reducer, sizeOf(outer), sizeOf(reduced), sizeOf(inner));
  const shape = reducedShape(x.shape, axes, keepDims);
  const {results = 1} = reducer;
  return reshape(result, results > 1 ? [...shape, results] : shape);
}

export function reducedShape(shape: readonly number[], axes: readonly number[], keepDims: boolean): number[] {
  return keepDims ? shape.map((size, axis) => axes.includes(axis) ? 1 : size) : shape.filter((_, axis) => !axes.includes(axis));
}

function reduceMiddle(graph: Graph, x: Operand, reducer: Reducer, outer: number, length: number, inner: number): Operand {
  const programFor = (extent: number, readsPartials: boolean): {program: WebGPUProgram, chunks: number} => {
    const passOf = (chunks: number): ReducePass => ({reducer, readsPartials, writesPartials: chunks > 1, count: length});
    if (inner === 1) {
      const layout = rowLayout(outer, extent, !readsPartials, graph.profile);
      return {program: new ReduceRowsProgram(layout, [passOf(layout.chunks)]), chunks: layout.chunks};
    }
    const layout = columnLayout(outer, extent, inner, columnWidth(passOf(1), inner), !readsPartials, graph.profile);
    return {program: new ReduceColumnsProgram(layout, passOf(layout.chunks)), chunks: layout.chunks};
  };
  const {program, chunks} = programFor(length, false);
  if (chunks === 1) return runProgram(graph, program, [x], reducer.dtype);
  const partials = runProgram(graph, program, [x], reducer.accumulator === 'f32' ? 'float32' : 'int32');
  return runProgram(graph, programFor(chunks, true).program, [partials], reducer.dtype);
}
