/** The pass that turns the groups of a dispatch into one program, and the expressions behind that program's accessors. */
import {memoize} from '../memoize';
import {ReduceRowsProgram} from '../programs/reduce/rows';
import {ElementwiseProgram} from '../programs/sweep/elementwise';
import {TransposingSweepProgram} from '../programs/sweep/transposing';
import type {Expression, Store, Stored, Wiring} from '../wgsl/expression';
import {type Group, programIn} from './group';
import type {PlanNode} from './node';
import {type ProgramOperation, programOperation} from './primitive';
import type {WrittenGroup} from './schedule';
import type {Term} from './term';

type Nodes = readonly PlanNode[];

function storedIn(nodes: Nodes, slot: number): Stored {
  return {slot, dtype: nodes[slot].dtype, format: nodes[slot].format};
}

class GroupExpressions {
  private readonly ofTerm = new Map<Term, Expression>();
  private readonly ofSlot = new Map<number, Expression>();

  constructor(private readonly group: Group, private readonly nodes: Nodes) {
    const reducesRows = group.rowsIn(nodes) !== null;
    group.anchors.forEach(({slot}, i) => {
      const {dtype} = nodes[slot];
      this.ofSlot.set(slot, reducesRows ? {kind: 'variable', name: ReduceRowsProgram.resultName(i), dtype} : {kind: 'result', dtype});
    });
  }

  stores(slots: readonly number[]): Store[] {
    return slots.map(slot => ({...storedIn(this.nodes, slot), value: this.value(slot)}));
  }

  term(term: Term): Expression {
    const {slot} = term;
    if (term.args === null) return this.value(slot);
    let expression = this.ofTerm.get(term);
    if (expression === undefined) {
      const {operation, dtype} = this.nodes[slot];
      const args = term.args.map(arg => this.term(arg));
      if (operation?.kind === 'view') expression = {kind: 'view', slot, map: operation.map, source: args[0], fill: args[1], dtype};
      else if (operation?.kind === 'elementwise') expression = {kind: 'apply', slot, fn: operation.fn, args, dtype};
      else if (operation?.kind === 'formula') expression = {kind: 'formula', slot, formula: operation.formula, args, dtype};
      else throw new Error(`A ${operation?.kind} cannot be computed inside an accessor.`);
      this.ofTerm.set(term, expression);
    }
    return expression;
  }

  private value(slot: number): Expression {
    let expression = this.ofSlot.get(slot);
    if (expression === undefined) {
      const member = this.group.members.get(slot);
      const kind = this.nodes[slot].isHostScalar ? 'scalar' : 'buffer';
      expression = member !== undefined ? this.term(member) : {kind, ...storedIn(this.nodes, slot)};
      this.ofSlot.set(slot, expression);
    }
    return expression;
  }
}

/** A model's layers are often alike, and equal programs that are one object are described to the binder only once. */
const sharedOperation = memoize(programOperation);

/** The program that runs a dispatch: its anchor's own, or one made for elementwise work or for a chain of reductions. */
export function programFor(groups: readonly WrittenGroup[], nodes: Nodes, isShared = true): ProgramOperation {
  const operationOf = isShared ? sharedOperation : programOperation;
  const [{group, writes}] = groups;
  if (group.anchors.length === 0) {
    const transposed = group.transposedShapeIn(nodes);
    const sizes = groups.map(each => nodes[each.group.first].size);
    return operationOf(transposed === null ? new ElementwiseProgram(sizes) : new TransposingSweepProgram(transposed), []);
  }
  const rows = group.rowsIn(nodes);
  if (rows === null) return nodes[group.first].operation as ProgramOperation;
  const passes = group.anchors.flatMap(({slot}) => (programIn(nodes, slot) as ReduceRowsProgram).passes);
  const program = new ReduceRowsProgram(rows, passes, writes.some(slot => group.perElement.has(slot)));
  return operationOf(program, group.anchors.flatMap(({slot}) => (nodes[slot].operation as ProgramOperation).inputShapes));
}

export function wire(groups: readonly WrittenGroup[], nodes: Nodes, {inputShapes}: ProgramOperation): Wiring {
  const [{group, writes}] = groups;
  const {anchors, perElement} = group;
  if (anchors.length === 0) {
    const sweeps = groups.map(each => new GroupExpressions(each.group, nodes).stores(each.writes));
    return {inputs: [], outputDType: 'float32', stores: [], sweeps};
  }
  const expressions = new GroupExpressions(group, nodes);
  return {
    inputs: anchors.flatMap(({loads}) => loads).map((load, i) => ({shape: inputShapes[i], value: expressions.term(load)})),
    outputDType: nodes[anchors[anchors.length - 1].slot].dtype,
    stores: expressions.stores(writes.filter(slot => !perElement.has(slot))),
    updates: nodes[group.first].updates.map(slot => storedIn(nodes, slot)),
    sweeps: [expressions.stores(writes.filter(slot => perElement.has(slot)))],
  };
}
