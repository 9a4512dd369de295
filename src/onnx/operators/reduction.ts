/** Reductions, softmax and cumulative sums and products. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {productOf} from '../../symbolic/dim';
import {type ElementType, limitsOf} from '../file/element_types';
import {mapGroups, staysOnHost} from '../values/host';
import {broadcastTo, withoutAxes} from '../values/rearrange';
import {dimsOf, type DType, where} from '../values/tensor_ops';
import {type Element, type Entry, OnnxValue} from '../values/value';
import {absolute, combiner, type Fold, GREATEST, LEAST, PRODUCT, scalarLike, SUM, throughFloats} from './elementwise';
import {dividedSum} from './long_division';
import type {Operator, Operators} from './operator';
import {wholeRoot} from './powers';

/** It keeps the reduced axes, with size 1. */
type Reduce = (x: tf.Tensor, positions: number[]) => tf.Tensor;

function keepingAxes(reduce: typeof tf.sum): Reduce {
  return (x, positions) => positions.length === 0 ? x : reduce(x, positions, true);
}

const [sum, max, floatMean] = [tf.sum, tf.max, tf.mean].map(keepingAxes);

/** It rounds towards zero. */
const integerMean: Reduce = (x, positions) => {
  const [count, zero] = [productOf(positions.map(position => dimsOf(x)[position])), scalarLike(x, 0)];
  const [quotient, remainder] = dividedSum([x], digit => sum(digit, positions), scalarLike(x, count), count);
  return tf.add(quotient, tf.cast(tf.logicalAnd(tf.less(quotient, zero), tf.notEqual(remainder, zero)), 'int32'));
};

export const mean: Reduce = (x, positions) => (x.dtype === 'float32' ? floatMean : integerMean)(x, positions);

const sumOfSquares: Reduce = (x, positions) => sum(tf.mul(x, x), positions);

const norm: Reduce = (x, positions) => {
  if (x.dtype === 'float32') return tf.sqrt(sum(tf.square(x), positions));
  return wholeRoot(norm(tf.cast(x, 'float32'), positions), sumOfSquares(x, positions), tf.scalar(2));
};

const logSumExp: Reduce = (x, positions) => {
  const peak = max(x, positions);
  const shift = where(tf.isFinite(peak), peak, 0);
  return tf.add(tf.log(sum(tf.exp(tf.sub(x, shift)), positions)), shift);
};

function ofFloats(reduce: Reduce): Reduce {
  return (x, positions) => throughFloats(x, floats => reduce(floats, positions));
}

/** Of one group of elements on the host. */
type ReduceElements = (group: readonly Element[], dtype: DType) => Element;

function folding(fold: Fold): ReduceElements {
  return (group, dtype) => (group as readonly Entry[]).reduce(combiner(fold, dtype)) as Element;
}

const total = folding(SUM);
const totalOfSquares: ReduceElements = (group, dtype) =>
    total(group.map(element => combiner(PRODUCT, dtype)(element, element) as Element), dtype);

function logOfTotalExp(group: readonly Element[]): number {
  const peak = Number(folding(GREATEST)(group, 'float32'));
  return Number.isFinite(peak) ? peak + Math.log(Number(total(group.map(element => Math.exp(Number(element) - peak)), 'float32'))) : peak;
}

interface Reduction {
  readonly tensors: Reduce;
  readonly elements: ReduceElements;
  /** Set where `elements` is a fold, which keeps the identity of sizes that are symbols. */
  readonly folds?: boolean;
  /** The result for no elements. */
  readonly ofNothing: (type: ElementType) => number;
}

const SUMMATION: Reduction = {tensors: sum, elements: total, ofNothing: () => 0};
const leastOf = (type: ElementType): number => limitsOf(type)[0];

/** It keeps the reduced axes, with size 1. */
function reduced(x: OnnxValue, axes: readonly number[], {tensors, elements, folds}: Reduction, ofNothing: number): OnnxValue {
  const shape = x.dims.map((size, axis) => axes.includes(axis) ? 1 : size);
  if (x.isEmpty) return broadcastTo(OnnxValue.onHost([ofNothing], [], x.dtype), shape);
  if (staysOnHost([x], shape)) {
    return mapGroups(x, axes, 1, x.dtype, group => [elements(folds ? group as Element[] : pinned(group), x.dtype)]);
  }
  return x.map(stored => tensors(stored, axes.map(axis => x.positionOf(axis))));
}

export function summed(x: OnnxValue, axes: readonly number[]): OnnxValue {
  return reduced(x, axes, SUMMATION, 0);
}

