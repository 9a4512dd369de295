/** Operators that make values from attributes and shapes. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {check} from '../errors';
import {elementType, FLOAT, INT64} from '../file/element_types';
import {valueOf} from '../file/tensor_data';
import type {GraphNode} from '../graph_node';
import {integers, listOf, sizesIn, staysOnHost, tabulate} from '../host';
import type {Operators, Run} from '../operator';
import {assertFitsInt32, Value} from '../value';
import {scalarLike} from './elementwise';

function constant(node: GraphNode): Run {
  const proto = node.tensor('value');
  const [float, floats] = [node.float('value_float'), node.floats('value_floats')];
  const [int, ints] = [node.int('value_int'), node.ints('value_ints')];
  node.assertAllRead();
  if (proto !== undefined) {
    node.resultType = elementType(proto.dataType);
    return () => valueOf(proto);
  }
  node.resultType = (float ?? floats) === undefined ? INT64 : FLOAT;
  if (float !== undefined) return () => Value.onHost([float], [], 'float32');
  if (floats !== undefined) return () => listOf(floats, 'float32');
  if (int !== undefined) return () => integers([int], []);
  check(ints !== undefined, () => 'it has no value');
  return () => listOf(ints, 'int32');
}

function filledWith(element: Value): Run {
  const [number, {dtype}] = [element.number(), element];
  return sizes => {
    const shape = sizesIn(sizes);
    if (staysOnHost([], shape)) return tabulate(shape, dtype, () => number);
    if (dtype === 'int32') assertFitsInt32(number);
    return Value.of(tf.fill(shape as number[], number, dtype));
  };
}

function sequence(...operands: Value[]): Value {
  const [start, limit, delta] = operands.map(operand => operand.number());
  const {dtype} = operands[0];
  const count = Math.max(Math.ceil((dtype === 'float32' ? Math.fround(limit - start) : limit - start) / delta), 0);
  check(Number.isFinite(count), () => `the range from ${start} to ${limit} in steps of ${delta} has no end`);
  if (staysOnHost([], [count])) return listOf(range(count).map(i => start + i * delta), dtype);
  if (dtype === 'int32') [start, start + (count - 1) * delta].forEach(assertFitsInt32);
  const steps = tf.range(0, count, 1, dtype as 'float32'|'int32');
  return Value.of(tf.add(tf.mul(steps, scalarLike(steps, delta)), scalarLike(steps, start)));
}

export const CREATION: Operators = {
  Constant: constant,
  ConstantOfShape: node => {
    const proto = node.tensor('value');
    node.resultType = proto === undefined ? FLOAT : elementType(proto.dataType);
    check(proto === undefined || product(proto.dims.map(Number)) === 1, () => 'its value must have one element');
    return filledWith(proto === undefined ? Value.onHost([0], [], 'float32') : valueOf(proto));
  },
  Range: node => {
    node.needsInputs(3);
    return sequence;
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
