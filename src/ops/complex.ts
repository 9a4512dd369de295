/** Complex arithmetic, as elementwise ops on real and imaginary parts. */
import type {Graph} from '../graph/graph';
import {complexOperand, type Operand, operand} from '../graph/operand';
import type {Value} from '../graph/value';
import type {Dim} from '../symbolic/dim';
import {apply, cast} from './elementwise';
import {fill} from './views';

export function realPart<D extends Dim>(x: Operand<D>): Operand<D> {
  return operand(x.value, x.shape);
}

export function imagPart<D extends Dim>(graph: Graph, x: Operand<D>): Operand<D> {
  return x.imag === null ? fill(graph, x.shape, 0, 'float32') : operand(x.imag, x.shape);
}

/** The parts have one shape. */
export function complex<D extends Dim>(graph: Graph, real: Operand<D>, imag: Operand<D>): Operand<D> {
  return complexOperand(cast(graph, real, 'float32').value, cast(graph, imag, 'float32').value, real.shape);
}

/** For ops that treat the two parts alike and apart. */
export function applyToParts<D extends Dim>(graph: Graph, name: 'Add'|'Sub'|'Neg', ...operands: readonly Operand<D>[]): Operand<D> {
  return complex(graph, apply(graph, name, ...operands.map(realPart)), apply(graph, name, ...operands.map(x => imagPart(graph, x))));
}

export function multiplyComplex<D extends Dim>(graph: Graph, a: Operand<D>, b: Operand<D>): Operand<D> {
  const [realA, imagA, realB, imagB] = [realPart(a), imagPart(graph, a), realPart(b), imagPart(graph, b)];
  const times = (x: Operand<D>, y: Operand<D>): Operand<D> => apply(graph, 'Multiply', x, y);
  return complex(
      graph, apply(graph, 'Sub', times(realA, realB), times(imagA, imagB)), apply(graph, 'Add', times(realA, imagB), times(imagA, realB)));
}

/** `op` gets the operands as they are, or their real parts and then their imaginary parts. */
export function byParts<D extends Dim>(operands: readonly Operand<D>[], op: (parts: readonly Operand<D>[]) => Operand<D>): Operand<D> {
  if (operands.every(each => each.imag === null)) return op(operands);
  const other = operands.find(each => each.imag === null);
  if (other !== undefined) throw new Error(`This operation cannot mix complex64 and ${other.dtype} tensors.`);
  const real = op(operands.map(({value, shape}) => operand(value, shape)));
  const imag = op(operands.map(each => operand(each.imag as Value, each.shape)));
  return complexOperand(real.value, imag.value, real.shape);
}
