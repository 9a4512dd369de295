/** Reduces any axes of an operand, in one pass or two. */
import {product, range} from '../../arithmetic';
import type {DeviceProfile} from '../../device_profile';
import type {Graph} from '../../graph/graph';
import {deviceDType, type Operand, operand} from '../../graph/operand';
import {programOperation, type ProgramOperation} from '../../compiler/operation';
import {memoize} from '../../memoize';
import type {WebGPUProgram} from '../../programs/program';
import {columnWidth, ReduceColumnsProgram} from '../../programs/reduce_columns';
import {ReduceRowsProgram} from '../../programs/reduce_rows';
import {builtInReducer, type ReducePass, type Reducer, type ReductionName} from '../../programs/reducers';
import {columnLayout, rowLayout} from '../../tuning/reduce_defaults';
import type {DeviceDType} from '../../wgsl/syntax';
import {transpose} from './views';

type Shape = readonly number[];

interface Reduction {
  /** Set where kept axes lie between reduced ones. The transpose is a view, which the reducer's loads absorb. */
  readonly order: Shape|null;
  readonly passes: readonly {readonly operation: ProgramOperation, readonly dtype: DeviceDType}[];
  readonly shape: Shape;
}

type Describe = (shape: Shape, dtype: DeviceDType, how: ReductionName|Reducer, axes: Shape, keepDims: boolean) => Reduction;

/** Working a reduction out takes longer than running a small one, so each device remembers them. */
const describers = new WeakMap<DeviceProfile, Describe>();

/** `axes` are distinct and not negative. A reducer that finishes to a vector adds a last axis. */
export function reduce(graph: Graph, x: Operand, how: ReductionName|Reducer, axes: Shape, keepDims = false): Operand {
  const {profile} = graph;
  let describe = describers.get(profile);
  if (describe === undefined) describers.set(profile, describe = memoize((...args) => describeReduction(profile, ...args)));
  const {order, passes, shape} = describe(x.shape, deviceDType(x), how, axes, keepDims);
  let {value} = order === null ? x : transpose(graph, x, order);
  for (const {operation, dtype} of passes) value = graph.add(operation, [value], operation.size, dtype);
  return operand(value, shape.slice());
}

export function reducedShape(shape: Shape, axes: Shape, keepDims: boolean): number[] {
  return keepDims ? shape.map((size, axis) => axes.includes(axis) ? 1 : size) : shape.filter((_, axis) => !axes.includes(axis));
}

function describeReduction(profile: DeviceProfile, ...[shape, dtype, how, axes, keepDims]: Parameters<Describe>): Reduction {
  const reducer = typeof how === 'string' ? builtInReducer(how, dtype) : how;
  const sizeOf = (some: Shape): number => product(some.map(axis => shape[axis]));
  const all = range(shape.length);
  const reduced = all.filter(axis => axes.includes(axis) && shape[axis] !== 1);
  const last = reduced.length > 0 ? reduced[reduced.length - 1] : -1;
  const outer = all.filter(axis => axis < last && !reduced.includes(axis));
  const inner = all.filter(axis => axis > last);
  const {results = 1} = reducer;
  return {
    order: outer.some(axis => axis > reduced[0]) ? [...outer, ...reduced, ...inner] : null,
    passes: passesFor(profile, reducer, sizeOf(outer), sizeOf(reduced), sizeOf(inner)),
    shape: [...reducedShape(shape, axes, keepDims), ...results > 1 ? [results] : []],
  };
}

function passesFor(profile: DeviceProfile, reducer: Reducer, outer: number, length: number, inner: number): Reduction['passes'] {
  const programFor = (extent: number, readsPartials: boolean): {program: WebGPUProgram, chunks: number} => {
    const passOf = (chunks: number): ReducePass => ({reducer, readsPartials, writesPartials: chunks > 1, count: length});
    if (inner === 1) {
      const layout = rowLayout(outer, extent, !readsPartials, profile);
      return {program: new ReduceRowsProgram(layout, [passOf(layout.chunks)]), chunks: layout.chunks};
    }
    const layout = columnLayout(outer, extent, inner, columnWidth(passOf(1), inner), !readsPartials, profile);
    return {program: new ReduceColumnsProgram(layout, passOf(layout.chunks)), chunks: layout.chunks};
  };
  const {program, chunks} = programFor(length, false);
  const first = programOperation(program, [[outer, length, inner]]);
  if (chunks === 1) return [{operation: first, dtype: reducer.dtype}];
  return [
    {operation: first, dtype: reducer.accumulator === 'f32' ? 'float32' : 'int32'},
    {operation: programOperation(programFor(chunks, true).program, [first.outputShape]), dtype: reducer.dtype},
  ];
}
