/** What an edge carries besides tensors: sequences of them, and optionals. */
import type {ElementType} from '../file/element_types';
import {assertAtMost, MOST_SEQUENCE_ITEMS} from '../limits';
import type {OnnxValue} from './value';

/** Immutable. Sequences that grow at their end share one array, so that a loop which collects its results takes linear time. */
export class Sequence {
  /** The sequence is the first `length` values of `backing`. */
  constructor(readonly backing: OnnxValue[], readonly length = backing.length) {
    assertAtMost(length, MOST_SEQUENCE_ITEMS, 'tensors in a sequence');
  }

  values(): OnnxValue[] {
    return this.backing.slice(0, this.length);
  }

  with(value: OnnxValue, position = this.length): Sequence {
    const backing = position === this.backing.length ? this.backing : this.values();
    backing.splice(position, 0, value);
    return new Sequence(backing);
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
