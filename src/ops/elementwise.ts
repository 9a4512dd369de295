/** Applies the rows of the elementwise table to operands, with broadcasting. */
import {backend_util} from '@tensorflow/tfjs-core';
import {product, sameNumbers} from '../arithmetic';
import {elementwiseOperation} from '../compiler/operation';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, operand} from '../graph/operand';
import type {ElementwiseName} from '../wgsl/elementwise_ops';
import type {DeviceDType} from '../wgsl/syntax';
import {broadcastValue} from './views';

export function apply(graph: Graph, name: ElementwiseName, ...operands: readonly Operand[]): Operand {
  let {shape} = operands[0];
  let widest: DeviceDType = 'bool';
  for (const each of operands) {
    const dtype = deviceDType(each);
    if (widest !== 'float32' && dtype !== 'bool') widest = dtype;
    if (each.shape !== shape && each.shape.length > 0 && !sameNumbers(each.shape, shape)) {
      shape = backend_util.assertAndGetBroadcastShape(shape as number[], each.shape as number[]);
    }
  }
  const size = product(shape);
  const operation = elementwiseOperation(name, operands.length, widest);
  const inputs = operands.map(each => each.value.isHostScalar || size === 0 ? each.value : broadcastValue(graph, each, shape, size));
  return operand(graph.add(operation, inputs, size, operation.fn.dtype), shape);
}

const CASTS = {float32: 'ToFloat', int32: 'ToInt', bool: 'ToBool'} as const;

export function cast(graph: Graph, x: Operand, dtype: DeviceDType): Operand {
  return x.dtype === dtype ? x : apply(graph, CASTS[dtype], x);
}

/** A constant square or cube, as in a variance or a GELU, is only multiplications. */
export function pow(graph: Graph, base: Operand, exponent: Operand): Operand {
  const constant = exponent.shape.length === 0 && exponent.dtype === base.dtype ? exponent.value.host?.[0] : undefined;
  if (constant === 2) return apply(graph, 'Square', base);
  if (constant === 3) return apply(graph, 'Cube', base);
  return apply(graph, 'Pow', base, exponent);
}
