/** Sums of products: matMul and convolutions. */
import {util} from '@tensorflow/tfjs-core';
import {dimOf} from '../compiler/node';
import {isMeaning, type Meaning, meaning, sizesOf} from '../compiler/operation';
import type {TensorType} from '../compiler/primitive';
import {problemOf, type Product} from '../compiler/select/products';
import type {Graph} from '../graph/graph';
import {addMeaning, addNode, deviceDType, type Operand, operand} from '../graph/operand';
import {memoize} from '../memoize';
import type {SlidingWindow} from '../programs/window/window';
import {pinned} from '../symbolic/derived';
import {type Dim, type Dims, equal, multiply, productOf, type Symbolic} from '../symbolic/dim';
import {gainsFromHalves} from '../tuning/half';
import type {DeviceDType} from '../wgsl/syntax';
import {concat} from './concat';
import {apply} from './elementwise';
import {isSplit, rowsOfParts} from './split_weights';
import {broadcastShapeOf, broadcastTo, fill, reshape, sliceAxis} from './views';

type Shape = readonly number[];

/** The dtype of a sum of products. */
export function productDType(a: Pick<Operand, 'dtype'>, b: Pick<Operand, 'dtype'>): DeviceDType {
  return deviceDType(a) === 'float32' || deviceDType(b) === 'float32' ? 'float32' : 'int32';
}

export function productMeaning({name, attrs}: Symbolic<Product>, a: TensorType<Dim>, b: TensorType<Dim>, shape: Dims): Meaning {
  return meaning(name, attrs, [a, b], {shape, dtype: productDType(a, b)});
}

function roundable(exact: Meaning): Meaning {
  const {attrs, inputs, result} = sizesOf(exact as Meaning<'matMul'>);
  return meaning(exact.name as 'matMul', {...attrs, mayRound: true}, inputs, result);
}

/** `given` is from `productMeaning`. Mixed precision changes a result, so it is part of the meaning, and not left to the compiler. */
export function addProduct<D extends Dim>(graph: Graph, given: Meaning, a: Operand<D>, b: Operand<D>): Operand<D> {
  const {shape, dtype} = sizesOf(given).result as TensorType<D>;
  if (a.value.size === 0 || b.value.size === 0) return fill(graph, shape, 0, dtype);
  const mayRound = graph.mayRound && a.dtype === 'float32' && b.dtype === 'float32';
  const wanted = mayRound ? roundable(given) : given;
  const mayHalve = !mayRound && dtype === 'float32' && graph.profile.mixedPrecision !== null && graph.fits(b.value.size);
  // Whether it rounds depends on its sizes.
  if (mayHalve) pinned(wanted.lifted);
  const packed = b.value.packed ?? b.value.asPacked;
  const few = dtype === 'float32' && isMeaning(wanted, 'matMul') && packed?.asFewRows((mayHalve ? wanted : sizesOf(wanted)).attrs);
  if (packed && few) {
    const sources = packed.sources.map(each => operand(each, [each.size as D]));
    return addNode(graph, 'fewRows', mayRound ? {...few, mayRound} : few, [a, ...sources], shape, dtype);
  }
  const problem = mayHalve ? problemOf(wanted as Product) : null;
  if (problem === null || !gainsFromHalves(problem, a.value.size + b.value.size, graph.profile)) return addMeaning(graph, wanted, [a, b]);
  const {inputs, result} = sizesOf(wanted);
  return addMeaning(graph, meaning('halfProduct', {name: wanted.name, attrs: wanted.attrs} as Product, inputs, result), [a, b]);
}

const describeMatMul = memoize((a: Dims, b: Dims, dtypeA: DeviceDType, dtypeB: DeviceDType, transposeA: boolean, transposeB: boolean) => {
  const matrixOf = (x: Dims, transposed: boolean): Dims => transposed ? x.slice(-2).reverse() : x.slice(-2);
  const [rows, depth] = matrixOf(a, transposeA);
  const [depthOfB, columns] = matrixOf(b, transposeB);
  util.assert(equal(depth, depthOfB), () =>
      `Error in matMul: inner shapes (${depth}) and (${depthOfB}) of Tensors with shapes ${a.join()} and ${b.join()} ` +
      `and transposeA=${transposeA} and transposeB=${transposeB} must match.`);
  const batchShape = broadcastShapeOf(a.slice(0, -2), b.slice(0, -2));
  const batches = productOf(batchShape);
  const isShared = (x: Dims): boolean => productOf(x.slice(0, -2)) === 1;
  const batched = (x: Dims): Dims => isShared(x) ? x : [...batchShape, ...x.slice(-2)];
  // Batches that meet the same B are just more rows.
  const stacked = isShared(b) && !transposeA ? batches : 1;
  const attrs = {
    batches: stacked === 1 ? batches : 1, rows: multiply(rows, stacked), columns, depth,
    a: {along: transposeA ? 'outer' : 'depth', isShared: isShared(a)}, b: {along: transposeB ? 'depth' : 'outer', isShared: isShared(b)},
  } as const;
  const shape = [...batchShape, rows, columns];
  return productMeaning({name: 'matMul', attrs}, {shape: batched(a), dtype: dtypeA}, {shape: batched(b), dtype: dtypeB}, shape);
});

/** Each part of a split matrix has some of the columns if it is transposed, and otherwise some of the depth. */
function byParts(graph: Graph, a: Operand<Dim>, b: Operand, transposeA: boolean, transposeB: boolean): Operand<Dim> {
  const rank = a.shape.length;
  const products = rowsOfParts(graph, b, b.shape[b.shape.length - 1]).map(({rows, first, count}) =>
      matMul(graph, transposeB ? a : sliceAxis(graph, a, rank - (transposeA ? 2 : 1), first, count), rows, transposeA, transposeB));
  return transposeB ? concat(graph, products, rank - 1) : products.reduce((sum, next) => apply(graph, 'Add', sum, next));
}

/** Leading axes are batches, and broadcast. */
export function matMul<D extends Dim>(graph: Graph, a: Operand<D>, b: Operand<D>, transposeA = false, transposeB = false): Operand<D> {
  const wanted = describeMatMul(a.shape, b.shape, deviceDType(a), deviceDType(b), transposeA, transposeB);
  const {inputs, result} = sizesOf(wanted);
  if (isSplit(b) && productOf(b.shape.slice(0, -2)) === 1) {
    return reshape(byParts(graph, a, b as Operand, transposeA, transposeB), result.shape as readonly D[]);
  }
  const batched = (x: Operand<D>, {shape}: TensorType<Dim>): Operand<D> =>
      productOf(shape) === dimOf(x.value) ? x : broadcastTo(graph, x, shape as readonly D[]);
  return addProduct(graph, wanted, batched(a, inputs[0]), batched(b, inputs[1]));
}

/** The gradient of a filter that keeps channels apart. */
export function filterGradient(
    graph: Graph, name: 'depthwiseFilterGradient'|'dilationFilterGradient', inputs: readonly Operand[], window: SlidingWindow,
    filterShape: Shape): Operand {
  if (inputs.some(input => input.value.size === 0)) return fill(graph, filterShape, 0, 'float32');
  return addNode(graph, name, window, inputs, filterShape.slice(), 'float32');
}
