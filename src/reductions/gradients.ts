/** Gradients of the statistics, from ordinary ops. An element that was skipped gets 0. */
import {
  add, backend_util, broadcastTo, cast, cumprod, div, equal, fill, isNaN, maximum, mul, reshape, sign, sub, sum, type Tensor, transpose,
  where,
} from '@tensorflow/tfjs-core';
import {product, range} from '../arithmetic';
import type {Gradient} from './run_reduction';

type Statistic = (x: Tensor, axes: number[], keepDims: boolean, ddof?: number) => Tensor;

/** `values`, broadcast to the shape of `x`, with `replacement` wherever `x` is NaN. */
function whereValid(x: Tensor, values: Tensor, replacement = 0): Tensor {
  return where(isNaN(x), fill(x.shape, replacement, 'float32'), broadcastTo(values, x.shape));
}

function validCount(x: Tensor, axes: number[]): Tensor {
  return sum(whereValid(x, fill([], 1, 'float32')), axes, true);
}

export const sumGradient: Gradient = (dy, x) => whereValid(x, dy);

export const meanGradient: Gradient = (dy, x, axes) => whereValid(x, div(dy, maximum(validCount(x, axes), 1)));

/** The product of the others comes from two scans, because dividing by the element would fail at 0. */
export const prodGradient: Gradient = (dy, x, axes) => {
  const order = [...range(x.rank).filter(axis => !axes.includes(axis)), ...axes];
  const grouped = transpose(whereValid(x, cast(x, 'float32'), 1), order);
  const rows = reshape(grouped, [dy.size, product(axes.map(axis => x.shape[axis]))]);
  const others = reshape(mul(cumprod(rows, 1, true), cumprod(rows, 1, true, true)), grouped.shape);
  return whereValid(x, mul(dy, transpose(others, backend_util.getUndoAxesPermutation(order))));
};

/** As with `tf.max`, each of several equal extremes gets the whole gradient. */
export function extremeGradient(extreme: Statistic): Gradient {
  return (dy, x, axes) => where(equal(x, extreme(x, axes, true)), broadcastTo(dy, x.shape), fill(x.shape, 0, 'float32'));
}

export function deviationGradient(deviation: Statistic, mean: Statistic, ddof: number, skipNaN: boolean): Gradient {
  return (dy, x, axes) => {
    const centred = (values: Tensor): Tensor => sub(values, mean(values, axes, true));
    // The second round removes the rounding error of a large mean.
    const distances = whereValid(x, centred(centred(cast(x, 'float32'))));
    const spread = deviation(x, axes, true, ddof);
    // Equal values have no distances, and dividing those by 1 gives them the gradient 0.
    const divisor = mul(add(spread, sub(1, sign(spread))), sub(validCount(x, axes), ddof));
    const gradient = mul(distances, div(dy, divisor));
    return skipNaN ? whereValid(x, gradient) : gradient;
  };
}
