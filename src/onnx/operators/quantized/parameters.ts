/** Checks scales and zero points, and shapes them so that they broadcast against what they describe. */
import {ceilDivide, type Dim, type Dims, equal, least, multiply, sameDims} from '../../../symbolic/dim';
import {check, checkSupported, shapeText} from '../../errors';
import type {ElementType} from '../../file/element_types';
import type {GraphNode} from '../../lowering/graph_node';
import {assertBroadcastsTo, broadcastTo, reshape, sliceAxis} from '../../values/rearrange';
import {checkedAxis, type OnnxValue} from '../../values/value';

/** A zero point may be left out. */
type Parameter = OnnxValue|undefined;

export function assertQuantized(type: ElementType, name: string, mostBits: number): ElementType {
  checkSupported(type.wraps !== undefined && type.wraps.bits <= mostBits, () => `its ${name} cannot be of type ${type.name}`);
  return type;
}

/** The type of the quantized input at a position, which its zero point must share. */
export function quantizedInput(node: GraphNode, position: number, zeroPoint: number, mostBits = 8): ElementType {
  const [type, other = type] = [node.inputTypes[position], node.inputTypes[zeroPoint]];
  check(other === type, () => `its input '${node.inputs[position]}' is ${type.name}, and its zero point ${other.name}`);
  return assertQuantized(type, `input '${node.inputs[position]}'`, mostBits);
}

export function assertPaired(scale: OnnxValue, zeroPoint: Parameter): void {
  check(zeroPoint === undefined || sameDims(zeroPoint.dims, scale.dims) || equal(multiply(zeroPoint.count, scale.count), 1), () =>
      `its scale has the shape ${shapeText(scale.dims)}, and its zero point ${shapeText(zeroPoint?.dims ?? [])}`);
}

export function perTensor<P extends Parameter>(parameter: P): P {
  if (parameter === undefined) return parameter;
  check(equal(parameter.count, 1), () => `it needs one scale or zero point, not the shape ${shapeText(parameter.dims)}`);
  return reshape(parameter, []) as P;
}

/** One for all of a value of this shape, or one for each index along an axis. */
export function perAxis<P extends Parameter>(parameter: P, shape: Dims, givenAxis: number): P {
  if (parameter === undefined || equal(parameter.count, 1)) return perTensor(parameter);
  const axis = checkedAxis(givenAxis, shape.length);
  check(sameDims(parameter.dims, [shape[axis]]), () =>
      `a scale or zero point of shape ${shapeText(parameter.dims)} does not suit axis ${axis} of the shape ${shapeText(shape)}`);
  return reshape(parameter, shape.slice(axis).map((size, i) => i === 0 ? size : 1)) as P;
}

/** One for each block along an axis. The last block may be short. */
export function perBlock<P extends Parameter>(parameter: P, shape: Dims, givenAxis: number, blockSize: number): P {
  if (parameter === undefined) return parameter;
  const axis = checkedAxis(givenAxis, shape.length);
  const along = (...sizes: Dim[]): Dims => [...shape.slice(0, axis), ...sizes, ...shape.slice(axis + 1)];
  const [blocks, length] = [ceilDivide(shape[axis], blockSize), least(blockSize, shape[axis])];
  check(sameDims(parameter.dims, along(blocks)), () => `a scale or zero point of shape ${shapeText(parameter.dims)} ` +
      `does not suit blocks of ${blockSize} along axis ${axis} of the shape ${shapeText(shape)}`);
  const repeated = broadcastTo(reshape(parameter, along(blocks, 1)), along(blocks, length));
  return sliceAxis(reshape(repeated, along(multiply(blocks, length))), axis, 0, shape[axis]) as P;
}

/** One for all of a stack of matrices, or one for each row (axis -2) or column (axis -1), which may differ between the matrices. */
export function perLine<P extends Parameter>(parameter: P, shape: Dims, axis: -1|-2): P {
  if (parameter === undefined || shape.length < 2) return perTensor(parameter);
  if (parameter.rank < 2) return perAxis(parameter, shape, axis);
  assertBroadcastsTo(parameter, shape.map((size, i) => i === shape.length - 3 - axis ? 1 : size), 'scale or zero point');
  return parameter;
}
