/** Lists the pending work behind some targets in a form that depends only on its structure. */
import {range} from '../arithmetic';
import {Keep, NO_SLOTS, type NodeList, type PlanNode} from '../compiler/node';
import {FORMAT_CODES} from '../wgsl/storage';
import type {DeviceDType} from '../wgsl/syntax';
import type {Value} from './value';

const DTYPE_CODES = {float32: 0, int32: 1, bool: 2, string: 3};

let lastVisit = 0;

function byOrder(a: Value, b: Value): number {
  return a.order - b.order;
}

export class Snapshot {
  /** Pending values in the order of their creation, then the leaves in the order of their first use. */
  readonly values: Value[] = [];
  readonly pendingCount: number;
  /** Equal for two snapshots exactly when one plan serves both. */
  readonly signature: number[] = [];
  private readonly keep: Keep[] = [];
  private readonly isOnlyHeld: boolean[] = [];

  /** With `onlyTargets`, nothing else is kept, whoever holds it. */
  constructor(targets: readonly Value[], onlyTargets = false) {
    const visit = ++lastVisit;
    const {values} = this;
    const enter = (value: Value): void => {
      if (value.visit === visit || value.operation === null) return;
      value.visit = visit;
      values.push(value);
    };
    targets.forEach(enter);
    for (let i = 0; i < values.length; i++) values[i].inputs.forEach(enter);
    values.sort(byOrder);
    this.pendingCount = values.length;

    const usersWithin: number[] = [];
    for (let slot = 0; slot < this.pendingCount; slot++) {
      values[slot].slot = slot;
      usersWithin.push(0);
      for (const input of values[slot].inputs) {
        if (input.operation !== null) {
          usersWithin[input.slot]++;
        } else if (input.visit !== visit) {
          input.visit = visit;
          input.slot = values.push(input) - 1;
        }
      }
    }
    this.decideWhatToKeep(targets, usersWithin, onlyTargets);
    this.sign();
  }

  /** Valid until the next snapshot is taken. */
  describe(): NodeList {
    const nodes = this.values.map((value, slot): PlanNode => ({
      operation: value.operation,
      inputs: value.inputs.map(input => input.slot),
      size: value.size,
      dim: value.dim,
      dtype: value.dtype as DeviceDType,
      format: value.format,
      isHostScalar: value.isHostScalar,
      isForeign: value.buffer?.isForeign === true,
      keep: this.keep[slot] ?? Keep.No,
      isOnlyHeld: this.isOnlyHeld[slot] === true,
      kernel: value.kernel,
      isInLoad: false,
      updates: NO_SLOTS,
    }));
    return {nodes, order: range(this.pendingCount)};
  }

  // Inside tidy every intermediate looks alive. One may stay a recipe if that pins nothing dead.
  private decideWhatToKeep(targets: readonly Value[], usersWithin: readonly number[], onlyTargets: boolean): void {
    const {values, keep} = this;
    const available: boolean[] = [];
    const isAvailable = (input: Value): boolean =>
        input.operation === null ? input.holders > 0 || input.isHostScalar || input.freeFrom !== null : available[input.slot];
    for (let slot = 0; slot < this.pendingCount; slot++) {
      const value = values[slot];
      const kind = value.operation?.kind;
      const wanted = !onlyTargets && (value.holders > 0 || value.users > usersWithin[slot] || value.freeFrom !== null);
      const canRecompute = (kind === 'view' || kind === 'formula' || (wanted && kind === 'elementwise')) && value.inputs.every(isAvailable);
      this.isOnlyHeld.push(wanted && value.users === usersWithin[slot]);
      available.push(wanted || canRecompute);
      keep.push(!wanted ? Keep.No : canRecompute ? Keep.IfWritten : Keep.Yes);
    }
    for (const target of targets) {
      if (target.operation === null) continue;
      keep[target.slot] = Keep.Yes;
      this.isOnlyHeld[target.slot] = false;
    }
  }

  private sign(): void {
    const {values, signature} = this;
    for (let slot = 0; slot < values.length; slot++) {
      const {operation, inputs, size, dtype, format, isHostScalar, buffer} = values[slot];
      const role = operation !== null ? this.keep[slot] : isHostScalar ? 1 : buffer?.isForeign ? 2 : 0;
      const held = operation !== null && this.isOnlyHeld[slot] ? 16 : 0;
      const traits = DTYPE_CODES[dtype] + 4 * role + held + 32 * FORMAT_CODES[format] + 128 * inputs.length;
      signature.push(operation === null ? 0 : operation.id, size, traits);
      for (const input of inputs) signature.push(input.slot);
    }
  }
}
