/** Kernels whose attributes are sizes that may be symbols. Only a recording of an ONNX model calls them, and the loader checks those. */
import {addNode, deviceDType, operand} from '../graph/operand';
import type {NumericArray} from '../graph/value';
import {apply, select} from '../ops/elementwise';
import {scatterAdd, scatterUpdate} from '../ops/scatter';
import {sequence} from '../ops/sequence';
import {applyLayout, fill, listValue, padLayout, reshape, slice, tile} from '../ops/views';
import type {ScatterFold} from '../programs/indexing/scatter_fold';
import {type Derived, pinned} from '../symbolic/derived';
import {type Dim, type Dims, productOf} from '../symbolic/dim';
import {symbolicKernel} from './kernel';

type ListDType = 'float32'|'int32'|'bool';

export const SYMBOLIC_KERNELS = [
  // Host kernels would take a constant's sizes for plain numbers.
  symbolicKernel<{shape: Dims}>('ReshapeDims', ({x}, {shape}) => reshape(x, x.value.host === null ? shape : pinned(shape))),
  symbolicKernel<{begin: Dims, shape: Dims, steps: number[]}>('SliceDims', ({x}, {begin, shape, steps}, graph) =>
      slice(graph, x, begin, shape, steps)),
  symbolicKernel<{repeats: Dims}>('TileDims', ({x}, {repeats}, graph) => tile(graph, x, repeats)),
  symbolicKernel<{amounts: Dims[], padding: Dim}>('PadDims', ({x}, {amounts, padding}, graph) =>
      applyLayout(graph, x, padLayout(x.shape, amounts), padding)),
  symbolicKernel<{shape: Dims, value: Dim, dtype: ListDType}>('FillDims', (_, {shape, value, dtype}, graph) =>
      fill(graph, shape, value, dtype)),
  symbolicKernel<{count: Dim, dtype: 'float32'|'int32'}>('RangeDims', (_, {count, dtype}, graph) => sequence(graph, count, 0, 1, dtype)),
  symbolicKernel<{numbers: Dims, shape: number[], dtype: ListDType}>('ListDims', (_, {numbers, shape, dtype}, graph) =>
      operand(listValue(graph, numbers, dtype), shape)),
  symbolicKernel<{elements: Derived<NumericArray>, shape: Dims, dtype: ListDType}>('TableDims', (_, {elements, shape, dtype}, graph) =>
      operand(graph.fromDerived(elements, dtype, productOf(shape)), shape)),
  /** x is [...limits, slice], `tuples` [count, depth] and `updates` [count, slice]. A tuple that is out of range scatters nothing. */
  symbolicKernel<{fold: ScatterFold|'none'|'add'}>('ScatterDims', ({x, tuples, updates}, {fold}, graph) => {
    const layout = {batch: 1, limits: x.shape.slice(0, -1), count: updates.shape[0], slice: updates.shape[1]};
    if (fold === 'none') return scatterUpdate(graph, x, updates, tuples, layout);
    if (fold === 'add') return apply(graph, 'Add', x, reshape(scatterAdd(graph, updates, tuples, layout), x.shape));
    return addNode(graph, 'scatterFold', {layout, fold}, [updates, tuples, x], x.shape, deviceDType(x));
  }),
  /** Unlike Select, it broadcasts as any other elementwise op does. */
  symbolicKernel('SelectDims', ({condition, t, e}, _, graph) => select(graph, condition, t, e)),
];
