/**
 * Where the rows to be rounded follow from one product of rounded rows, or from the two of a gated layer, one dispatch does it all. An
 * MLP's hidden rows are then never stored as floats.
 */
import type {BlockProduct} from '../../programs/packed/block_product';
import {ROUNDED_BLOCK} from '../../programs/packed/rounded_rows';
import {MAX_TERM_COST} from '../fuse';
import {flatTypeOf, neededOf, type NodeList, recomputed} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf} from '../operation';
import type {RewriteContext} from './context';
import {IntoLoads} from './into_loads';

export function roundInProducts(list: NodeList, profile: RewriteContext['profile']): NodeList {
  return new RoundedProducts(list, profile).result();
}

class RoundedProducts extends IntoLoads {
  result(): NodeList {
    const {nodes, order} = this.list;
    for (const slot of order) {
      const {operation} = nodes[slot];
      if (isMeaning(operation, 'roundedRows')) this.rewrite(slot, operation.attrs.splitsOctets);
    }
    return neededOf(this.nodes, order);
  }

  /** Products that cannot share the dispatch are stored for it to read. */
  private rewrite(rounded: number, splitsOctets: boolean): void {
    const {nodes} = this;
    const [hidden] = nodes[rounded].inputs;
    const all = this.isSpare(hidden) ? this.productsBefore(hidden) : [];
    const combination = this.combinationOf(all, slot => slot === hidden);
    if (combination === null || !this.widens(all[all.length - 1])) return;
    const inputsOf = (own: readonly number[]): number[] => [nodes[own[0]].inputs[0], ...own.flatMap(slot => nodes[slot].inputs.slice(1))];
    const products = [all.slice(-2), all.slice(-1)].find(own => own.every(slot => this.canPair(slot, own[0])) &&
        this.canBind([...inputsOf(own), ...combination.others, ...all.slice(0, -own.length)]));
    if (products === undefined) return;
    const {rows, depth} = sizesOf(nodes[products[0]].operation as Meaning<'blockProduct'>).attrs;
    const attrs = {rows, depth, weights: products.flatMap(slot => this.attrsOf(slot).weights), rounding: {splitsOctets}};
    const inputs = [...inputsOf(products), this.takeInCombination(products, combination)];
    const [result, ...types] = [rounded, ...inputs].map(each => flatTypeOf(nodes[each]));
    nodes[rounded] = recomputed(nodes[rounded], meaning('blockProduct', attrs, types, result), inputs, nodes[products[0]].kernel);
  }

  /** Those from which the value follows by elementwise ops, in order. None if there are more ops than a load can have. */
  private productsBefore(value: number): number[] {
    const {nodes} = this.list;
    const seen = new Set([value]);
    for (const slot of seen) {
      if (seen.size > 2 * MAX_TERM_COST) return [];
      if (nodes[slot].operation?.kind === 'elementwise') nodes[slot].inputs.forEach(input => seen.add(input));
    }
    return [...seen].filter(slot => isMeaning(nodes[slot].operation, 'blockProduct')).sort((a, b) => a - b);
  }

  /** A product that rounds cannot split its depth, which a narrow one needs to fill the device. */
  private widens(slot: number): boolean {
    const {depth, weights: [{size}]} = this.attrsOf(slot);
    return size / depth >= depth && size / depth % ROUNDED_BLOCK === 0;
  }

  /** Rows are rounded for one format, so those who share them have that in common too. */
  private canPair(a: number, b: number): boolean {
    const [[weight], [other]] = [a, b].map(slot => this.attrsOf(slot).weights);
    return this.nodes[a].inputs[0] === this.nodes[b].inputs[0] && this.attrsOf(a).depth === this.attrsOf(b).depth &&
        weight.size === other.size;
  }

  private attrsOf(slot: number): BlockProduct {
    return (this.list.nodes[slot].operation as Meaning<'blockProduct'>).attrs;
  }
}
