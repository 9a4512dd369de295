/** Walks what a function returns: a tensor, or arrays, objects and maps of them. */
import {Tensor} from '@tensorflow/tfjs-core';

/** A copy of `container` in which `replace` has had every leaf for which `isLeaf` holds. */
export function mapLeaves<Leaf>(
    container: unknown, isLeaf: (item: unknown) => item is Leaf, replace: (leaf: Leaf) => unknown): unknown {
  if (isLeaf(container)) return replace(container);
  if (Array.isArray(container)) return container.map(item => mapLeaves(item, isLeaf, replace));
  if (typeof container !== 'object' || container === null) return container;
  if (container instanceof Map) return new Map([...container].map(([key, item]) => [key, mapLeaves(item, isLeaf, replace)]));
  if (ArrayBuffer.isView(container)) return container;
  return Object.fromEntries(Object.entries(container).map(([key, item]) => [key, mapLeaves(item, isLeaf, replace)]));
}

export function isTensor(item: unknown): item is Tensor {
  return item instanceof Tensor;
}
