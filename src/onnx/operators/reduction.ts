/** Reductions, softmax and cumulative sums. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {type ElementType, limitsOf} from '../file/element_types';
import {elementAt, tabulate} from '../host';
import type {Operator, Operators} from '../operator';
import {withoutAxes} from '../rearrange';
import {Value} from '../value';
import {absolute, divide, scalarLike, throughFloats} from './elementwise';

/** It keeps the reduced axes, with size 1. */
type Reduce = (x: tf.Tensor, positions: number[]) => tf.Tensor;

function keepingAxes(reduce: typeof tf.sum): Reduce {
  return (x, positions) => positions.length === 0 ? x : reduce(x, positions, true);
}

const [sum, max, floatMean] = [tf.sum, tf.max, tf.mean].map(keepingAxes);

export const mean: Reduce = (x, positions) => x.dtype === 'float32' ?
    floatMean(x, positions) : divide(sum(x, positions), scalarLike(x, product(positions.map(position => x.shape[position]))));

const logSumExp: Reduce = (x, positions) => {
  const peak = max(x, positions);
  const shift = tf.where(tf.isFinite(peak), peak, 0);
  return tf.add(tf.log(sum(tf.exp(tf.sub(x, shift)), positions)), shift);
};

function ofFloats(reduce: Reduce): Reduce {
  return (x, positions) => throughFloats(x, floats => reduce(floats, positions));
}

interface ReductionOptions {
  /** For a whole list of numbers on the host, such as a shape. */
  readonly numbers?: (all: readonly number[]) => number;
  readonly axesInputSince?: number;
  /** The result for no elements, where backends differ or it depends on the model's own type. */
  readonly ofNothing?: (type: ElementType) => number;
}

function reduction(reduce: Reduce, {numbers, axesInputSince = 18, ofNothing}: ReductionOptions = {}): Operator {
  return node => {
    const axesOf = node.intsOrInput('axes', axesInputSince);
    const [keepsAxes, emptyMeansNone] = [node.flag('keepdims', true), node.flag('noop_with_empty_axes')];
    const identity = ofNothing?.(node.resultType);
    return (x, axesInput?: Value) => {
      const given = axesOf(axesInput) ?? [];
      const axes = given.length > 0 || emptyMeansNone ? [...new Set(given.map(axis => x.axis(axis)))] : range(x.rank);
      if (x.size === 0 && identity !== undefined) {
        return Value.of(tf.fill(x.shape.flatMap((size, axis) => !axes.includes(axis) ? size : keepsAxes ? 1 : []), identity, x.dtype));
      }
      const reduced = numbers !== undefined && x.host !== null && x.size > 0 && axes.length === x.rank ?
          Value.onHost([numbers(x.host)], x.shape.map(() => 1), x.dtype) :
          x.map(stored => reduce(stored, axes.map(axis => x.positionOf(axis))));
      return keepsAxes ? reduced : withoutAxes(reduced, axes);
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
      return x.size === 0 ? x : x.map(stored => normalize(stored, axes.map(axis => x.positionOf(axis))));
    };
  };
}

export const REDUCTIONS: Operators = {
  ReduceL1: reduction((x, positions) => sum(absolute(x), positions)),
  ReduceL2: reduction(ofFloats((x, positions) => tf.sqrt(sum(tf.square(x), positions)))),
  ReduceLogSum: reduction(ofFloats((x, positions) => tf.log(sum(x, positions)))),
  ReduceLogSumExp: reduction(ofFloats(logSumExp)),
  ReduceMax: reduction(max, {numbers: all => Math.max(...all), ofNothing: type => limitsOf(type)[0]}),
  ReduceMean: reduction(mean),
  ReduceMin: reduction(keepingAxes(tf.min), {numbers: all => Math.min(...all), ofNothing: type => limitsOf(type)[1]}),
  ReduceProd: reduction(keepingAxes(tf.prod), {numbers: product}),
  ReduceSum: reduction(sum, {numbers: all => all.reduce((a, b) => a + b), axesInputSince: 13}),
  ReduceSumSquare: reduction((x, positions) => sum(tf.mul(x, x), positions)),

  LogSoftmax: softmaxLike((x, positions) => {
    const shifted = tf.sub(x, max(x, positions));
    return tf.sub(shifted, tf.log(sum(tf.exp(shifted), positions)));
  }),
  Softmax: softmaxLike((x, positions) => {
    if (positions.length === 1 && positions[0] === x.rank - 1) return tf.softmax(x);
    const weights = tf.exp(tf.sub(x, max(x, positions)));
    return tf.div(weights, sum(weights, positions));
  }),

  CumSum: node => {
    node.needsInputs(2);
    const [exclusive, reverse] = [node.flag('exclusive'), node.flag('reverse')];
    const isSummed = (i: number, place: number): boolean => i === place ? !exclusive : i > place === reverse;
    return (x, axisInput) => {
      const axis = x.axis(axisInput.number());
      if (x.host === null) return x.map(stored => tf.cumsum(stored, x.positionOf(axis), exclusive, reverse));
      return tabulate(x.shape, x.dtype, coords => range(x.shape[axis]).filter(i => isSummed(i, coords[axis]))
          .reduce((total, i) => total + elementAt(x, coords.map((own, other) => other === axis ? i : own)), 0));
    };
  },
};
