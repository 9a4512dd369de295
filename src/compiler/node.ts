/** The compiler's input, and what its passes hand to each other: plain data that knows no tensor and no buffer. */
import type {DeviceDType} from '../wgsl/syntax';
import type {Operation} from './operation';

/** What becomes of a computed value after the flush. */
export const enum Keep {
  No,
  /** It is still wanted, but is cheap to compute again: keep it only if it is written anyway. */
  IfWritten,
  Yes,
}

/** One value. Its index among the nodes is its slot. A leaf has no operation: its data exists already. */
export interface PlanNode {
  readonly operation: Operation|null;
  readonly inputs: readonly number[];
  readonly size: number;
  readonly dtype: DeviceDType;
  readonly isHostScalar: boolean;
  /** Its buffer is one that the application can destroy. */
  readonly isForeign: boolean;
  readonly keep: Keep;
  /** Only tensors hold it, as they hold everything inside `tidy`. A rewrite may leave it pending, whatever `keep` says. */
  readonly isOnlyHeld?: boolean;
  /** The TF.js kernel that made it. */
  readonly kernel: string;
  /** A rewrite wants it computed where it is read, and not in a dispatch of its own or an earlier store. */
  readonly isInLoad: boolean;
}

/** A pass never renumbers slots. It appends the nodes that it adds, and leaves those that it drops out of `order`. */
export interface NodeList {
  readonly nodes: readonly PlanNode[];
  /** The slots to compute, each after its inputs. */
  readonly order: readonly number[];
}

/** The slots that read each slot. */
export function usersOf({nodes, order}: NodeList): number[][] {
  const users = nodes.map((): number[] => []);
  for (const slot of order) {
    for (const input of nodes[slot].inputs) {
      if (users[input].at(-1) !== slot) users[input].push(slot);
    }
  }
  return users;
}

/** A node for a value that only a later node needs. */
export function temporary(operation: Operation, inputs: readonly number[], size: number, dtype: DeviceDType, kernel: string): PlanNode {
  return {operation, inputs, size, dtype, isHostScalar: false, isForeign: false, keep: Keep.No, isOnlyHeld: false, kernel, isInLoad: false};
}

/** The same value, computed in another way. A spread would give it another hidden class, and slow every pass that reads nodes. */
export function recomputed(node: PlanNode, operation: Operation, inputs: readonly number[], kernel = node.kernel): PlanNode {
  const {size, dtype, isHostScalar, isForeign, keep, isOnlyHeld, isInLoad} = node;
  return {operation, inputs, size, dtype, isHostScalar, isForeign, keep, isOnlyHeld, kernel, isInLoad};
}
