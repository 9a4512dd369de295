/** Ops that only rearrange elements. They add an index map, which fusion folds into whatever reads them. */
import {backend_util, util} from '@tensorflow/tfjs-core';
import {dimOf} from '../compiler/node';
import {type ViewOperation, viewOperation} from '../compiler/primitive';
import type {Graph} from '../graph/graph';
import {complexOperand, type Operand, operand} from '../graph/operand';
import {allocateHostArray, type HostArray, type NumericArray, type Value, type ValueDType} from '../graph/value';
import {memoize} from '../memoize';
import {derive, Derived, isSymbolic, now} from '../symbolic/derived';
import {add, broadcastDim, type Dim, type Dims, equal, multiply, productOf, stridesOf, subtract, sumOfAll} from '../symbolic/dim';
import {type IndexMap, indexMap, isIdentity, isPadded, mapAxis, sourceIndices} from '../wgsl/index_map';
import {belongsOnHost} from './host';

export function reshape<D extends Dim>(x: Operand<Dim>, shape: readonly D[]): Operand<D> {
  return {value: x.value, imag: x.imag, shape, dtype: x.dtype};
}

function hostArrayOf(numbers: readonly number[], dtype: ValueDType): NumericArray {
  const host = allocateHostArray(dtype, numbers.length);
  for (let i = 0; i < numbers.length; i++) host[i] = dtype === 'bool' ? Number(numbers[i] !== 0) : numbers[i];
  return host;
}

/** Numbers from the host, which may follow symbols. */
export function listValue(graph: Graph, numbers: Dims, dtype: ValueDType): Value {
  const host = derive(hostArrayOf, numbers, dtype);
  return host instanceof Derived ? graph.fromDerived(host, dtype) : graph.fromHost(host, dtype);
}

/** A scalar travels in the uniform block, so a new value compiles and allocates nothing. */
export function scalar(graph: Graph, number: Dim, dtype: ValueDType = 'float32'): Operand {
  return operand(typeof number === 'number' ? graph.fromHost(hostArrayOf([number], dtype), dtype) : listValue(graph, [number], dtype), []);
}

export function fill<D extends Dim>(graph: Graph, shape: readonly D[], number: Dim, dtype: Operand['dtype']): Operand<D> {
  if (dtype === 'complex64') return complexOperand(fill(graph, shape, number, 'float32').value, fill(graph, shape, 0, 'float32').value,
      shape);
  return view(graph, scalar(graph, number, dtype), indexMap([mapAxis(productOf(shape), 0)]), shape);
}

/** A view, and the shape that it gives. */
export interface Layout<D extends Dim = number> {
  readonly operation: ViewOperation;
  readonly shape: readonly D[];
}

function layoutOf<D extends Dim>(map: IndexMap, shape: readonly D[]): Layout<D> {
  return {operation: viewOperation(map), shape: shape.slice()};
}

/** Works for every dtype. `padding` is the value of the elements that a padded map leaves outside. */
export function applyLayout<D extends Dim>(graph: Graph, x: Operand<Dim>, {operation, shape}: Layout<D>, padding: Dim = 0): Operand<D> {
  if (x.imag === null) return operand(viewOfValue(graph, x.value, operation, padding), shape);
  return complexOperand(viewOfValue(graph, x.value, operation, padding), viewOfValue(graph, x.imag, operation, 0), shape);
}

export function view<D extends Dim>(graph: Graph, x: Operand<Dim>, map: IndexMap, shape: readonly D[]): Operand<D> {
  return applyLayout(graph, x, layoutOf(map, shape));
}

