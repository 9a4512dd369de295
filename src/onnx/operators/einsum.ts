/** Einsum of any number of operands, with ellipses, diagonals and implicit outputs, which TF.js's own lacks. */
import {range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {type Dim, equal, productOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertAtMost} from '../limits';
import {required} from '../lowering/graph_node';
import {reshape, sliceAxis, transpose, withoutAxes} from '../values/rearrange';
import type {OnnxValue} from '../values/value';
import {elementwise, PRODUCT} from './elementwise';
import {matMul} from './matrix';
import type {Operator} from './operator';
import {summed} from './reduction';

/** A value with a label for each axis. The axes under an ellipsis are numbered from its end. */
interface Term {
  readonly x: OnnxValue;
  readonly labels: readonly string[];
}

const ELLIPSIS = '...';
const MOST_CHARACTERS = 1024;

function expanded(subscript: string, hidden: number): string[] {
  const [head, tail] = subscript.split(ELLIPSIS);
  return tail === undefined ? [...head] : [...head, ...range(hidden).reverse().map(String), ...tail];
}

function sizeOf({x, labels}: Term, label: string): Dim {
  return x.dims[labels.indexOf(label)] ?? 1;
}

/** With one axis for each group of labels. */
function arranged(term: Term, groups: readonly (readonly string[])[]): OnnxValue {
  const perm = groups.flat().map(label => term.labels.indexOf(label)).filter(axis => axis >= 0);
  return reshape(transpose(term.x, perm), groups.map(group => productOf(group.map(label => sizeOf(term, label)))));
}

function withoutRepeats(term: Term): Term {
  const {x, labels} = term;
  const second = labels.findIndex((label, axis) => labels.indexOf(label) < axis);
  if (second < 0) return term;
  const first = labels.indexOf(labels[second]);
  const size = pinned(x.dims[first]);
  check(equal(x.dims[second], size), () => `the shape ${shapeText(x.dims)} has no diagonal along '${labels[first]}'`);
  const others = range(x.rank).filter(axis => axis !== first && axis !== second);
  const squares = reshape(transpose(x, [...others, first, second]), [...others.map(axis => x.dims[axis]), size * size]);
  return withoutRepeats({x: sliceAxis(squares, others.length, 0, size, size + 1), labels: [...others, first].map(axis => labels[axis])});
}

/** A size that follows symbols becomes a plain 1 where it must broadcast against the other term. */
function withPlainOnes({x, labels}: Term, other: Term): Term {
  const broadcasts = (size: Dim, label: string): boolean =>
      sizeOf(other, label) !== 1 && !equal(size, sizeOf(other, label)) && equal(size, 1);
  return {x: reshape(x, x.dims.map((size, axis) => broadcasts(size, labels[axis]) ? 1 : size)), labels};
}

/** Axes of size 1 go too, which makes them broadcast. */
function summedTo({x, labels}: Term, kept: readonly string[]): Term {
  const axes = range(x.rank).filter(axis => x.dims[axis] === 1 || !kept.includes(labels[axis]));
  const long = axes.filter(axis => x.dims[axis] !== 1);
  const sums = long.length > 0 ? summed(x, long) : x;
  return {x: withoutAxes(sums, axes), labels: labels.filter((_, axis) => !axes.includes(axis))};
}

function contracted(left: Term, right: Term, kept: readonly string[]): Term {
  const [a, b] = [[left, right], [right, left]].map(([own, other]) => summedTo(withPlainOnes(own, other), [...kept, ...other.labels]));
  const shared = a.labels.filter(label => b.labels.includes(label));
  for (const label of shared) check(equal(sizeOf(a, label), sizeOf(b, label)), () =>
      `its operands disagree on the size of '${label}'`);
  const [batch, depth] = [true, false].map(isKept => shared.filter(label => kept.includes(label) === isKept));
  const [rows, columns] = [a, b].map(({labels}) => labels.filter(label => !shared.includes(label)));
  const labels = [...batch, ...rows, ...columns];
  const aligned = (term: Term): OnnxValue => arranged(term, labels.map(label => [label]));
  if (depth.length === 0) return {x: elementwise(PRODUCT, aligned(a), aligned(b)), labels};
  const products = matMul(arranged(a, [batch, rows, depth]), arranged(b, [batch, depth, columns]));
  return {x: reshape(products, labels.map(label => sizeOf(columns.includes(label) ? b : a, label))), labels};
}

export const Einsum: Operator = node => {
  const equation = required(node.string('equation'), 'equation').replaceAll(' ', '');
  assertAtMost(equation.length, MOST_CHARACTERS, 'characters for its equation');
  const [left, explicit, ...extra] = equation.split('->');
  const subscripts = left.split(',');
  const letters = [...left.replace(/[.,]/g, '')];
  const result = explicit ?? ELLIPSIS + letters.filter(letter => letters.indexOf(letter) === letters.lastIndexOf(letter)).sort().join('');
  const isValid = extra.length === 0 && [...subscripts, result].every(subscript => /^[a-z]*(\.{3}[a-z]*)?$/i.test(subscript)) &&
      expanded(result, 0).every((letter, i, all) => letters.includes(letter) && all.indexOf(letter) === i);
  check(isValid && subscripts.length === node.inputs.length, () => `'${equation}' is not an equation for ${node.inputs.length} operands`);
  return (...operands) => {
    const hidden = operands.map((x, i) => x.rank - expanded(subscripts[i], 0).length);
    const terms = operands.map((x, i) => {
      const labels = expanded(subscripts[i], hidden[i]);
      check(labels.length === x.rank, () => `'${subscripts[i]}' does not suit the shape ${shapeText(x.dims)}`);
      return withoutRepeats({x, labels});
    });
    const output = expanded(result, Math.max(...hidden));
    const whole = terms.reduce((a, b, i) => contracted(a, b, [...output, ...terms.slice(i + 1).flatMap(({labels}) => labels)]));
    return arranged(summedTo(whole, output), output.map(label => [label]));
  };
};
