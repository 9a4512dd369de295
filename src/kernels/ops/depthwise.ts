/** Depthwise convolution of a channels-last operand. */
import type {Graph} from '../../graph/graph';
import {type Operand, runProgram} from '../../graph/operand';
import {DepthwiseProgram} from '../../programs/depthwise';
import type {SlidingWindow} from '../../programs/window';
import {depthwiseBlock, tunableDepthwise} from '../../tuning/depthwise_defaults';
import {productDType} from './gemm';
import {runTuned} from './tuned';

export function depthwise(graph: Graph, x: Operand, filter: Operand, window: SlidingWindow): Operand {
  const dtype = productDType(x, filter);
  return runTuned(
      graph, tunableDepthwise(window, graph.profile), depthwiseBlock(window, graph.profile), [x, filter],
      (block, inputs) => runProgram(graph, new DepthwiseProgram(window, block), inputs, dtype));
}
