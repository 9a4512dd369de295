/** Where the rows to be rounded come from a normalization, one dispatch does both. It stores them as floats only if others read them. */
import type {RoundedRows} from '../../programs/packed/rounded_rows';
import type {Symbolic} from '../../symbolic/dim';
import {MAX_TERM_COST} from '../fuse';
import {flatTypeOf, Keep, neededOf, type NodeList, recomputed} from '../node';
import {isMeaning, meaning, sizesOf} from '../operation';
import type {RewriteContext} from './context';
import {IntoLoads, type Rows, type Scaling} from './into_loads';

interface Norm extends Scaling {
  /** The slots from the normalized rows back to the scaling, such as those of a shift and a gain. */
  readonly path: readonly number[];
  /** What else those read. */
  readonly weights: readonly number[];
}

export function roundInNorms(list: NodeList, profile: RewriteContext['profile']): NodeList {
  return new RoundedNorms(list, profile).result();
}

class RoundedNorms extends IntoLoads {
  /** The roundings that have become the second result of their rows. */
  private readonly seconds = new Set<number>();

  result(): NodeList {
    const {nodes, list: {order}} = this;
    for (const slot of order) {
      const {operation} = nodes[slot];
      if (isMeaning(operation, 'roundedRows')) this.rewrite(slot, sizesOf(operation).attrs);
    }
    return neededOf(nodes, order.filter(slot => !this.seconds.has(slot)));
  }

  private rewrite(rounded: number, rounding: Symbolic<RoundedRows>): void {
    const {nodes} = this;
    const [rows] = nodes[rounded].inputs;
    const sizes = {rows: rounding.rows, depth: rounding.depth as number};
    const norm = this.normIn(rows, sizes);
    if (norm === null) return;
    const {divides, isMean, path, weights} = norm;
    const uncentred = this.uncentredOf(norm.x, sizes);
    const [x, keepsRows] = [uncentred ?? norm.x, !this.isSpare(rows)];
    if (!this.canBind([x, ...weights], keepsRows ? 2 : 1)) return;
    const finished = nodes.push({...nodes[rows], keep: Keep.No}) - 1;
    const inLoad = [finished, ...path.slice(1)];
    this.moveIntoLoad(inLoad);
    this.replaceBySum(inLoad.at(-1) as number, 'product0');
    const inputs = [x, this.takeInFactor(norm), finished];
    const slot = keepsRows ? rows : rounded;
    const [result, ...types] = [slot, ...inputs].map(each => flatTypeOf(nodes[each]));
    const operation = meaning('roundedNorm', {...rounding, centres: uncentred !== null, isMean, divides, keepsRows}, types, result);
    nodes[slot] = {...recomputed(nodes[slot], operation, inputs, nodes[rows].kernel), updates: keepsRows ? [rounded] : []};
    if (keepsRows) this.seconds.add(rounded);
  }

  /** Null unless the value follows from a scaling by elementwise ops, whose other operands are weights. */
  private normIn(rows: number, sizes: Rows): Norm|null {
    const path = [rows];
    const weights: number[] = [];
    for (let slot = rows, cost = 1; cost <= MAX_TERM_COST && (slot === rows || this.isSpare(slot));) {
      const scaling = this.scalingIn(slot, sizes);
      if (scaling !== null) return {...scaling, path, weights};
      const {operation, inputs} = this.nodes[slot];
      const computed = [...new Set(inputs)].filter(input => !this.isWeight(input));
      if (operation?.kind !== 'elementwise' || operation.fn.isAssertion || computed.length !== 1) return null;
      path.push(slot = computed[0]);
      const others = inputs.filter(input => input !== slot);
      weights.push(...others);
      cost = others.reduce((sum, other) => sum + this.costOf(other), cost + 1);
    }
    return null;
  }

  /** If the value is rows less the mean of each, the slot of those rows. */
  private uncentredOf(slot: number, sizes: Rows): number|null {
    if (!this.isOp(slot, 'Sub')) return null;
    const [x, spread] = this.nodes[slot].inputs;
    const mean = this.repeatedIn(spread, sizes);
    return mean !== null && this.reductionIn(mean, sizes) === 'mean' && this.nodes[mean].inputs[0] === x ? x : null;
  }
}
