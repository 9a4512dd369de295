/** What an edge carries besides tensors: sequences of them, and optionals. */
import type {ElementType} from '../file/element_types';
import {assertAtMost, MOST_SEQUENCE_ITEMS} from '../limits';
import type {OnnxValue} from './value';

/** Immutable. Sequences that grow at their end share one store, so that a loop which collects its results takes linear time. */
export class Sequence {
  /** The sequence is the first `length` values of `store`. */
  constructor(readonly store: OnnxValue[], readonly length = store.length) {
    assertAtMost(length, MOST_SEQUENCE_ITEMS, 'tensors in a sequence');
  }

  values(): OnnxValue[] {
    return this.store.slice(0, this.length);
  }

  with(value: OnnxValue, position = this.length): Sequence {
    const store = position === this.store.length ? this.store : this.values();
    store.splice(position, 0, value);
    return new Sequence(store);
  }
}

/** An optional is its content, or null if it has none. */
export type Item = OnnxValue|Sequence|null;

export interface ItemType {
  readonly element: ElementType;
  readonly isSequence?: boolean;
  readonly isOptional?: boolean;
}

export function isTensorType({isSequence, isOptional}: ItemType): boolean {
  return !isSequence && !isOptional;
}

export function typeText({element, isSequence, isOptional}: ItemType): string {
  return `${isOptional ? 'optional ' : ''}${isSequence ? 'sequence of ' : ''}${element.name}`;
}
