/** Extends to complex64 an op that treats real and imaginary parts alike and apart. */
import {complexOperand, type Operand, operand} from '../../graph/operand';
import type {Value} from '../../graph/value';

/** `op` gets the operands as they are, or their real parts and then their imaginary parts. */
export function byParts(operands: readonly Operand[], op: (parts: readonly Operand[]) => Operand): Operand {
  if (operands.every(each => each.imag === null)) return op(operands);
  const other = operands.find(each => each.imag === null);
  if (other !== undefined) throw new Error(`This operation cannot mix complex64 and ${other.dtype} tensors.`);
  const real = op(operands.map(({value, shape}) => operand(value, shape)));
  const imag = op(operands.map(each => operand(each.imag as Value, each.shape)));
  return complexOperand(real.value, imag.value, real.shape);
}
