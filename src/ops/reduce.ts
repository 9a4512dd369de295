/** Reduces or scans any axes of an operand, by seeing it as [outer, length, inner]. */
import {engine} from '@tensorflow/tfjs-core';
import {range} from '../arithmetic';
import {type Meaning, meaning} from '../compiler/operation';
import type {Axis} from '../compiler/select/reductions';
import type {Graph} from '../graph/graph';
import {addMeaning, addNode, deviceDType, type Operand} from '../graph/operand';
import {memoize} from '../memoize';
import {builtInReducer, type Reducer, type ReductionName} from '../programs/reduce/reducers';
import {type Dim, type Dims, productOf, type Symbolic} from '../symbolic/dim';
import type {DeviceDType} from '../wgsl/syntax';
import {cast} from './elementwise';
import {fill, transpose} from './views';

type Shape = readonly number[];

interface Reduction {
  /** Set where kept axes lie between reduced ones. The transpose is a view, which the reducer's loads absorb. */
  readonly order: Shape|null;
  readonly operation: Meaning;
}

/** Working a reduction out takes longer than running a small one, so it is remembered. */
const describe = memoize((shape: Dims, dtype: DeviceDType, how: ReductionName|Reducer, axes: Shape, keepDims: boolean): Reduction => {
  const {results = 1, dtype: resultDType} = typeof how === 'string' ? builtInReducer(how, dtype) : how;
  const sizeOf = (some: Shape): Dim => productOf(some.map(axis => shape[axis]));
  const all = range(shape.length);
  const reduced = all.filter(axis => axes.includes(axis) && shape[axis] !== 1);
  const last = reduced.length > 0 ? reduced[reduced.length - 1] : -1;
  const outer = all.filter(axis => axis < last && !reduced.includes(axis));
  const inner = all.filter(axis => axis > last);
  const axis = {outer: sizeOf(outer), length: sizeOf(reduced), inner: sizeOf(inner)};
  const result = {shape: [...reducedShape(shape, axes, keepDims), ...results > 1 ? [results] : []], dtype: resultDType};
  return {
    order: outer.some(kept => kept > reduced[0]) ? [...outer, ...reduced, ...inner] : null,
    operation: meaning('reduce', {how, axis}, [{shape: [axis.outer, axis.length, axis.inner], dtype}], result),
  };
});

/** `axes` are distinct and not negative. A reducer that finishes to a vector adds a last axis. */
export function reduce<D extends Dim>(graph: Graph, x: Operand<D>, how: ReductionName|Reducer, axes: Shape, keepDims = false): Operand<D> {
  const {order, operation} = describe(x.shape, deviceDType(x), how, axes, keepDims);
  return addMeaning(graph, operation, [order === null ? x : transpose(graph, x, order)]);
}

export function reducedShape<D extends Dim>(shape: readonly D[], axes: Shape, keepDims: boolean): D[] {
  return keepDims ? shape.map((size, axis) => axes.includes(axis) ? 1 as D : size) : shape.filter((_, axis) => !axes.includes(axis));
}

function axisOf(shape: Dims, axis: number): Symbolic<Axis> {
  return {outer: productOf(shape.slice(0, axis)), length: shape[axis] ?? 1, inner: productOf(shape.slice(axis + 1))};
}

/** `axis` is not negative. */
export function softmax<D extends Dim>(graph: Graph, logits: Operand<D>, axis: number): Operand<D> {
  const attrs = {axis: axisOf(logits.shape, axis), isForGradient: engine().state.gradientDepth > 0};
  return addNode(graph, 'softmax', attrs, [cast(graph, logits, 'float32')], logits.shape, 'float32');
}

/** A cumulative sum or product. `axis` is not negative. */
export function scan<D extends Dim>(
    graph: Graph, x: Operand<D>, operator: 'sum'|'product', axis: number, exclusive = false, reverse = false): Operand<D> {
  const dtype = deviceDType(x) === 'float32' ? 'float32' : 'int32';
  if (x.value.size === 0) return fill(graph, x.shape, 0, dtype);
  return addNode(graph, 'scan', {operator, exclusive, reverse, axis: axisOf(x.shape, axis)}, [x], x.shape, dtype);
}
