/** Operators whose result's size depends on data. Each reads what decides that size, and picks in JavaScript. */
import {product} from '../../arithmetic';
import {stridesOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {INT64} from '../file/element_types';
import {assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {indexList} from '../values/host';
import {gather, reshape, withRank} from '../values/rearrange';
import {type Element, OnnxValue} from '../values/value';
import type {Operators, Run} from './operator';
import {NonMaxSuppression} from './suppression';

/** Of the first `length` elements. */
function placesOfNonZeros(x: OnnxValue, length = x.size): Int32Array {
  const elements = x.elements();
  const places = new Int32Array(length);
  let count = 0;
  for (let i = 0; i < length; i++) {
    if (elements[i] !== 0) places[count++] = i;
  }
  return places.slice(0, count);
}

function picked(x: OnnxValue, places: Int32Array, axis: number): OnnxValue {
  const shape = x.shape.map((size, i) => i === axis ? places.length : size);
  return product(shape) === 0 ? OnnxValue.onHost([], shape, x.dtype) : gather(x, indexList(places), axis);
}

/** As in onnxruntime, a scalar counts as a list of one. */
function nonZero(x: OnnxValue): OnnxValue {
  const places = placesOfNonZeros(x);
  const {shape} = withRank(x, Math.max(x.rank, 1));
  assertBuildable([shape.length, places.length]);
  const coords = new Int32Array(shape.length * places.length);
  stridesOf(shape).forEach((stride, axis) => {
    for (let i = 0; i < places.length; i++) coords[axis * places.length + i] = Math.floor(places[i] / stride) % shape[axis];
  });
  return indexList(coords, [shape.length, places.length]);
}

/** With no axis, the operators work on the flattened input. */
function alongAxis(x: OnnxValue, axis: number|undefined): [OnnxValue, number] {
  return axis === undefined ? [reshape(x, [x.size]), 0] : [x, x.axis(axis)];
}

function compress(node: GraphNode): Run {
  const givenAxis = node.int('axis');
  return (given, condition) => {
    check(condition.rank === 1, () => `its condition has the shape ${shapeText(condition.shape)}, and must be a list`);
    const [x, axis] = alongAxis(given, givenAxis);
    return picked(x, placesOfNonZeros(condition, Math.min(condition.size, x.shape[axis])), axis);
  };
}

/** NaNs are equal, and come last. */
function compareElements(a: Element, b: Element): number {
  return a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

/** Compares two slices across an axis by their first elements that differ. */
function sliceComparer(elements: ArrayLike<Element>, shape: readonly number[], axis: number): (a: number, b: number) => number {
  const inner = product(shape.slice(axis + 1));
  return (a, b) => {
    for (let start = 0; start < elements.length; start += shape[axis] * inner) {
      for (let i = start; i < start + inner; i++) {
        const order = compareElements(elements[i + a * inner], elements[i + b * inner]);
        if (order !== 0) return order;
      }
    }
    return 0;
  };
}

function unique(node: GraphNode): Run {
  node.laterResultType = INT64;
  const [givenAxis, isSorted] = [node.int('axis'), node.flag('sorted', true)];
  return given => {
    const [x, axis] = alongAxis(given, givenAxis);
    const compare = sliceComparer(given.host ?? given.elements(), x.shape, axis);
    const sorted = new Int32Array(x.shape[axis]).map((_, i) => i).sort((a, b) => compare(a, b) || a - b);
    // For each slice, the place of the first one that equals it.
    const firstOf = new Int32Array(sorted.length);
    sorted.forEach((place, i) => firstOf[place] = i > 0 && compare(sorted[i - 1], place) === 0 ? firstOf[sorted[i - 1]] : place);
    const firsts = sorted.filter(place => firstOf[place] === place);
    if (!isSorted) firsts.sort();
    const positions = new Int32Array(sorted.length);
    firsts.forEach((place, position) => positions[place] = position);
    const inverse = firstOf.map(first => positions[first]);
    const counts = new Int32Array(firsts.length);
    for (const position of inverse) counts[position]++;
    return [picked(x, firsts, axis), ...[firsts, inverse, counts].map(list => indexList(list))];
  };
}

export const SELECTIONS: Operators = {
  Compress: compress,
  NonMaxSuppression,
  NonZero: node => {
    node.resultType = INT64;
    return nonZero;
  },
  Unique: unique,
};