function reduction(kind: Reduction, axesInputSince = 18): Operator {
  return node => {
    const axesOf = node.intsOrInput('axes', axesInputSince);
    const [keepsAxes, emptyMeansNone] = [node.flag('keepdims', true), node.flag('noop_with_empty_axes')];
    const ofNothing = kind.ofNothing(node.resultType);
    return (x, axesInput?: OnnxValue) => {
      const given = pinned(axesOf(axesInput)) ?? [];
      const axes = given.length > 0 || emptyMeansNone ? [...new Set(given.map(axis => x.axis(axis)))] : range(x.rank);
      const result = reduced(x, axes, kind, ofNothing);
      return keepsAxes ? result : withoutAxes(result, axes);
    };
  };
}

/** Before opset 13 it ran over every axis from `axis` on. */
function softmaxLike(normalize: Reduce): Operator {
  return node => {
    const flattens = node.opset < 13;
    const givenAxis = node.int('axis') ?? (flattens ? 1 : -1);
    return x => {
      const first = x.axis(givenAxis);
      const axes = flattens ? range(x.rank).slice(first) : [first];
      return x.isEmpty ? x : x.map(stored => normalize(stored, axes.map(axis => x.positionOf(axis))));
    };
  };
}

function cumulative(scan: typeof tf.cumsum, fold: Fold, identity: number): Operator {
  return node => {
    const [exclusive, reverse] = [node.flag('exclusive'), node.flag('reverse')];
    return (x, axisInput) => {
      const axis = x.axis(axisInput.number());
      if (x.isEmpty) return x;
      if (!x.isOnHost) return x.map(stored => scan(stored, x.positionOf(axis), exclusive, reverse));
      const combine = combiner(fold, x.dtype);
      return mapGroups(x, [axis], x.shape[axis], x.dtype, group => {
        const totals: Entry[] = [identity];
        for (const element of reverse ? group.reverse() : group) totals.push(combine(totals[totals.length - 1], element));
        const wanted = exclusive ? totals.slice(0, -1) : totals.slice(1);
        return reverse ? wanted.reverse() : wanted;
      });
    };
  };
}

export const REDUCTIONS: Operators = {
  ReduceL1: reduction({
    ...SUMMATION,
    tensors: (x, positions) => sum(absolute(x), positions),
    elements: (group, dtype) => total(group.map(element => element < 0 ? -element : element), dtype),
  }),
  ReduceL2: reduction({...SUMMATION, tensors: norm, elements: group => Math.sqrt(Number(totalOfSquares(group, 'float32')))}),
  ReduceLogSum: reduction({
    tensors: ofFloats((x, positions) => tf.log(sum(x, positions))),
    elements: (group, dtype) => Math.log(Number(total(group, dtype))),
    ofNothing: leastOf,
  }),
  ReduceLogSumExp: reduction({tensors: ofFloats(logSumExp), elements: logOfTotalExp, ofNothing: leastOf}),
  ReduceMax: reduction({tensors: max, elements: folding(GREATEST), folds: true, ofNothing: leastOf}),
  ReduceMean: reduction({
    tensors: mean,
    elements: (group, dtype) =>
        dtype === 'float32' ? Number(total(group, dtype)) / group.length : BigInt(total(group, dtype)) / BigInt(group.length),
    ofNothing: () => NaN,
  }),
  ReduceMin: reduction({tensors: keepingAxes(tf.min), elements: folding(LEAST), folds: true, ofNothing: type => limitsOf(type)[1]}),
  ReduceProd: reduction({tensors: keepingAxes(tf.prod), elements: folding(PRODUCT), folds: true, ofNothing: () => 1}),
  ReduceSum: reduction({...SUMMATION, folds: true}, 13),
  ReduceSumSquare: reduction({...SUMMATION, tensors: sumOfSquares, elements: totalOfSquares}),

  LogSoftmax: softmaxLike((x, positions) => {
    const shifted = tf.sub(x, max(x, positions));
    return tf.sub(shifted, tf.log(sum(tf.exp(shifted), positions)));
  }),
  Softmax: softmaxLike((x, positions) => {
    if (positions.length === 1 && positions[0] === x.rank - 1) return tf.softmax(x);
    const weights = tf.exp(tf.sub(x, max(x, positions)));
    return tf.div(weights, sum(weights, positions));
  }),

  CumProd: cumulative(tf.cumprod, PRODUCT, 1),
  CumSum: cumulative(tf.cumsum, SUM, 0),
};
