/** A node whose size or program follows symbols. The passes after selection read it like any other, and see the present sizes. */
import {Derived, derivedIn} from '../symbolic/derived';
import type {StorageFormat} from '../wgsl/storage';
import type {DeviceDType} from '../wgsl/syntax';
import type {Keep, PlanNode} from './node';
import type {Operation} from './operation';

export class LiveNode implements PlanNode {
  readonly inputs: readonly number[];
  readonly dtype: DeviceDType;
  readonly format: StorageFormat;
  readonly isHostScalar: boolean;
  readonly isForeign: boolean;
  readonly keep: Keep;
  readonly kernel: string;
  readonly isInLoad: boolean;
  readonly updates: readonly number[];
  private readonly fixedSize: number;

  /** A view needs no derived operation, because its map holds the symbols. */
  constructor(node: PlanNode, readonly dim: Derived<number>|null, readonly lifted: Operation|Derived<Operation>|null = node.operation) {
    ({
      inputs: this.inputs, dtype: this.dtype, isHostScalar: this.isHostScalar, isForeign: this.isForeign, keep: this.keep,
      kernel: this.kernel, isInLoad: this.isInLoad, updates: this.updates, size: this.fixedSize, format: this.format,
    } = node);
  }

  get operation(): Operation|null {
    return this.lifted instanceof Derived ? this.lifted.value : this.lifted;
  }

  get size(): number {
    return this.dim === null ? this.fixedSize : this.dim.value;
  }

  /** All that it follows. */
  get parts(): Derived<unknown>[] {
    const {dim, lifted} = this;
    return derivedIn([dim, lifted instanceof Derived ? lifted : lifted?.kind === 'view' && lifted.map]);
  }
}
