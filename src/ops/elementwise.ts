/** Applies the rows of the elementwise table to operands, with broadcasting. */
import {dimOf} from '../compiler/node';
import {elementwiseOperation} from '../compiler/primitive';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, operand} from '../graph/operand';
import {type Dim, identicalDims, productOf} from '../symbolic/dim';
import type {ElementwiseName} from '../wgsl/elementwise_ops';
import type {DeviceDType} from '../wgsl/syntax';
import {broadcastShapeOf, broadcastsOf} from './views';

export function apply<D extends Dim = number>(graph: Graph, name: ElementwiseName, ...operands: readonly Operand<D|number>[]): Operand<D> {
  const [first] = operands;
  let widest: DeviceDType = 'bool';
  let isAligned = true;
  for (const each of operands) {
    const dtype = deviceDType(each);
    if (widest !== 'float32' && dtype !== 'bool') widest = dtype;
    isAligned &&= (each.shape.length === 0 && each.value.isHostScalar) || identicalDims(each.shape, first.shape);
  }
  const operation = elementwiseOperation(name, operands.length, widest);
  const inputs = operands.map(each => each.value);
  if (isAligned) return operand(graph.add(operation, inputs, dimOf(first.value), operation.fn.dtype), first.shape as readonly D[]);
  const {shape, views} = broadcastsOf(operands.map(each => each.shape));
  const size = productOf(shape);
  // A broadcast is never expanded on the host.
  inputs.forEach((value, i) => {
    const spread = views[i];
    if (spread !== null && size !== 0 && size !== 1 && !value.isHostScalar) inputs[i] = graph.add(spread, [value], size, value.dtype);
  });
  return operand(graph.add(operation, inputs, size, operation.fn.dtype), shape as readonly D[]);
}

const CASTS = {float32: 'ToFloat', int32: 'ToInt', bool: 'ToBool'} as const;

export function cast<D extends Dim>(graph: Graph, x: Operand<D>, dtype: DeviceDType): Operand<D> {
  return x.dtype === dtype ? x : apply(graph, CASTS[dtype], x);
}

/** A constant square or cube, as in a variance or a GELU, is only multiplications. */
export function pow<D extends Dim>(graph: Graph, base: Operand<D>, exponent: Operand<D>): Operand<D> {
  const constant = exponent.shape.length === 0 && exponent.dtype === base.dtype ? exponent.value.host?.[0] : undefined;
  if (constant === 2) return apply(graph, 'Square', base);
  if (constant === 3) return apply(graph, 'Cube', base);
  return apply(graph, 'Pow', base, exponent);
}

/** Whether this is `where(isNaN(e), 0, e)`. An attention can take that in only as one op, since no plan knows a scalar's number. */
function zeroesNaN({value: condition, shape}: Operand<Dim>, {value: t, shape: zeros}: Operand<Dim>, e: Operand<Dim>): boolean {
  const isTest = condition.operation?.kind === 'elementwise' && condition.operation.name === 'IsNan' && condition.inputs[0] === e.value;
  const zero = t.operation?.kind === 'view' && t.inputs.length === 1 ? t.inputs[0] : t;
  return isTest && e.dtype === 'float32' && zero.isHostScalar && Object.is(zero.host?.[0], 0) && identicalDims(shape, e.shape) &&
      identicalDims(broadcastShapeOf(zeros, shape), shape);
}

export function select<D extends Dim>(graph: Graph, condition: Operand<D>, t: Operand<D>, e: Operand<D>): Operand<D> {
  return zeroesNaN(condition, t, e) ? apply(graph, 'ZeroIfNan', e) : apply(graph, 'Select', condition, t, e);
}
