/** Operators that make values from attributes and shapes. */
import * as tf from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import {check} from '../errors';
import {DOUBLE, elementType, FLOAT, INT64} from '../file/element_types';
import {valueOf} from '../file/tensor_data';
import type {GraphNode} from '../graph_node';
import {elementAt, integers, listOf, sizesIn, staysOnHost, tabulate} from '../host';
import {assertBuildable} from '../limits';
import type {Operators, Run} from '../operator';
import {assertFitsInt32, OnnxValue} from '../value';
import {scalarLike} from './elementwise';

function constant(node: GraphNode): Run {
  const proto = node.tensor('value');
  const [float, floats] = [node.float('value_float'), node.floats('value_floats')];
  const [int, ints] = [node.exactInt('value_int'), node.exactInts('value_ints')];
  node.assertAllRead();
  check([proto, float, floats, int, ints].filter(value => value !== undefined).length <= 1, () => 'it has more than one value');
  if (proto !== undefined) {
    node.resultType = elementType(proto.dataType);
    return () => valueOf(proto);
  }
  node.resultType = (float ?? floats) === undefined ? INT64 : FLOAT;
  if (float !== undefined) return () => OnnxValue.onHost([float], [], 'float32');
  if (floats !== undefined) return () => listOf(floats, 'float32');
  if (int !== undefined) return () => integers([int], []);
  check(ints !== undefined, () => 'it has no value');
  return () => listOf(ints, 'int32');
}

function filledWith(value: OnnxValue): Run {
  const [element, {dtype}] = [elementAt(value, value.shape), value];
  return sizes => {
    const shape = sizesIn(sizes);
    assertBuildable(shape);
    if (staysOnHost([], shape)) return tabulate(shape, dtype, () => element);
    if (dtype === 'int32') assertFitsInt32(element);
    return OnnxValue.of(tf.fill(shape as number[], Number(element), dtype));
  };
}

function sequence(operands: readonly OnnxValue[], isDouble: boolean): OnnxValue {
  const [start, limit, delta] = operands.map(operand => operand.number());
  const {dtype} = operands[0];
  check(delta !== 0, () => 'its step is 0');
  const exact = dtype === 'int32' ? operands.map(operand => BigInt(elementAt(operand, operand.shape))) : null;
  const span = exact !== null ? Number(exact[1] - exact[0]) : isDouble ? limit - start : Math.fround(limit - start);
  const count = Math.max(Math.ceil(span / delta), 0);
  check(Number.isFinite(count), () => `the range from ${start} to ${limit} in steps of ${delta} has no end`);
  assertBuildable([count]);
  if (staysOnHost([], [count])) return tabulate([count], dtype, ([i]) => exact ? exact[0] + BigInt(i) * exact[2] : start + i * delta);
  if (dtype === 'int32') [start, start + (count - 1) * delta].forEach(assertFitsInt32);
  const steps = tf.range(0, count, 1, dtype as 'float32'|'int32');
  return OnnxValue.of(tf.add(tf.mul(steps, scalarLike(steps, delta)), scalarLike(steps, start)));
}

export const CREATION: Operators = {
  Constant: constant,
  ConstantOfShape: node => {
    const proto = node.tensor('value');
    node.resultType = proto === undefined ? FLOAT : elementType(proto.dataType);
    check(proto === undefined || product(proto.dims.map(Number)) === 1, () => 'its value must have one element');
    return filledWith(proto === undefined ? OnnxValue.onHost([0], [], 'float32') : valueOf(proto));
  },
  Range: node => {
    node.ignore('stash_type');
    const isDouble = node.resultType === DOUBLE;
    return (...operands) => sequence(operands, isDouble);
  },
  Shape: node => {
    node.resultType = INT64;
    const [start, end] = [node.int('start'), node.int('end')];
    return x => integers(x.shape.slice(start, end));
  },
  Size: node => {
    node.resultType = INT64;
    return x => integers([x.size], []);
  },
};
