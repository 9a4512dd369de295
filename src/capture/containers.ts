/** Walks what a function takes and returns: a tensor, or arrays, maps, sets and objects of them. */
import {Tensor, tidy} from '@tensorflow/tfjs-core';

type Test<Leaf> = (item: unknown) => item is Leaf;

export function isTensor(item: unknown): item is Tensor {
  return item instanceof Tensor;
}

function isContainer(item: unknown): item is object {
  return typeof item === 'object' && item !== null && !ArrayBuffer.isView(item);
}

function entriesOf(container: object): Iterable<[unknown, unknown]> {
  if (container instanceof Map) return container;
  return container instanceof Set || Array.isArray(container) ? [...container].entries() : Object.entries(container);
}

export function leavesOf<Leaf>(container: unknown, isLeaf: Test<Leaf>): Leaf[] {
  const leaves: Leaf[] = [];
  const seen = new Set<object>();
  const visit = (item: unknown): void => {
    if (isLeaf(item)) return void leaves.push(item);
    if (!isContainer(item) || seen.has(item)) return;
    seen.add(item);
    for (const [, child] of entriesOf(item)) visit(child);
  };
  visit(container);
  return leaves;
}

/** A copy in which `replace` has had every leaf. An instance of a class keeps its class; one with no leaf, such as a Date, is shared. */
export function mapLeaves<Leaf>(container: unknown, isLeaf: Test<Leaf>, replace: (leaf: Leaf) => unknown): unknown {
  if (isLeaf(container)) return replace(container);
  const copies = new Map<object, object>();
  const copyOf = (item: unknown): unknown => {
    if (isLeaf(item)) return replace(item);
    if (!isContainer(item)) return item;
    if (copies.has(item)) return copies.get(item);
    const prototype = Object.getPrototypeOf(item) as object|null;
    const collection = Array.isArray(item) ? [] : item instanceof Map ? new Map() : item instanceof Set ? new Set() : null;
    if (collection === null && prototype !== Object.prototype && leavesOf(item, isLeaf).length === 0) return item;
    const copy = Object.setPrototypeOf(collection ?? {}, prototype) as object;
    copies.set(item, copy);
    for (const [key, child] of entriesOf(item)) {
      if (copy instanceof Map) copy.set(key, copyOf(child));
      else if (copy instanceof Set) copy.add(copyOf(child));
      else if (copy === collection) (copy as unknown[]).push(copyOf(child));
      else Object.defineProperty(copy, key as string, {value: copyOf(child), enumerable: true, writable: true, configurable: true});
    }
    return copy;
  };
  return copyOf(container);
}

/** Text that is equal for two containers of the same form. `describe` gives the text of a leaf, and null for anything else. */
export function outlineOf(container: unknown, describe: (item: unknown) => string|null): string {
  const seen = new Map<object, number>();
  const outline = (item: unknown): string => {
    const leaf = describe(item);
    if (leaf !== null) return leaf;
    if (typeof item === 'string') return JSON.stringify(item);
    if (!isContainer(item)) return String(item);
    if (seen.has(item)) return `#${seen.get(item)}`;
    seen.set(item, seen.size);
    let text = `${item.constructor?.name}{`;
    for (const [key, child] of entriesOf(item)) text += `${outline(key)}:${outline(child)},`;
    return `${text}}`;
  };
  return outline(container);
}

/** Like tf.tidy, which disposes the tensors of a returned Map or Set. */
export function tidyAnyContainer<Result>(fn: () => Result): Result {
  let result!: Result;
  tidy(() => leavesOf(result = fn(), isTensor));
  return result;
}
