/** Follows the shape arithmetic of a decoder, and what it makes of a mask that has no padding. */
import {TensorProto_DataType as Code} from 'onnx-buf';
import {product} from '../../arithmetic';
import type {NodeSummary} from '../running/slots';
import {constantSize, type Fact, type Fixed, listFact, numberOf, numbersOf, type Size, sizesOf, TOTAL} from './facts';

/** Undefined where the rule proves nothing. */
export type Rule = (inputs: readonly Fact[], node: NodeSummary, batch: number) => Fact|readonly Fact[]|undefined;

const RESHAPING = ['Identity', 'Reshape', 'Squeeze', 'Unsqueeze'];
const MOVING = [...RESHAPING, 'Expand', 'Slice', 'Tile', 'Transpose'];
const ARITHMETIC = ['Add', 'Cast', 'Equal', 'Mul', 'Neg', 'Not', 'Sub', 'Where'];

function isScalar(fact: Fact): boolean {
  return (fact as Fixed).shape.length === 0;
}

function holdsIntegers({ints: {to}}: NodeSummary): boolean {
  return to?.[0] === Code.INT32 || to?.[0] === Code.INT64;
}

function plus(a: Size, b: Size, sign: number): Size {
  return [a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]];
}

function sumRule(sign: number): Rule {
  return ([a, b]) => {
    const [first, second] = [sizesOf(a), sizesOf(b)];
    if (second?.length !== 1) return undefined;
    if (a.kind === 'lengths') return {kind: 'lengths', offset: a.offset + sign * (numbersOf(b) as number[])[0]};
    return first && listFact(first.map(size => plus(size, second[0], sign)), [a, b].every(isScalar));
  };
}

const shape: Rule = ([x], {ints: {start, end}}, batch) => {
  const later = x.kind === 'mask' ? [TOTAL] : x.kind === 'per token' ? [[0, x.perToken, 0] as const, ...x.rest.map(constantSize)] : null;
  return later === null ? undefined : listFact([constantSize(batch), ...later].slice(start?.[0], end?.[0]));
};

const gather: Rule = ([list, indices]) => {
  const picked = numbersOf(indices)?.map(index => Number.isNaN(index) ? undefined : sizesOf(list)?.at(index));
  return picked?.every(Boolean) ? listFact(picked as Size[], isScalar(indices)) : undefined;
};

export const SIZE_RULES: Readonly<Record<string, Rule>> = {
  Add: sumRule(1),
  Cast: ([x], node) => x.kind === 'mask' || (holdsIntegers(node) && (x.kind === 'lengths' || sizesOf(x))) ? x :
      x.kind === 'fixed' ? {kind: 'fixed', shape: x.shape} : undefined,
  Concat: parts => parts.every(sizesOf) ? listFact(parts.flatMap(part => sizesOf(part) as Size[])) : undefined,
  ConstantOfShape: ([dims]) => dims.kind === 'fixed' && dims.sizes ? {kind: 'fixed', shape: dims.sizes.map(numberOf)} : undefined,
  Gather: gather,
  Neg: ([x]) => sizesOf(x) && listFact((sizesOf(x) as Size[]).map(size => plus(constantSize(0), size, -1)), isScalar(x)),
  ReduceSum: ([x, axes], {ints}) =>
      x.kind === 'mask' && ['1', '-1'].includes(String(numbersOf(axes) ?? ints.axes)) ? {kind: 'lengths', offset: 0} : undefined,
  Shape: shape,
  Sub: sumRule(-1),
  Unsqueeze: ([x, axes], {ints}) =>
      sizesOf(x) && isScalar(x) && (numbersOf(axes) ?? ints.axes)?.length === 1 ? listFact(sizesOf(x) as Size[]) : undefined,
};

/** For nodes whose result has one number throughout, whatever its shape. Exporters make a bias of the mask in this way. */
export function uniformResult(opType: string, inputs: readonly Fact[]): Fact|undefined {
  const isUniform = (fact: Fact): boolean => fact.kind === 'mask' || fact.kind === 'uniform';
  const isOneNumber = (fact: Fact): boolean => isUniform(fact) || (fact.kind === 'fixed' && product(fact.shape) === 1);
  if (RESHAPING.includes(opType) && inputs[0].kind === 'lengths') return inputs[0];
  const holds = MOVING.includes(opType) ? isUniform(inputs[0]) :
                                          ARITHMETIC.includes(opType) && inputs.every(isOneNumber) && inputs.some(isUniform);
  return holds ? {kind: 'uniform'} : undefined;
}
