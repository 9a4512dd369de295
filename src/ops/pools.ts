/** Pooling over a window, and the gradient of its maximum. */
import {util} from '@tensorflow/tfjs-core';
import {product, sameNumbers} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {candidateWindows} from '../programs/window/loops';
import {type WindowSearch, winnerReducer} from '../programs/window/search';
import {inputShapeOf, outputShapeOf, reachesPadding, type SlidingWindow} from '../programs/window/window';
import type {Dim} from '../symbolic/dim';
import {cast} from './elementwise';
import {reduce} from './reduce';
import {fill} from './views';

/** Up to this many loads for each input, searching its windows again costs less than a dispatch that stores the winners. */
const MOST_REPEATED_TAPS = 36;

/** One thread for each output of such a window would leave the GPU idle, so it goes to the reducer. */
function isGlobal(window: SlidingWindow<Dim>): boolean {
  return !reachesPadding(window) && window.filter.every((size, i) => size === window.input[i] && window.output[i] === 1);
}

function spatialAxes({input}: SlidingWindow<Dim>): number[] {
  return input.map((_, i) => i + 1);
}

const REDUCTIONS = {avg: 'mean', avgOrZero: 'mean', max: 'maxOfNumbers', maxOrNan: 'max'} as const;

export function pool<D extends Dim>(graph: Graph, x: Operand<D>, window: SlidingWindow<D>, kind: keyof typeof REDUCTIONS): Operand<D> {
  const dtype = deviceDType(x);
  if (!isGlobal(window)) return addNode(graph, 'pool', {window, kind}, [x], outputShapeOf(window), dtype);
  return cast(graph, reduce(graph, x, REDUCTIONS[kind], spatialAxes(window), true), dtype);
}

export function assertGradientShape(name: string, dy: Operand, window: SlidingWindow): void {
  const shape = outputShapeOf(window);
  util.assert(sameNumbers(dy.shape, shape), () => `Error in ${name}: dy has shape [${dy.shape.join()}], not [${shape.join()}].`);
}

/** `searched` is the input, and for a dilation also the filter. */
export function winningTaps(graph: Graph, searched: readonly Operand[], window: SlidingWindow, search: WindowSearch): Operand {
  if (search.kind === 'max' && isGlobal(window)) return reduce(graph, searched[0], winnerReducer(search), spatialAxes(window), true);
  return addNode(graph, 'windowWinners', {window, search, label: 'tap'}, searched, outputShapeOf(window), 'int32');
}

export function maximumGradient(
    graph: Graph, dy: Operand, searched: readonly Operand[], window: SlidingWindow, search: WindowSearch): Operand {
  if (dy.value.size === 0) return fill(graph, inputShapeOf(window), 0, 'float32');
  const repeats = product(candidateWindows(window)) * product(window.filter) <= MOST_REPEATED_TAPS;
  const inputs = repeats ? searched : [winningTaps(graph, searched, window, search)];
  return addNode(graph, 'maximumGradient', {window, search: repeats ? search : null}, [dy, ...inputs], inputShapeOf(window), 'float32');
}

/** In two dimensions core drops the rounding mode on the way to the gradient, so only dy knows the size of the output. */
export function fittedTo(name: string, dy: Operand, window: SlidingWindow): SlidingWindow {
  const differsByRounding = window.output.every((size, i) => Math.abs(dy.shape[i + 1] - size) <= 1);
  const fitted = differsByRounding ? {...window, output: dy.shape.slice(1, -1)} : window;
  assertGradientShape(name, dy, fitted);
  return fitted;
}
