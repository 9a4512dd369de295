/** Checks scales and zero points, and shapes them so that they broadcast against what they describe. */
import {ceilDiv, sameNumbers} from '../../../arithmetic';
import {check, shapeText} from '../../errors';
import type {ElementType} from '../../file/element_types';
import type {GraphNode} from '../../lowering/graph_node';
import {assertBroadcastsTo, broadcastTo, reshape, sliceAxis} from '../../values/rearrange';
import {checkedAxis, type OnnxValue, type Shape} from '../../values/value';

/** A zero point may be left out. */
type Parameter = OnnxValue|undefined;

export function assertQuantized(type: ElementType, name: string, mostBits: number): ElementType {
  check(type.wraps !== undefined && type.wraps.bits <= mostBits, () => `its ${name} cannot be of type ${type.name}`);
  return type;
}

/** The type of the quantized input at a position, which its zero point must share. */
export function quantizedInput(node: GraphNode, position: number, zeroPoint: number, mostBits = 8): ElementType {
  const [type, other = type] = [node.inputTypes[position], node.inputTypes[zeroPoint]];
  check(other === type, () => `its input '${node.inputs[position]}' is ${type.name}, and its zero point ${other.name}`);
  return assertQuantized(type, `input '${node.inputs[position]}'`, mostBits);
}

export function assertPaired(scale: OnnxValue, zeroPoint: Parameter): void {
  check(zeroPoint === undefined || zeroPoint.size * scale.size === 1 || sameNumbers(zeroPoint.shape, scale.shape), () =>
      `its scale has the shape ${shapeText(scale.shape)}, and its zero point ${shapeText(zeroPoint?.shape ?? [])}`);
}

export function perTensor<P extends Parameter>(parameter: P): P {
  if (parameter === undefined) return parameter;
  check(parameter.size === 1, () => `it needs one scale or zero point, not the shape ${shapeText(parameter.shape)}`);
  return reshape(parameter, []) as P;
}

/** One for all of a value of this shape, or one for each index along an axis. */
export function perAxis<P extends Parameter>(parameter: P, shape: Shape, givenAxis: number): P {
  if (parameter === undefined || parameter.size === 1) return perTensor(parameter);
  const axis = checkedAxis(givenAxis, shape.length);
  check(sameNumbers(parameter.shape, [shape[axis]]), () =>
      `a scale or zero point of shape ${shapeText(parameter.shape)} does not suit axis ${axis} of the shape ${shapeText(shape)}`);
  return reshape(parameter, shape.slice(axis).map((size, i) => i === 0 ? size : 1)) as P;
}

/** One for each block along an axis. The last block may be short. */
export function perBlock<P extends Parameter>(parameter: P, shape: Shape, givenAxis: number, blockSize: number): P {
  if (parameter === undefined) return parameter;
  const axis = checkedAxis(givenAxis, shape.length);
  const along = (...sizes: number[]): number[] => [...shape.slice(0, axis), ...sizes, ...shape.slice(axis + 1)];
  const [blocks, length] = [ceilDiv(shape[axis], blockSize), Math.min(blockSize, shape[axis])];
  check(sameNumbers(parameter.shape, along(blocks)), () => `a scale or zero point of shape ${shapeText(parameter.shape)} ` +
      `does not suit blocks of ${blockSize} along axis ${axis} of the shape ${shapeText(shape)}`);
  const repeated = broadcastTo(reshape(parameter, along(blocks, 1)), along(blocks, length));
  return sliceAxis(reshape(repeated, along(blocks * length)), axis, 0, shape[axis]) as P;
}

/** One for all of a stack of matrices, or one for each row (axis -2) or column (axis -1), which may differ between the matrices. */
export function perLine<P extends Parameter>(parameter: P, shape: Shape, axis: -1|-2): P {
  if (parameter === undefined || shape.length < 2) return perTensor(parameter);
  if (parameter.rank < 2) return perAxis(parameter, shape, axis);
  assertBroadcastsTo(parameter, shape.map((size, i) => i === shape.length - 3 - axis ? 1 : size), 'scale or zero point');
  return parameter;
}
