/** Ops that only rearrange elements. They add an index map, which fusion folds into whatever reads them. */
import {backend_util, util} from '@tensorflow/tfjs-core';
import {product, stridesOf} from '../arithmetic';
import {viewOperation, type ViewOperation} from '../compiler/operation';
import type {Graph} from '../graph/graph';
import {complexOperand, type Operand, operand} from '../graph/operand';
import {allocateHostArray, type HostArray, type Value, type ValueDType} from '../graph/value';
import {memoize} from '../memoize';
import {type IndexMap, indexMap, isIdentity, isPadded, mapAxis, sourceIndices} from '../wgsl/index_map';
import {belongsOnHost} from './host';

type Shape = readonly number[];

export function reshape(x: Operand, shape: Shape): Operand {
  return {value: x.value, imag: x.imag, shape, dtype: x.dtype};
}

/** A scalar travels in the uniform block, so a new value compiles and allocates nothing. */
export function scalar(graph: Graph, number: number, dtype: ValueDType = 'float32'): Operand {
  const host = allocateHostArray(dtype, 1);
  host[0] = dtype === 'bool' ? Number(number !== 0) : number;
  return operand(graph.fromHost(host, dtype), []);
}

export function fill(graph: Graph, shape: Shape, number: number, dtype: Operand['dtype']): Operand {
  if (dtype === 'complex64') return complexOperand(fill(graph, shape, number, 'float32').value, fill(graph, shape, 0, 'float32').value,
      shape);
  return view(graph, scalar(graph, number, dtype), indexMap([mapAxis(product(shape), 0)]), shape);
}

/** A view, and the shape that it gives. */
export interface Layout {
  readonly operation: ViewOperation;
  readonly shape: Shape;
}

function layoutOf(map: IndexMap, shape: Shape): Layout {
  return {operation: viewOperation(map), shape: shape.slice()};
}

/** Works for every dtype. `padding` is the value of the elements that a padded map leaves outside. */
export function applyLayout(graph: Graph, x: Operand, {operation, shape}: Layout, padding = 0): Operand {
  if (x.imag === null) return operand(viewOfValue(graph, x.value, operation, padding), shape);
  return complexOperand(viewOfValue(graph, x.value, operation, padding), viewOfValue(graph, x.imag, operation, 0), shape);
}

export function view(graph: Graph, x: Operand, map: IndexMap, shape: Shape): Operand {
  return applyLayout(graph, x, layoutOf(map, shape));
}

function viewOfValue(graph: Graph, source: Value, operation: ViewOperation, padding: number): Value {
  const {dtype, host} = source;
  const {map, size} = operation;
  if (isIdentity(map, source.size)) return source;
  if (size === 0) return graph.fromHost(dtype === 'string' ? [] : allocateHostArray(dtype, 0), dtype);
  if (host !== null && belongsOnHost(size, dtype)) return graph.fromHost(viewOnHost(graph, host, dtype, map, padding), dtype);
  if (source.size === 0) return fill(graph, [size], padding, dtype).value;
  return graph.add(operation, isPadded(map) ? [source, scalar(graph, padding, dtype).value] : [source], size, dtype);
}

function viewOnHost(graph: Graph, host: HostArray, dtype: ValueDType, map: IndexMap, padding: number): HostArray {
  const indices = sourceIndices(map);
  if (Array.isArray(host)) return indices.map(index => host[index] ?? new Uint8Array(0));
  const [outside] = scalar(graph, padding, dtype).value.host as ArrayLike<number> as number[];
  const result = allocateHostArray(dtype, indices.length);
  indices.forEach((index, i) => result[i] = index < 0 ? outside : host[index]);
  return result;
}

function broadcastMap(from: Shape, to: Shape): IndexMap {
  const strides = stridesOf(from);
  const extra = to.length - from.length;
  return indexMap(to.map((size, axis) => mapAxis(size, axis < extra || from[axis - extra] === 1 ? 0 : strides[axis - extra])));
}

/** The shape that operands of these shapes broadcast to, and the view that takes each of them there. */
export const broadcastsOf = memoize((shapes: readonly Shape[]): {shape: Shape, views: ViewOperation[]} => {
  const shape = shapes.reduce((a, b) => backend_util.assertAndGetBroadcastShape(a as number[], b as number[]));
  return {shape, views: shapes.map(from => viewOperation(broadcastMap(from, shape)))};
});

export function broadcastTo(graph: Graph, x: Operand, shape: Shape): Operand {
  return view(graph, x, broadcastMap(x.shape, shape), shape);
}

export function transposeLayout(from: Shape, perm: Shape): Layout {
  const strides = stridesOf(from);
  return layoutOf(indexMap(perm.map(axis => mapAxis(from[axis], strides[axis]))), perm.map(axis => from[axis]));
}

export function transpose(graph: Graph, x: Operand, perm: Shape): Operand {
  return applyLayout(graph, x, transposeLayout(x.shape, perm));
}

/** `steps` may be negative, and default to 1. */
export function sliceLayout(from: Shape, begin: Shape, shape: Shape, steps?: Shape): Layout {
  const strides = stridesOf(from);
  const offset = begin.reduce((sum, start, axis) => sum + start * strides[axis], 0);
  return layoutOf(indexMap(shape.map((size, axis) => mapAxis(size, strides[axis] * (steps?.[axis] ?? 1))), offset), shape);
}

export function slice(graph: Graph, x: Operand, begin: Shape, shape: Shape, steps?: Shape): Operand {
  return applyLayout(graph, x, sliceLayout(x.shape, begin, shape, steps));
}

export function sliceAxis(graph: Graph, x: Operand, axis: number, start: number, length: number): Operand {
  return slice(graph, x, x.shape.map((_, i) => i === axis ? start : 0), x.shape.map((size, i) => i === axis ? length : size));
}

export function padLayout(from: Shape, paddings: readonly Shape[]): Layout {
  const strides = stridesOf(from);
  const shape = from.map((size, axis) => paddings[axis][0] + size + paddings[axis][1]);
  util.assertNonNegativeIntegerDimensions(shape);
  const axes = shape.map((size, axis) => mapAxis(size, strides[axis], paddings[axis][0], paddings[axis][0] + from[axis]));
  return layoutOf(indexMap(axes, -axes.reduce((sum, axis) => sum + axis.start * axis.stride, 0)), shape);
}

export function pad(graph: Graph, x: Operand, paddings: readonly Shape[]): Operand {
  return applyLayout(graph, x, padLayout(x.shape, paddings));
}
