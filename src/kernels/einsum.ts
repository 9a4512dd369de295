/** Einstein summation of one or two tensors, as sums, views and at most one matrix product. */
import {backend_util, Einsum, type EinsumAttrs, type Tensor, util} from '@tensorflow/tfjs-core';
import {product, range, sameNumbers} from '../arithmetic';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {apply} from '../ops/elementwise';
import {matMul} from '../ops/products';
import {reduce} from '../ops/reduce';
import {reshape, transpose} from '../ops/views';
import {kernel, listOf, STARTS_DISPATCH} from './kernel';

/** An operand with a label for each axis. Core numbers the output's labels first, in their order. */
interface Labelled {
  readonly x: Operand;
  readonly labels: readonly number[];
}

function sizesOf({x, labels}: Labelled, wanted: readonly number[]): number[] {
  return wanted.map(label => x.shape[labels.indexOf(label)] ?? 1);
}

/** The axes in the order of `wanted`, with an axis of 1 for each label that the term lacks. */
function arrange(graph: Graph, term: Labelled, wanted: readonly number[]): Operand {
  const perm = wanted.map(label => term.labels.indexOf(label)).filter(axis => axis >= 0);
  return reshape(transpose(graph, term.x, perm), sizesOf(term, wanted));
}

function sumAllBut(graph: Graph, {x, labels}: Labelled, kept: readonly number[]): Labelled {
  const axes = range(labels.length).filter(axis => !kept.includes(labels[axis]));
  return {x: axes.length > 0 ? reduce(graph, x, 'sum', axes) : x, labels: labels.filter(label => kept.includes(label))};
}

/** A batch of matrices. Where the term already holds their transposes, it is used as it is. */
function matricesOf(
    graph: Graph, term: Labelled, batch: readonly number[], rows: readonly number[], columns: readonly number[]): [Operand, boolean] {
  const isTransposed = rows.length > 0 && columns.length > 0 && sameNumbers(term.labels, [...batch, ...columns, ...rows]);
  const groups = isTransposed ? [batch, columns, rows] : [batch, rows, columns];
  return [reshape(arrange(graph, term, groups.flat()), groups.map(group => product(sizesOf(term, group)))), isTransposed];
}

function contract(graph: Graph, a: Labelled, b: Labelled, output: readonly number[]): Operand {
  const shared = a.labels.filter(label => b.labels.includes(label));
  const depth = shared.filter(label => !output.includes(label));
  if (depth.length === 0) return apply(graph, 'Multiply', arrange(graph, a, output), arrange(graph, b, output));
  const batch = shared.filter(label => output.includes(label));
  const [rows, columns] = [a, b].map(({labels}) => labels.filter(label => !shared.includes(label)));
  const [left, transposeLeft] = matricesOf(graph, a, batch, rows, depth);
  const [right, transposeRight] = matricesOf(graph, b, batch, depth, columns);
  const shape = [...sizesOf(a, [...batch, ...rows]), ...sizesOf(b, columns)];
  const x = reshape(matMul(graph, left, right, transposeLeft, transposeRight), shape);
  return arrange(graph, {x, labels: [...batch, ...rows, ...columns]}, output);
}

export const EINSUM_KERNELS = [
  kernel<EinsumAttrs>(Einsum, (inputs, {equation}, graph) => {
    const operands = listOf(inputs);
    const {allDims, summedDims, idDims} = backend_util.decodeEinsumEquation(equation, operands.length);
    util.assert(!/->.*(\S).*\1/.test(equation), () => `Error in einsum: the output of ${equation} repeats a label.`);
    operands.forEach(({shape}, i) => util.assert(shape.length === idDims[i].length, () =>
        `Error in einsum: ${equation} gives input ${i} ${idDims[i].length} axes, but its shape is [${shape.join()}].`));
    backend_util.checkEinsumDimSizes(allDims.length, idDims, operands as unknown as Tensor[]);
    const output = range(allDims.length - summedDims.length);
    const [a, b] = operands.map((x, i) => sumAllBut(graph, {x, labels: idDims[i]}, [...output, ...idDims[1 - i] ?? []]));
    return operands.length === 1 ? arrange(graph, a, output) : contract(graph, a, b, output);
  }, STARTS_DISPATCH),
];