function viewOfValue(graph: Graph, source: Value, operation: ViewOperation, padding: Dim): Value {
  const {dtype, host} = source;
  const {map, size} = operation;
  if (isIdentity(map, dimOf(source))) return source;
  if (size === 0) return graph.fromHost(dtype === 'string' ? [] : allocateHostArray(dtype, 0), dtype);
  if (host !== null && typeof size === 'number' && belongsOnHost(size, dtype) && typeof padding === 'number' && !isSymbolic(map)) {
    return graph.fromHost(viewOnHost(graph, host, dtype, map, padding), dtype);
  }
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

function broadcastMap(from: Dims, to: Dims): IndexMap {
  const strides = stridesOf(from);
  const extra = to.length - from.length;
  const repeats = (axis: number): boolean => axis < extra || from[axis - extra] === 1 || !equal(from[axis - extra], to[axis]);
  return indexMap(to.map((size, axis) => mapAxis(size, repeats(axis) ? 0 : strides[axis - extra])));
}

export function broadcastShapeOf(a: Dims, b: Dims): Dims {
  const [longer, shorter] = a.length < b.length ? [b, a] : [a, b];
  const shape = longer.map((size, axis) => broadcastDim(size, shorter[axis - longer.length + shorter.length] ?? 1));
  // Core words the error.
  return shape.includes(null) ? backend_util.assertAndGetBroadcastShape(a.map(now), b.map(now)) : shape as Dims;
}

/** The shape that operands of these shapes broadcast to, and the view that takes each of them there, unless it is there already. */
export const broadcastsOf = memoize((shapes: readonly Dims[]): {shape: Dims, views: (ViewOperation|null)[]} => {
  const shape = shapes.reduce(broadcastShapeOf);
  // A mask's length and a cache's are different symbols that a guard holds equal. A view between them would hide an attention.
  const isThere = (from: Dims): boolean => shape.every((size, axis) => {
    const own = from[axis - shape.length + from.length] ?? 1;
    return own === size || (own !== 1 && equal(own, size));
  });
  const viewOf = (map: IndexMap): ViewOperation|null => isIdentity(map, productOf(shape)) ? null : viewOperation(map);
  return {shape, views: shapes.map(from => isThere(from) ? null : viewOf(broadcastMap(from, shape)))};
});

export function broadcastTo<D extends Dim>(graph: Graph, x: Operand<Dim>, shape: readonly D[]): Operand<D> {
  return view(graph, x, broadcastMap(x.shape, shape), shape);
}

export function tile<D extends Dim>(graph: Graph, x: Operand<D>, repeats: readonly D[]): Operand<D> {
  const strides = stridesOf(x.shape);
  const axes = x.shape.flatMap((size, axis) => [mapAxis(repeats[axis], 0), mapAxis(size, strides[axis])]);
  return view(graph, x, indexMap(axes), x.shape.map((size, axis) => multiply(size, repeats[axis])));
}

export function transposeLayout<D extends Dim>(from: readonly D[], perm: readonly number[]): Layout<D> {
  const strides = stridesOf(from);
  return layoutOf(indexMap(perm.map(axis => mapAxis(from[axis], strides[axis]))), perm.map(axis => from[axis]));
}

export function transpose<D extends Dim>(graph: Graph, x: Operand<D>, perm: readonly number[]): Operand<D> {
  return applyLayout(graph, x, transposeLayout(x.shape, perm));
}

/** `steps` may be negative, and default to 1. */
export function sliceLayout<D extends Dim>(from: Dims, begin: Dims, shape: readonly D[], steps?: readonly number[]): Layout<D> {
  const strides = stridesOf(from);
  const offset = sumOfAll(begin.map((start, axis) => multiply(start, strides[axis])));
  return layoutOf(indexMap(shape.map((size, axis) => mapAxis(size, multiply(strides[axis], steps?.[axis] ?? 1))), offset), shape);
}

export function slice<D extends Dim>(
    graph: Graph, x: Operand<Dim>, begin: Dims, shape: readonly D[], steps?: readonly number[]): Operand<D> {
  return applyLayout(graph, x, sliceLayout(x.shape, begin, shape, steps));
}

export function sliceAxis<D extends Dim>(graph: Graph, x: Operand<D>, axis: number, start: Dim, length: D|number): Operand<D> {
  return slice(graph, x, x.shape.map((_, i) => i === axis ? start : 0), x.shape.map((size, i) => i === axis ? length as D : size));
}

export function padLayout<D extends Dim>(from: readonly D[], paddings: readonly (readonly D[])[]): Layout<D> {
  const strides = stridesOf(from);
  const shape = from.map((size, axis) => add(add(paddings[axis][0], size), paddings[axis][1]));
  util.assertNonNegativeIntegerDimensions(shape.map(now));
  const axes = shape.map((size, axis) => mapAxis(size, strides[axis], paddings[axis][0], add(paddings[axis][0], from[axis])));
  return layoutOf(indexMap(axes, subtract(0, sumOfAll(axes.map(axis => multiply(axis.start, axis.stride))))), shape);
}

export function pad<D extends Dim>(graph: Graph, x: Operand<D>, paddings: readonly (readonly D[])[]): Operand<D> {
  return applyLayout(graph, x, padLayout(x.shape, paddings));
}
