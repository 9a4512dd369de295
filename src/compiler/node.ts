/** The compiler's input, and what its passes hand to each other: plain data that knows no tensor and no buffer. */
import {type Derived, now} from '../symbolic/derived';
import type {Dim} from '../symbolic/dim';
import {indexMap} from '../wgsl/index_map';
import type {ByteFormat, StorageFormat} from '../wgsl/storage';
import type {DeviceDType} from '../wgsl/syntax';
import {meaning, type Operation} from './operation';
import {type TensorType, viewOperation} from './primitive';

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
  /** At the present sizes. `dim` is set where it follows symbols. */
  readonly size: number;
  readonly dim: Derived<number>|null;
  readonly dtype: DeviceDType;
  /** Of its buffer, if it has or gets one. */
  readonly format: StorageFormat;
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
  /**
   * Further results of its program. With `updatedNames` they are the slots that its last inputs become, as it updates their buffers.
   * Otherwise it is one that gets a buffer of its own, through `storeSecond`. Only programs may read either kind, since the packing of
   * elementwise dispatches does not know when they are written.
   */
  readonly updates: readonly number[];
}

export const NO_SLOTS: readonly number[] = [];

export function dimOf({size, dim}: Pick<PlanNode, 'size'|'dim'>): Dim {
  return dim ?? size;
}

/** For a meaning that a rewrite makes, which has its sizes in its attributes. */
export function flatTypeOf(node: PlanNode): TensorType<Dim> {
  return {shape: [dimOf(node)], dtype: node.dtype};
}

/** A pass never renumbers slots. It appends the nodes that it adds, and leaves those that it drops out of `order`. */
export interface NodeList {
  readonly nodes: readonly PlanNode[];
  /** The slots to compute, each after its inputs. */
  readonly order: readonly number[];
  /** In what the compiler is given: the floats that it may store in 16 bits. */
  readonly roundable?: readonly number[];
  /** In a trial, which is cut off from the quantizing that would prove it: the integers to store as bytes. */
  readonly bytes?: ReadonlyMap<number, ByteFormat>;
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
export function temporary(operation: Operation, inputs: readonly number[], size: Dim, dtype: DeviceDType, kernel: string): PlanNode {
  return {
    operation, inputs, size: now(size), dim: typeof size === 'number' ? null : size, dtype, format: 'word', isHostScalar: false,
    isForeign: false, keep: Keep.No, isOnlyHeld: false, kernel, isInLoad: false, updates: NO_SLOTS,
  };
}

/** Appends a temporary and returns its slot, or that of an equal one which it has appended before. */
export function temporariesIn(nodes: PlanNode[]): (...made: Parameters<typeof temporary>) => number {
  const slots = new Map<string, number>();
  return (operation, inputs, ...rest) => {
    const key = [operation.id, ...inputs].join();
    if (!slots.has(key)) slots.set(key, nodes.push(temporary(operation, inputs, ...rest)) - 1);
    return slots.get(key) as number;
  };
}

/** The same value, computed in another way. A spread would give it another hidden class, and slow every pass that reads nodes. */
export function recomputed(node: PlanNode, operation: Operation, inputs: readonly number[], kernel = node.kernel): PlanNode {
  const {size, dim, dtype, format, isHostScalar, isForeign, keep, isOnlyHeld, isInLoad, updates} = node;
  return {operation, inputs, size, dim, dtype, format, isHostScalar, isForeign, keep, isOnlyHeld, kernel, isInLoad, updates};
}

/** Makes the `users` of one slot read another in its place. */
export function redirect(nodes: PlanNode[], users: readonly number[], from: number, to: number): void {
  for (const user of users) {
    const node = nodes[user];
    nodes[user] = recomputed(node, node.operation as Operation, node.inputs.map(input => input === from ? to : input));
  }
}

/** The nodes that kept values still need, each after its inputs and otherwise in the given order. For a rewrite that drops nodes. */
export function neededOf(nodes: readonly PlanNode[], given: readonly number[]): NodeList {
  const isNeeded = nodes.map(({keep, updates}) => keep === Keep.Yes || updates.length > 0);
  const isPlaced = nodes.map(({operation}) => operation === null);
  const order: number[] = [];
  const updaters = new Map(given.flatMap(slot => nodes[slot].updates.map(updated => [updated, slot])));
  // The given order has each old input first, so only new nodes and weights deepen this.
  const place = (wanted: number): void => {
    const slot = updaters.get(wanted) ?? wanted;
    if (isPlaced[slot]) return;
    isPlaced[slot] = true;
    nodes[slot].inputs.forEach(place);
    order.push(slot);
  };
  given.forEach(place);
  for (const slot of [...order].reverse()) {
    if (isNeeded[slot]) nodes[slot].inputs.forEach(input => isNeeded[input] = true);
  }
  return {nodes, order: order.filter(slot => isNeeded[slot])};
}

export function atPresentSizes({nodes, order, roundable, bytes}: NodeList, keepsSymbols: boolean): NodeList {
  const plain = new Map<Operation|null, Operation>();
  const plainOf = (operation: Operation|null): Operation|null => {
    if (operation?.kind === 'view' && operation.isSymbolic && !plain.has(operation)) {
      const {axes, offset} = now(operation.map);
      plain.set(operation, viewOperation(indexMap(axes, offset)));
    } else if (operation?.kind === 'meaning' && operation.lifted !== null && !plain.has(operation)) {
      plain.set(operation, meaning(operation.name, operation.attrs, operation.inputs, operation.result));
    }
    return plain.get(operation) ?? operation;
  };
  return {order, roundable, bytes, nodes: nodes.map(node => {
    const size = now(dimOf(node));
    return keepsSymbols ? size === node.size ? node : {...node, size} : {...node, size, dim: null, operation: plainOf(node.operation)};
  })};
}
