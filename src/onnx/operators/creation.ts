/** Operators that make values from attributes and shapes. */
import * as tf from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import {decide, derive, isSymbolic} from '../../symbolic/derived';
import {add, ceilDivide, greatest, multiply, subtract} from '../../symbolic/dim';
import {check} from '../errors';
import {DOUBLE, elementType, FLOAT, INT64} from '../file/element_types';
import {fillSparse, standInFor} from '../file/sparse';
import {valueOf} from '../file/tensor_data';
import {assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {elementAt, entryAt, integers, listOf, sizesIn, staysOnHost, tabulate} from '../values/host';
import {fillTensor, rangeTensor} from '../values/tensor_ops';
import {assertFitsInt32, type Element, OnnxValue} from '../values/value';
import {combiner, PRODUCT, scalarLike, SUM} from './elementwise';
import type {Operators, Run} from './operator';

function constant(node: GraphNode): Run {
  const [dense, sparse] = [node.tensor('value'), node.sparseTensor('sparse_value')];
  const [float, floats] = [node.float('value_float'), node.floats('value_floats')];
  const [int, ints] = [node.exactInt('value_int'), node.exactInts('value_ints')];
  node.assertAllRead();
  check([dense, sparse, float, floats, int, ints].filter(value => value !== undefined).length <= 1, () => 'it has more than one value');
  const proto = dense ?? (sparse && standInFor(sparse));
  if (proto !== undefined) {
    node.resultType = elementType(proto.dataType);
    return () => {
      fillSparse([proto]);
      return valueOf(proto);
    };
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
    return OnnxValue.of(fillTensor(shape, Number(element), dtype));
  };
}

function countOf(start: Element, limit: Element, delta: number, precision: 'int32'|'float32'|'double'): number {
  const difference = precision === 'int32' ? Number(BigInt(limit) - BigInt(start)) : Number(limit) - Number(start);
  return Math.max(Math.ceil((precision === 'float32' ? Math.fround(difference) : difference) / delta), 0);
}

function sequence(operands: readonly OnnxValue[], isDouble: boolean): OnnxValue {
  const [start, limit] = operands.slice(0, 2).map(operand => operand.symbolicNumber());
  const [delta, {dtype}] = [operands[2].number(), operands[0]];
  check(delta !== 0, () => 'its step is 0');
  const [first, last] = operands.map(operand => entryAt(operand, operand.shape));
  const isOfSizes = dtype === 'int32' && isSymbolic([start, limit]) && operands.every(({fitsTensor}) => fitsTensor);
  const count = isOfSizes ? greatest(ceilDivide(multiply(subtract(limit, start), Math.sign(delta)), Math.abs(delta)), 0) :
                            derive(countOf, first, last, delta, isDouble ? 'double' : dtype as 'int32'|'float32');
  check(decide(Number.isFinite, count), () => `the range from ${start} to ${limit} in steps of ${delta} has no end`);
  assertBuildable([count]);
  if (staysOnHost([], [count])) {
    const [plus, times] = [combiner(SUM, dtype), combiner(PRODUCT, dtype)];
    return tabulate([count], dtype, ([i]) => plus(first, times(i, entryAt(operands[2], operands[2].shape))));
  }
  if (dtype === 'int32') [start, add(start, multiply(subtract(count, 1), delta))].forEach(assertFitsInt32);
  const steps = rangeTensor(count, dtype as 'float32'|'int32');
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
    return x => integers(x.dims.slice(start, end));
  },
  Size: node => {
    node.resultType = INT64;
    return x => integers([x.count], []);
  },
};
