/** Gathers slices by index tuples, and checks tuples that have a host copy. */
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import type {NumericArray} from '../graph/value';
import type {GatherLayout} from '../programs/indexing/gather';
import {byParts} from './complex';
import {fill} from './views';

/** The result has shape [batch, outer, count, slice]. */
export function gather(graph: Graph, x: Operand, indices: Operand, layout: GatherLayout): Operand {
  const shape = [layout.batch, layout.outer, layout.count, layout.slice];
  if (x.value.size === 0) return fill(graph, shape, 0, x.dtype);
  return byParts([x], ([part]) => addNode(graph, 'gather', layout, [part, indices], shape, deviceDType(part)));
}

/** The first tuple that is out of range, if the indices have a host copy. Others are never read back. */
export function findBadTuple(indices: Operand, limits: readonly number[]): number[]|null {
  const values = indices.value.host as NumericArray|null;
  if (values === null) return null;
  const depth = limits.length;
  for (let i = 0; i < values.length; i++) {
    const axis = i % depth;
    if (!(values[i] >= 0 && values[i] < limits[axis])) return Array.from(values.subarray(i - axis, i - axis + depth));
  }
  return null;
}

/** The tuples index the first `depth` axes of `shape`. */
export function assertTuplesInRange(indices: Operand, shape: readonly number[], depth: number): void {
  const bad = findBadTuple(indices, shape.slice(0, depth));
  if (bad !== null) throw new Error(`Invalid indices: ${bad.join()} does not index into ${shape.join()}`);
}
