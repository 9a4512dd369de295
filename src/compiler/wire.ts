/** Turns groups into programs and the expressions behind their accessors. */
import {ElementwiseProgram} from '../programs/elementwise';
import type {WebGPUProgram} from '../programs/program';
import {ReduceRowsProgram} from '../programs/reduce_rows';
import {TransposingSweepProgram} from '../programs/transposing_sweep';
import type {Expression, Formula, Store, Wiring} from '../wgsl/expression';
import type {Group} from './group';
import type {ProgramOperation} from './operation';
import type {GraphNode} from '../graph/snapshot';
import type {Term} from './term';

/** A group, and which of its values go to buffers. */
export interface WrittenGroup {
  readonly group: Group;
  readonly writes: readonly number[];
}

export interface WiredProgram {
  readonly program: WebGPUProgram;
  readonly wiring: Wiring;
  /** The kernels whose work it does. */
  readonly kernels: readonly string[];
}

class GroupExpressions {
  readonly slots = new Set<number>();
  private readonly ofTerm = new Map<Term, Expression>();
  private readonly ofSlot = new Map<number, Expression>();

  constructor(private readonly group: Group, private readonly nodes: readonly GraphNode[]) {
    group.anchors.forEach(({slot}, i) => {
      const {dtype} = nodes[slot];
      this.slots.add(slot);
      this.ofSlot.set(
          slot, group.rows === null ? {kind: 'result', dtype} : {kind: 'variable', name: ReduceRowsProgram.resultName(i), dtype});
    });
  }

  stores(slots: readonly number[]): Store[] {
    return slots.map(slot => ({slot, value: this.value(slot)}));
  }

  term(term: Term): Expression {
    if (term.args === null) return this.value(term.slot);
    let expression = this.ofTerm.get(term);
    if (expression === undefined) {
      const {operation, dtype} = this.nodes[term.slot];
      const args = term.args.map(arg => this.term(arg));
      if (operation?.kind === 'view') expression = {kind: 'view', map: operation.map, source: args[0], fill: args[1], dtype};
      else if (operation?.kind === 'elementwise') expression = {kind: 'apply', fn: operation.fn, args, dtype};
      else expression = {kind: 'formula', formula: operation?.program.formula as Formula, args, dtype};
      this.slots.add(term.slot);
      this.ofTerm.set(term, expression);
    }
    return expression;
  }

  private value(slot: number): Expression {
    let expression = this.ofSlot.get(slot);
    if (expression === undefined) {
      const member = this.group.members.get(slot);
      const {dtype, isHostScalar} = this.nodes[slot];
      expression = member !== undefined ? this.term(member) : {kind: isHostScalar ? 'scalar' : 'buffer', slot, dtype};
      this.ofSlot.set(slot, expression);
    }
    return expression;
  }
}

function kernelsOf(slots: readonly number[], nodes: readonly GraphNode[]): string[] {
  return [...new Set([...slots].sort((a, b) => a - b).map(slot => nodes[slot].kernel))];
}

/** One dispatch for independent elementwise groups, or for a single one that transposes. */
export function wireSweeps(groups: readonly WrittenGroup[], nodes: readonly GraphNode[]): WiredProgram {
  const slots: number[] = [];
  const sweeps = groups.map(({group, writes}) => {
    const expressions = new GroupExpressions(group, nodes);
    const stores = expressions.stores(writes);
    slots.push(...writes, ...expressions.slots);
    return stores;
  });
  const transposed = groups[0].group.transposedShape;
  return {
    program: transposed === null ? new ElementwiseProgram(groups.map(({group}) => group.size)) : new TransposingSweepProgram(transposed),
    wiring: {inputs: [], outputDType: 'float32', stores: [], sweeps},
    kernels: kernelsOf(slots, nodes),
  };
}

export function wireProgram({group, writes}: WrittenGroup, nodes: readonly GraphNode[]): WiredProgram {
  const {anchors, rows} = group;
  const expressions = new GroupExpressions(group, nodes);
  const inputs = anchors.flatMap(({slot, loads}) => {
    const {inputShapes} = nodes[slot].operation as ProgramOperation;
    return loads.map((load, i) => ({shape: inputShapes[i], value: expressions.term(load)}));
  });
  const stores = expressions.stores(writes.filter(slot => nodes[slot].size === group.size));
  const sweep = expressions.stores(writes.filter(slot => nodes[slot].size !== group.size));
  const program = rows === null ?
      anchors[0].program :
      new ReduceRowsProgram(rows, anchors.flatMap(anchor => (anchor.program as ReduceRowsProgram).passes), sweep.length > 0);
  return {
    program,
    wiring: {inputs, outputDType: nodes[anchors[anchors.length - 1].slot].dtype, stores, sweeps: [sweep]},
    kernels: kernelsOf([...expressions.slots], nodes),
  };
}
