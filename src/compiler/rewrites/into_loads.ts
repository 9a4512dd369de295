/** For the rewrites by which a program takes in the work around its own sums: what its loads can compute, and the norms before it. */
import {SumFormula} from '../../programs/packed/few_rows';
import {decide} from '../../symbolic/derived';
import {type Dim, equal} from '../../symbolic/dim';
import {isRowBroadcast} from '../../wgsl/index_map';
import {MAX_TERM_COST} from '../fuse';
import {dimOf, Keep, type NodeList, type PlanNode, usersOf} from '../node';
import {isMeaning, sizesOf, unpacks} from '../operation';
import {formulaOperation} from '../primitive';
import type {RewriteContext} from './context';

const MOST_FACTOR_STEPS = 6;

export interface Rows {
  readonly rows: Dim;
  readonly depth: number;
}

/** The rows of x times or over a factor for each, which is computed from the sum or the mean of its squares. */
export interface Scaling {
  readonly x: number;
  readonly divides: boolean;
  readonly isMean: boolean;
  /** The slots from the factor back to that reduction. */
  readonly steps: readonly number[];
}

/** A value that follows from some products through elementwise ops, which is all that they lead to. */
export interface Combination {
  readonly slot: number;
  /** The slots between the products and it. */
  readonly steps: readonly number[];
  /** The weights that those read. */
  readonly others: readonly number[];
}

export class IntoLoads {
  protected readonly nodes: PlanNode[];
  /** As they were before any change. */
  protected readonly users: number[][];

  constructor(protected readonly list: NodeList, protected readonly profile: RewriteContext['profile']) {
    this.nodes = list.nodes.slice();
    this.users = usersOf(list);
  }

  /** Null unless the value is such a scaling, and nothing else wants its factor. */
  protected scalingIn(slot: number, sizes: Rows): Scaling|null {
    const {nodes} = this;
    const divides = this.isOp(slot, 'RealDiv');
    if (!divides && !this.isOp(slot, 'Multiply')) return null;
    const [x, spread] = nodes[slot].inputs;
    const factor = this.repeatedIn(spread, sizes);
    if (factor === null) return null;
    const steps = [factor];
    for (let at = factor; steps.length <= MOST_FACTOR_STEPS && nodes[at].dtype === 'float32' && equal(dimOf(nodes[at]), sizes.rows);) {
      const {operation, inputs} = nodes[at];
      const how = this.reductionIn(at, sizes);
      if (how === 'mean' || how === 'sum') {
        const [squares] = inputs;
        const isSquare = ['Square', 'Multiply'].some(name => this.isOp(squares, name)) && nodes[squares].inputs.every(each => each === x);
        return isSquare && [spread, ...steps].every(each => this.isSpare(each)) ? {x, divides, isMean: how === 'mean', steps} : null;
      }
      const operands = inputs.filter(input => !nodes[input].isHostScalar);
      if (operation?.kind !== 'elementwise' || operands.length !== 1) return null;
      steps.push(at = operands[0]);
    }
    return null;
  }

  /** Returns the slot of the factor, which is then computed in a load from the program's own `squares`. */
  protected takeInFactor({steps}: Scaling): number {
    this.moveIntoLoad(steps);
    this.replaceBySum(steps.at(-1) as number, 'squares');
    return steps[0];
  }

