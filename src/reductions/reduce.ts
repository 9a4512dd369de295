/** `reduce`: a reduction given as WGSL expressions. */
import type {Tensor, TensorLike} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import {addNode, type Operand} from '../graph/operand';
import {memoize} from '../memoize';
import {reduce as reduceOperand} from '../ops/reduce';
import {reshape} from '../ops/views';
import {countsValues, customReducer, type CustomReduction, MAX_COMPONENTS, resultSize} from '../programs/reduce/custom_reducer';
import type {Reducer} from '../programs/reduce/reducers';
import {VALID_COUNT_REDUCER} from '../programs/reduce/statistics';
import {checkOptionNames, parseReduction, type ReduceOptions} from './reduce_options';
import {runReduction} from './run_reduction';

const reducerFor = memoize((reduction: CustomReduction): Reducer => ({...customReducer(reduction), holdsUserCode: true}));

function reduceCustom(graph: Graph, x: Operand, reduction: CustomReduction, axes: readonly number[], keepDims: boolean): Operand {
  if (!countsValues(reduction) || reduction.identity.length < MAX_COMPONENTS) {
    return reduceOperand(graph, x, reducerFor(reduction), axes, keepDims);
  }
  // The accumulator has no room for the count.
  const totals = reduceOperand(graph, x, reducerFor({...reduction, finish: 'a'}), axes, keepDims);
  const counts = reduceOperand(graph, x, VALID_COUNT_REDUCER, axes, keepDims);
  const shape = resultSize(reduction) > 1 ? [...counts.shape, resultSize(reduction)] : counts.shape;
  return addNode(graph, 'finishWithCounts', reduction, [totals, counts], shape, 'float32');
}

/** Reduces `x` with WGSL expressions. The L2 norm is `{identity: 0, map: 'x * x', combine: 'a + b', finish: 'sqrt(a)'}`. */
export function reduce(x: Tensor|TensorLike, options: ReduceOptions): Tensor {
  checkOptionNames(options);
  const run = (graph: Graph, input: Operand, axes: readonly number[], keepDims: boolean): Operand => {
    const reduction = parseReduction(options, input.dtype === 'float32' ? 'float32' : 'int32');
    const result = reduceCustom(graph, input, reduction, axes, keepDims);
    // WGSL has no vector of one, but a list of one gets its axis like any other.
    const isListOfOne = Array.isArray(options.identity) && options.identity.length === 1 && options.finish == null;
    return isListOfOne ? reshape(result, [...result.shape, 1]) : result;
  };
  return runReduction({name: 'reduce', run, gradient: null}, x, options.axis, options.keepDims);
}
