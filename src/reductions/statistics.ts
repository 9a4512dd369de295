/** NumPy's NaN-skipping reductions and standard deviation. */
import type {Tensor, TensorLike} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {memoize} from '../memoize';
import {apply} from '../ops/elementwise';
import {reduce, reducedShape} from '../ops/reduce';
import {slice} from '../ops/views';
import {deviationReducer, NAN_SKIPPING_REDUCERS} from '../programs/reduce/statistics';
import {type Axis, describe} from './arguments';
import {deviationGradient, extremeGradient, meanGradient, prodGradient, sumGradient} from './gradients';
import {type Gradient, type Reduction, runReduction} from './run_reduction';

function skippingNaN(name: string, how: keyof typeof NAN_SKIPPING_REDUCERS, gradient: Gradient): Reduction {
  const run: Reduction['run'] = (graph, x, axes, keepDims) => {
    if ((how === 'min' || how === 'max') && axes.some(axis => x.shape[axis] === 0)) {
      throw new Error(`${name}: cannot reduce an axis of size 0, in shape [${x.shape.join(', ')}].`);
    }
    return reduce(graph, x, x.dtype === 'float32' ? NAN_SKIPPING_REDUCERS[how] : how, axes, keepDims);
  };
  return {name, run, gradient};
}

const NAN_SUM = skippingNaN('nanSum', 'sum', sumGradient);
const NAN_PROD = skippingNaN('nanProd', 'prod', prodGradient);
const NAN_MIN = skippingNaN('nanMin', 'min', extremeGradient(nanMin));
const NAN_MAX = skippingNaN('nanMax', 'max', extremeGradient(nanMax));
const NAN_MEAN = skippingNaN('nanMean', 'mean', meanGradient);

const deviationReducerFor = memoize(deviationReducer);

/** Floats with the same spread. Integers are taken from the first of their slice, because a cast would round large ones together. */
function asFloats(graph: Graph, x: Operand, axes: readonly number[]): Operand {
  if (x.dtype === 'float32') return x;
  const firsts = x.value.size === 0 ? x : slice(graph, x, x.shape.map(() => 0), reducedShape(x.shape, axes, true));
  return apply(graph, 'Difference', x, firsts);
}

/** Two reads of the data: one for the mean, and one for the distances to it. */
function deviation(name: string, skipNaN: boolean, ddof: number): Reduction {
  if (!Number.isFinite(ddof)) throw new Error(`${name}: ddof must be a finite number, but is ${describe(ddof)}.`);
  const run: Reduction['run'] = (graph, x, axes, keepDims) => {
    const floats = (): Operand => asFloats(graph, x, axes);
    // Each pass has floats of its own, so that fusion computes them in its loads and stores none.
    const mean = reduce(graph, floats(), skipNaN ? NAN_SKIPPING_REDUCERS.mean : 'mean', axes, true);
    return reduce(graph, apply(graph, 'Sub', floats(), mean), deviationReducerFor(ddof, skipNaN), axes, keepDims);
  };
  return {name, run, gradient: deviationGradient(skipNaN ? nanStd : std, nanMean, ddof, skipNaN)};
}

/** The sum of the elements that are not NaN; 0 if there are none. */
export function nanSum(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean): Tensor {
  return runReduction(NAN_SUM, x, axis, keepDims);
}

/** The product of the elements that are not NaN; 1 if there are none. */
export function nanProd(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean): Tensor {
  return runReduction(NAN_PROD, x, axis, keepDims);
}

/** The least element that is not NaN; NaN if all are. */
export function nanMin(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean): Tensor {
  return runReduction(NAN_MIN, x, axis, keepDims);
}

/** The greatest element that is not NaN; NaN if all are. */
export function nanMax(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean): Tensor {
  return runReduction(NAN_MAX, x, axis, keepDims);
}

/** The mean of the elements that are not NaN; NaN if there are none. */
export function nanMean(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean): Tensor {
  return runReduction(NAN_MEAN, x, axis, keepDims);
}

/** The standard deviation of the elements that are not NaN, with their count less `ddof` as the divisor. */
export function nanStd(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean, ddof = 0): Tensor {
  return runReduction(deviation('nanStd', true, ddof), x, axis, keepDims);
}

/** The standard deviation, with the count less `ddof` as the divisor. */
export function std(x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean, ddof = 0): Tensor {
  return runReduction(deviation('std', false, ddof), x, axis, keepDims);
}
