/** Decides which sizes of a segment's inputs are symbols, and gives those their values in each call. */
import {sameNumbers} from '../../arithmetic';
import {type Scope, SizeSymbol} from '../../symbolic/derived';
import type {Dims} from '../../symbolic/dim';
import {MOST_HOST_ELEMENTS} from '../values/host';
import type {Item} from '../values/sequence';
import type {DType} from '../values/tensor_ops';
import {type Element, type Entry, OnnxValue, type Order, type Shape} from '../values/value';

/** What is known of a value at a segment's start. Its tensor may be gone. */
export type Sample = Pick<OnnxValue, 'dims'|'dtype'|'order'|'entries'|'fitsTensor'>;

/** What is expected of a value before any call. */
export interface Expectation {
  /** For each axis whose size may change, a name. Sizes of different names are never taken to be one. */
  readonly names: readonly (string|null)[];
  /** For a value on the host: which elements may change, or 'large' for floats and for integers above 1. */
  readonly elements: readonly boolean[]|'large'|'all';
}

/** A host value with an axis that may change is data, unless it is as short as a shape. */
const MOST_ELEMENTS_OF_OPEN_LIST = 8;
/** Enough for the lengths in a batch of 1, in the batch that is guessed at load, and in a search's beams. */
const MOST_SHAPES_OF_LIST = 3;

/** An input of a recording. Where a size or an element is a plain number, the recording serves no other. */
export interface Pattern {
  readonly slot: number;
  readonly dtype: DType;
  readonly order: Order;
  readonly dims: Dims;
  /** Null where it is a tensor. */
  readonly entries: readonly Entry[]|null;
}

interface Place {
  /** Places of one group have always had equal values. */
  group: string;
  last: Element;
  changes: boolean;
}

/** What the recordings of one segment have seen. A size is a symbol if it is expected to change, or has changed. */
export class SizeHistory {
  private readonly places = new Map<string, Place>();
  private readonly listShapes = new Map<number, Set<string>>();

  /** Places that have always been equal share a symbol, so that a model's layers come out alike. */
  patternsFor(scope: Scope, samples: ReadonlyMap<number, Sample>, expect: (slot: number) => Expectation): Pattern[] {
    const symbols = new Map<string, SizeSymbol>();
    const groups = new Map<string, string>();
    const visit = (key: string, value: Element, name: string, isExpected: boolean): Place => {
      const place = this.places.get(key) ?? {group: name, last: value, changes: false};
      const group = `${place.group} ${value}`;
      place.group = groups.get(group) ?? groups.set(group, ` ${groups.size}.${this.places.size}.${key}`).get(group) as string;
      place.changes ||= isExpected || !Object.is(place.last, value);
      place.last = value;
      this.places.set(key, place);
      return place;
    };
    const symbolOf = ({group, last}: Place): SizeSymbol =>
        symbols.get(group) ?? symbols.set(group, new SizeSymbol(scope, last as number)).get(group) as SizeSymbol;
    return [...samples].map(([slot, {dims, dtype, order, entries, fitsTensor}]) => {
      const shape = dims as Shape;
      const {names, elements} = expect(slot);
      const axes = shape.map((size, axis) => visit(`${slot} ${axis}`, size, names[axis] ?? '', (names[axis] ?? null) !== null));
      if (entries === null || (fitsTensor && entries.length > this.longestList(slot, shape, axes))) {
        // A size of 1 broadcasts and moves nothing, so it is worth a recording of its own.
        return {slot, dtype, order, entries: null, dims: axes.map(place =>
            place.changes && place.last !== 1 ? symbolOf(place) : place.last as number)};
      }
      return {slot, dtype, order, dims: shape, entries: (entries as Element[]).map((element, i) => {
        if (typeof element !== 'number' || dtype === 'bool' || entries.length > MOST_HOST_ELEMENTS) return element;
        const isExpected = elements === 'large' ? dtype === 'float32' || element > 1 : elements === 'all' || elements[i];
        // Floats are settings, which are equal only by chance.
        const place = visit(`${slot} #${i}`, element, dtype === 'float32' ? `${slot} #${i}` : `#${dtype}`, isExpected);
        return place.changes ? symbolOf(place) : element;
      })};
    });
  }

  /** Up to how many elements a value on the host is a list of symbols, which ties a recording to its length. A longer one is data. */
  private longestList(slot: number, shape: Shape, axes: readonly Place[]): number {
    const shapes = this.listShapes.get(slot) ?? new Set();
    if (shapes.size <= MOST_SHAPES_OF_LIST) this.listShapes.set(slot, shapes.add(shape.join()));
    if (shapes.size > MOST_SHAPES_OF_LIST) return shape.length < 2 ? 1 : 0;
    return axes.some(({changes}) => changes) ? MOST_ELEMENTS_OF_OPEN_LIST : MOST_HOST_ELEMENTS;
  }
}

export class Matcher {
  /** Whether the last match gave 1 to a symbol that is a tensor's size. */
  hasOnes = false;
  /** For each size and element of the patterns in turn, whether it is the first that has its symbol. */
  private readonly isFirst: boolean[];

  constructor(readonly patterns: readonly Pattern[]) {
    const seen = new Set<Entry>();
    this.isFirst = patterns.flatMap(({dims, entries}) => [...dims, ...entries ?? []].map(each => seen.size < seen.add(each).size));
  }

  /** Sets the symbols to the values in these slots. Returns false if they do not fit the patterns. */
  match(values: readonly (Item|undefined)[]): boolean {
    const {isFirst} = this;
    let place = 0;
    const fits = (expected: Entry, given: Entry): boolean => {
      const sets = isFirst[place++];
      if (typeof expected !== 'object') return Object.is(expected, given);
      if (sets && typeof given === 'number') (expected as SizeSymbol).set(given);
      return Object.is(expected.value, given);
    };
    this.hasOnes = false;
    for (const {slot, dtype, order, dims, entries} of this.patterns) {
      const value = values[slot];
      if (!(value instanceof OnnxValue) || value.dtype !== dtype || !sameNumbers(value.order, order)) return false;
      for (let axis = 0; axis < dims.length; axis++) {
        if (!fits(dims[axis], value.dims[axis])) return false;
        this.hasOnes ||= value.dims[axis] === 1 && dims[axis] !== 1;
      }
      if (entries === null ? !value.fitsTensor : !value.entries?.every((entry, i) => fits(entries[i], entry))) return false;
    }
    return true;
  }
}
