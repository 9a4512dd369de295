/** Applies the rows of the elementwise table to operands, with broadcasting. */
import {backend_util} from '@tensorflow/tfjs-core';
import {product, sameNumbers} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {deviceDType, type Operand, operand} from '../../graph/operand';
import {elementwiseOperation, type ElementwiseOperation} from '../../compiler/operation';
import {ELEMENTWISE_OPS, type ElementwiseName, type ElementwiseOp} from '../../wgsl/elementwise_ops';
import {type DeviceDType, scalarType} from '../../wgsl/syntax';
import {broadcastValue} from './views';

const operations = new Map<ElementwiseName, Partial<Record<DeviceDType, ElementwiseOperation>>>();

function operationFor(name: ElementwiseName, arity: number, widest: DeviceDType): ElementwiseOperation {
  let byDType = operations.get(name);
  if (byDType === undefined) operations.set(name, byDType = {});
  return byDType[widest] ??= defineOperation(name, arity, widest);
}

function defineOperation(name: ElementwiseName, arity: number, widest: DeviceDType): ElementwiseOperation {
  const op: ElementwiseOp = ELEMENTWISE_OPS[name];
  const usesInt = widest !== 'float32' && op.int !== undefined;
  const code = usesInt ? op.int : op.float;
  if (code === undefined) throw new Error(`${name} does not support ${widest} tensors.`);
  const dtype = op.dtype ?? (usesInt ? widest : 'float32');
  const result = dtype === 'bool' ? `i32(bool(${code}))` : `${scalarType(dtype)}(${code})`;
  return elementwiseOperation({
    name: `${name}_${widest}`,
    parameters: new Array<'i32'|'f32'>(arity).fill(usesInt ? 'i32' : 'f32'),
    dtype,
    body: /\breturn\b/.test(code) ? code : `return ${result};`,
  });
}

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
  const operation = operationFor(name, operands.length, widest);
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
