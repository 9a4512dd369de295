/** Sums the partial gradients of a filter that keeps channels apart. */
import type {Graph} from '../../graph/graph';
import {type Operand, runProgram} from '../../graph/operand';
import type {FilterGradientProgram} from '../../programs/filter_gradient';
import type {SlidingWindow} from '../../programs/window';
import {filterGradientChunks} from '../../tuning/filter_gradient_defaults';
import {reduce} from './reduce';
import {fill, reshape} from './views';

export function filterGradient(
    graph: Graph, Program: new (window: SlidingWindow, chunks: number) => FilterGradientProgram, inputs: readonly Operand[],
    window: SlidingWindow, filterShape: readonly number[]): Operand {
  if (inputs.some(input => input.value.size === 0) || filterShape.includes(0)) return fill(graph, filterShape, 0, 'float32');
  const chunks = filterGradientChunks(window, graph.profile);
  const partials = runProgram(graph, new Program(window, chunks), inputs, 'float32');
  return reshape(chunks > 1 ? reduce(graph, partials, 'sum', [0]) : partials, filterShape);
}
