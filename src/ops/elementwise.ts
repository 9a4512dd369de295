/** Applies the rows of the elementwise table to operands, with broadcasting. */
import {product, sameNumbers} from '../arithmetic';
import {elementwiseOperation} from '../compiler/operation';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, operand} from '../graph/operand';
import type {ElementwiseName} from '../wgsl/elementwise_ops';
import type {DeviceDType} from '../wgsl/syntax';
import {broadcastsOf} from './views';

export function apply(graph: Graph, name: ElementwiseName, ...operands: readonly Operand[]): Operand {
  const [first] = operands;
  let widest: DeviceDType = 'bool';
  let isAligned = true;
  for (const each of operands) {
    const dtype = deviceDType(each);
    if (widest !== 'float32' && dtype !== 'bool') widest = dtype;
    isAligned &&= (each.shape.length === 0 && each.value.isHostScalar) || sameNumbers(each.shape, first.shape);
  }
  const operation = elementwiseOperation(name, operands.length, widest);
  const inputs = operands.map(each => each.value);
  if (isAligned) return operand(graph.add(operation, inputs, first.value.size, operation.fn.dtype), first.shape);
  const {shape, views} = broadcastsOf(operands.map(each => each.shape));
  const size = product(shape);
  // A broadcast is never expanded on the host.
  inputs.forEach((value, i) => {
    if (value.size !== size && size > 0 && !value.isHostScalar) inputs[i] = graph.add(views[i], [value], size, value.dtype);
  });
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