  /** Follows the products to the first value that all their uses lead to and that `isEnd` accepts. Null if a load cannot compute that. */
  protected combinationOf(products: readonly number[], isEnd: (slot: number) => boolean = () => true): Combination|null {
    const {nodes, users} = this;
    const costs = new Map<number, number>();
    const others: number[] = [];
    // Slots are in order, so taking the least first takes each op after all that it reads.
    for (const waiting = new Set(products); waiting.size > 0;) {
      const slot = Math.min(...waiting);
      const {operation, inputs, keep, dtype} = nodes[slot];
      const isProduct = products.includes(slot);
      const operands = isProduct ? [] : [...new Set(inputs)];
      const outside = operands.filter(input => !costs.has(input));
      const cost = operands.reduce((sum, input) => sum + (costs.get(input) ?? this.costOf(input)), 1);
      if (!isProduct && (operation?.kind !== 'elementwise' || operation.fn.isAssertion)) return null;
      if (cost > MAX_TERM_COST || !outside.every(input => this.isWeight(input))) return null;
      others.push(...outside);
      waiting.delete(slot);
      if (waiting.size === 0 && isEnd(slot)) {
        return dtype === 'float32' ? {slot, steps: [...costs.keys()].filter(step => !products.includes(step)), others} : null;
      }
      if (keep !== Keep.No) return null;
      costs.set(slot, cost);
      users[slot].forEach(user => waiting.add(user));
    }
    return null;
  }

  /** Returns the slot of a copy of the value, which is then computed in a load from the program's own `product0` and `product1`. */
  protected takeInCombination(products: readonly number[], {slot, steps}: Combination): number {
    const copy = this.nodes.push({...this.nodes[slot], keep: Keep.No}) - 1;
    this.moveIntoLoad([...steps, copy]);
    products.forEach((each, i) => this.replaceBySum(each === slot ? copy : each, i === 0 ? 'product0' : 'product1'));
    return copy;
  }

  /** If the value is one number for each row, repeated along it, the slot of those numbers. */
  protected repeatedIn(slot: number, {rows, depth}: Rows): number|null {
    const {operation, inputs} = this.nodes[slot];
    return operation?.kind === 'view' && decide(isRowBroadcast, operation.map, rows, depth) ? inputs[0] : null;
  }

  /** If the value is a reduction of each row, which one. */
  protected reductionIn(slot: number, {depth}: Rows): unknown {
    const {operation} = this.nodes[slot];
    if (!isMeaning(operation, 'reduce')) return null;
    const {how, axis} = sizesOf(operation).attrs;
    return axis.length === depth && axis.inner === 1 ? how : null;
  }

  protected isOp(slot: number, name: string): boolean {
    const {operation, inputs} = this.nodes[slot];
    return operation?.kind === 'elementwise' && operation.name === name && inputs.every(input => this.nodes[input].dtype === 'float32');
  }

  protected isSpare(slot: number): boolean {
    return this.nodes[slot].keep === Keep.No && this.users[slot].length === 1;
  }

  protected moveIntoLoad(slots: Iterable<number>): void {
    for (const slot of slots) this.nodes[slot] = {...this.nodes[slot], isInLoad: true};
  }

  protected replaceBySum(slot: number, name: ConstructorParameters<typeof SumFormula>[0]): void {
    const node = this.nodes[slot];
    this.nodes[slot] = {...node, operation: formulaOperation(new SumFormula(name)), inputs: [], isInLoad: true};
  }

  /** Whether it depends on no dispatch. */
  protected isWeight(slot: number): boolean {
    const {operation, inputs} = this.nodes[slot];
    return operation === null || (this.floats(slot) && inputs.every(input => this.isWeight(input)));
  }

  /** As fusion counts it, which would move work over MAX_TERM_COST out of a load. */
  protected costOf(slot: number): number {
    return this.floats(slot) ? this.nodes[slot].inputs.reduce((sum, input) => sum + this.costOf(input), 1) : 0;
  }

  /** Whether a dispatch that loads these has a binding left for each of its results. */
  protected canBind(inputs: readonly number[], results = 1): boolean {
    const seen = new Set(inputs);
    let buffers = 0;
    for (const slot of seen) {
      if (this.floats(slot)) this.nodes[slot].inputs.forEach(input => seen.add(input));
      else if (!this.nodes[slot].isHostScalar) buffers++;
    }
    return buffers + results <= this.profile.maxBindings;
  }

  /** Whether it is computed in the loads of what reads it. */
  private floats(slot: number): boolean {
    const {operation, isInLoad} = this.nodes[slot];
    return operation?.kind === 'view' || unpacks(operation) || isInLoad;
  }
}
