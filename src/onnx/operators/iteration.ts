/** What the operators with subgraphs share: checks of types, the flow of values, and collecting the results of trips. */
import {sameDims} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import type {ElementType} from '../file/element_types';
import {assertAtMost, MOST_SEQUENCE_ITEMS} from '../limits';
import type {Slots} from '../running/slots';
import {concat, reshape} from '../values/rearrange';
import {isTensorType, type Item, type ItemType, typeText} from '../values/sequence';
import {checkedAxis, OnnxValue, type Shape} from '../values/value';
import type {Body, Flow} from './operator';

export function assertIsTensorOf(element: ElementType, type: ItemType, what: string): void {
  check(isTensorType(type) && type.element === element, () => `its ${what} must be ${element.name}, not ${typeText(type)}`);
}

/** What a trip gives is what the next one takes. */
export function assertCarries(initial: readonly ItemType[], next: readonly ItemType[]): void {
  initial.forEach((type, i) => {
    const fits = type.element === next[i].element && !type.isSequence === !next[i].isSequence && (type.isOptional || !next[i].isOptional);
    check(fits, () => `its body turns a carried value of type ${typeText(type)} into ${typeText(next[i])}`);
  });
}

export function flowOfSizes(sizes: readonly number[]): Flow {
  return {sources: [], sizes, outputs: []};
}

/** From each slot to the one at the same position, if there is one. */
export function flowsBetween(from: readonly number[], to: readonly number[]): Flow[] {
  return from.slice(0, to.length).map((slot, i) => ({sources: [slot], sizes: [], outputs: [to[i]]}));
}

/** Joins values of one shape along a new axis. */
export function stack(values: readonly OnnxValue[], givenAxis: number): OnnxValue {
  const [{dims: shape}] = values;
  const axis = checkedAxis(givenAxis, shape.length + 1);
  const widened = [...shape.slice(0, axis), 1, ...shape.slice(axis)];
  return concat(values.map(value => {
    check(sameDims(value.dims, shape), () => `the shapes ${shapeText(shape)} and ${shapeText(value.dims)} cannot be stacked`);
    return reshape(value, widened);
  }), axis);
}

type Collected = Pick<Body, 'types'|'shapes'>;

/** The outputs of a body from `first` on, of which every trip's value is kept. */
export function collectedTypes({types, shapes}: Body, first: number): Collected {
  for (const type of types.slice(first)) checkSupported(isTensorType(type), () => `it cannot collect values of type ${typeText(type)}`);
  return {types: types.slice(first), shapes: shapes.slice(first)};
}

/** Gathers what each trip of one run gives. */
export class Collector {
  /** For each output, its value in each trip. They are held. */
  readonly lists: OnnxValue[][];

  constructor(
      private readonly collected: Collected, private readonly axes: readonly number[], private readonly reversals: readonly number[]) {
    this.lists = collected.types.map(() => []);
  }

  static factory(collected: Collected, axes: readonly number[], reversals: readonly number[]): () => Collector {
    return () => new Collector(collected, axes, reversals);
  }

  /** Takes over the caller's hold on them. */
  add(results: readonly Item[]): void {
    results.forEach((value, i) => assertAtMost(this.lists[i].push(value as OnnxValue), MOST_SEQUENCE_ITEMS, 'results of trips'));
  }

  /** The results are held. */
  stacked(slots: Slots): OnnxValue[] {
    const results = slots.holdResults(() => this.lists.map((list, i) =>
        list.length === 0 ? this.ofNoTrips(i) : stack(this.reversals[i] ? list.reverse() : list, this.axes[i])));
    for (const value of this.lists.flat()) slots.release(value);
    return results;
  }

  /** As in onnxruntime, a size that the file leaves open is 0. */
  private ofNoTrips(i: number): OnnxValue {
    const sizes: Shape = this.collected.shapes[i]?.map(size => Math.max(size, 0)) ?? [];
    const axis = this.collected.shapes[i] === null ? 0 : checkedAxis(this.axes[i], sizes.length + 1);
    return OnnxValue.onHost([], [...sizes.slice(0, axis), 0, ...sizes.slice(axis)], this.collected.types[i].element.dtype);
  }
}
