/** Sums of products: matMul and convolutions. */
import {backend_util, util} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {problemOf, type Product} from '../compiler/select/products';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand, operand} from '../graph/operand';
import type {HalfOperand} from '../programs/gemm/half/gemm';
import {wordsOfCopy} from '../programs/gemm/half/packing';
import type {Side} from '../programs/gemm/problem';
import {outputShapeOf, type SlidingWindow} from '../programs/window/window';
import {gainsFromHalves} from '../tuning/half';
import type {DeviceDType} from '../wgsl/syntax';
import {broadcastTo, fill} from './views';

type Shape = readonly number[];

/** The dtype of a sum of products. */
export function productDType(a: Operand, b: Operand): DeviceDType {
  return deviceDType(a) === 'float32' || deviceDType(b) === 'float32' ? 'float32' : 'int32';
}

/** A weight is converted once, and its copy lives as long as it does. */
export function halfCopyOf(graph: Graph, {value}: Operand): Operand {
  if (value.halfCopy?.buffer?.hasFailed) graph.forgetHalfCopy(value);
  if (value.halfCopy !== null) return operand(value.halfCopy, [value.halfCopy.size]);
  const copy = addNode(graph, 'halfCopy', value.size, [operand(value, [value.size])], [wordsOfCopy(value.size)], 'int32');
  graph.rememberHalfCopy(value, copy.value);
  return copy;
}

/** A side's elements are adjacent for the length of its operand's last axis. */
function halfOperand({value, shape}: Operand, {vectorized}: Side): HalfOperand {
  const adjacent = shape[shape.length - 1];
  return {size: value.size, run: vectorized && adjacent % 8 === 0 ? 8 : adjacent % 2 === 0 ? 2 : 1};
}

/** Mixed precision changes a result, so it is part of the meaning, and not left to the compiler. */
export function addProduct(graph: Graph, wanted: Product, a: Operand, b: Operand, shape: Shape): Operand {
  const dtype = productDType(a, b);
  if (a.value.size === 0 || b.value.size === 0) return fill(graph, shape, 0, dtype);
  const problem = dtype === 'float32' && graph.profile.mixedPrecision !== null ? problemOf(wanted) : null;
  if (problem === null || !gainsFromHalves(problem, a.value.size + b.value.size, graph.profile)) {
    return addNode(graph, wanted.name, wanted.attrs, [a, b], shape, dtype);
  }
  const attrs = {product: wanted, a: halfOperand(a, problem.a), b: halfOperand(b, problem.b)};
  return addNode(graph, 'halfProduct', attrs, [halfCopyOf(graph, a), halfCopyOf(graph, b), a, b], shape, dtype);
}

/** Leading axes are batches, and broadcast. */
export function matMul(graph: Graph, a: Operand, b: Operand, transposeA = false, transposeB = false): Operand {
  const matrixOf = (x: Operand, transposed: boolean): number[] => transposed ? x.shape.slice(-2).reverse() : x.shape.slice(-2);
  const [rows, depth] = matrixOf(a, transposeA);
  const [depthOfB, columns] = matrixOf(b, transposeB);
  util.assert(depth === depthOfB, () =>
      `Error in matMul: inner shapes (${depth}) and (${depthOfB}) of Tensors with shapes ${a.shape.join()} and ${b.shape.join()} ` +
      `and transposeA=${transposeA} and transposeB=${transposeB} must match.`);
  const batchShape = backend_util.assertAndGetBroadcastShape(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const batches = product(batchShape);
  const isShared = (x: Operand): boolean => product(x.shape.slice(0, -2)) === 1;
  const batched = (x: Operand): Operand => isShared(x) ? x : broadcastTo(graph, x, [...batchShape, ...x.shape.slice(-2)]);
  // Batches that meet the same B are just more rows.
  const stacked = isShared(b) && !transposeA ? batches : 1;
  const attrs = {
    batches: stacked === 1 ? batches : 1, rows: rows * stacked, columns, depth,
    a: {along: transposeA ? 'outer' : 'depth', isShared: isShared(a)}, b: {along: transposeB ? 'depth' : 'outer', isShared: isShared(b)},
  } as const;
  return addProduct(graph, {name: 'matMul', attrs}, batched(a), batched(b), [...batchShape, rows, columns]);
}

/** Of a channels-last operand. */
export function depthwise(graph: Graph, x: Operand, filter: Operand, window: SlidingWindow): Operand {
  return addNode(graph, 'depthwise', window, [x, filter], outputShapeOf(window), productDType(x, filter));
}

/** The gradient of a filter that keeps channels apart. */
export function filterGradient(
    graph: Graph, name: 'depthwiseFilterGradient'|'dilationFilterGradient', inputs: readonly Operand[], window: SlidingWindow,
    filterShape: Shape): Operand {
  if (inputs.some(input => input.value.size === 0)) return fill(graph, filterShape, 0, 'float32');
  return addNode(graph, name, window, inputs, filterShape.slice(), 'float32');
}
