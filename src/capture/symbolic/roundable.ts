/**
 * Finds the float16 values of a recording that may be rounded on their way through a buffer. Rounding must stay a small error, so such
 * a value reaches nothing but sums of products, by way of smooth ops that are finite everywhere. One that reaches a comparison, a root,
 * a logarithm, a divisor or an output stays exact: a maximum must equal its element, and a sigmoid of 0.9999 must not become 1.
 */
import {dimOf, Keep, type NodeList} from '../../compiler/node';
import {isMeaning, type Operation} from '../../compiler/operation';
import {isAlwaysMultiple} from '../../symbolic/dim';

const SMOOTH_OPS = new Set([
  'Abs', 'Add', 'ClipByValue', 'Cube', 'Elu', 'Erf', 'LeakyRelu', 'Maximum', 'Minimum', 'Multiply', 'Neg', 'Prelu', 'Relu', 'Relu6',
  'Selu', 'Sigmoid', 'Softplus', 'Square', 'Sub', 'Tanh',
]);
const SMOOTH_MEANINGS = new Set(['concat', 'gather', 'pool', 'resize']);
const PRODUCTS = new Set(['conv', 'convInputGradient', 'depthwise', 'depthwiseInputGradient', 'fewRows', 'matMul']);

function isProductOf(operation: Operation, position: number): boolean {
  // After the queries, keys and values come masks.
  return operation.kind === 'meaning' && (PRODUCTS.has(operation.name) || (operation.name === 'decoderAttention' && position < 3));
}

function isSmoothIn(operation: Operation, position: number): boolean {
  if (operation.kind === 'elementwise') return SMOOTH_OPS.has(operation.name) || (operation.name === 'RealDiv' && position === 0);
  if (isMeaning(operation, 'reduce')) return operation.attrs.how === 'sum' || operation.attrs.how === 'mean';
  return operation.kind === 'view' || (operation.kind === 'meaning' && SMOOTH_MEANINGS.has(operation.name));
}

/** `areFloat16` is by slot. A view passes that on to its source, which has the same elements. */
export function roundableSlots({nodes, order}: NodeList, areFloat16: readonly boolean[]): number[] {
  const isFloat16 = areFloat16.slice();
  const isExact = nodes.map(({keep}) => keep !== Keep.No);
  for (const slot of [...order].reverse()) {
    const {inputs} = nodes[slot];
    const operation = nodes[slot].operation as Operation;
    if (operation.kind === 'view') isFloat16[inputs[0]] ||= isFloat16[slot];
    inputs.forEach((input, i) => isExact[input] ||= !isProductOf(operation, i) && (isExact[slot] || !isSmoothIn(operation, i)));
  }
  // The lanes past the end of a value hold anything, which would change how its last quad is packed.
  return order.filter(slot => isFloat16[slot] && !isExact[slot] && isAlwaysMultiple(dimOf(nodes[slot]), 4));
}
