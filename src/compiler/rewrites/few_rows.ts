/**
 * A token of a decoder is bound by its number of dispatches, most of which are products of a few rows with packed weights. The two
 * of a gated layer become one, and one or two products take in an RMS normalization before them. No product is computed twice.
 */
import type {FewRows} from '../../programs/packed/few_rows';
import {UnpackFormula} from '../../programs/packed/unpack';
import {decide, derive, prefer} from '../../symbolic/derived';
import {equal, type Symbolic} from '../../symbolic/dim';
import {canShareDispatch, gainsFromNormalizing, MOST_FEW_ROWS} from '../../tuning/few_rows';
import {dimOf, flatTypeOf, Keep, neededOf, type NodeList, recomputed, temporary} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf} from '../operation';
import {unpackOperation} from '../primitive';
import type {RewriteContext} from './context';
import {IntoLoads} from './into_loads';

const areFew = (rows: number): boolean => rows <= MOST_FEW_ROWS;

/** Where the rows were a symbol, the graph left open whether they are few. If they are not, the product becomes a plain matMul. */
function withoutManyRows(list: NodeList, servesAnySize: boolean): NodeList {
  const open = list.order.filter(slot => {
    const {operation} = list.nodes[slot];
    if (!isMeaning(operation, 'fewRows')) return false;
    const {rows} = sizesOf(operation).attrs;
    if (typeof rows === 'number' || (!servesAnySize && areFew(rows.value))) return !decide(areFew, rows);
    return !prefer(derive(areFew, rows), false);
  });
  if (open.length === 0) return list;
  const nodes = list.nodes.slice();
  for (const slot of open) {
    const {operation, inputs: [a, ...sources], kernel} = nodes[slot];
    const {attrs: {rows, depth, along, mayRound}, inputs, result} = sizesOf(operation as Meaning<'fewRows'>);
    const [weight] = (operation as Meaning<'fewRows'>).attrs.weights;
    const unpacked = temporary(unpackOperation(new UnpackFormula(weight)), sources, weight.size, 'float32', kernel);
    const b = sources.length === 1 && nodes[sources[0]].dtype === 'float32' ? sources[0] : nodes.push(unpacked) - 1;
    const columns = weight.size / (depth as number);
    const attrs = {
      batches: 1, rows, columns, depth, a: {along: 'depth', isShared: true}, b: {along, isShared: true}, ...mayRound && {mayRound},
    } as const;
    nodes[slot] = recomputed(nodes[slot], meaning('matMul', attrs, [inputs[0], {shape: [weight.size], dtype: 'float32'}], result), [a, b]);
  }
  return neededOf(nodes, list.order);
}

export function joinFewRows(given: NodeList, {profile, servesAnySize}: RewriteContext): NodeList {
  const list = withoutManyRows(given, servesAnySize);
  const byRows = new Map<number, number[]>();
  for (const slot of list.order) {
    const {operation, inputs: [rows]} = list.nodes[slot];
    if (isMeaning(operation, 'fewRows')) byRows.set(rows, [...byRows.get(rows) ?? [], slot]);
  }
  if (byRows.size === 0) return list;
  const joining = new Joining(list, profile);
  for (const products of byRows.values()) joining.rewrite(products);
  return joining.result();
}

class Joining extends IntoLoads {
  /** `products` are all that read one value as their rows. */
  rewrite(products: readonly number[]): void {
    const rows = this.nodes[products[0]].inputs[0];
    const [a, b] = products.slice(-2);
    const mayPair = b !== undefined && canShareDispatch(this.attrsOf(a), this.attrsOf(b)) &&
        [a, b].every(slot => this.nodes[slot].inputs.slice(1).every(input => this.isWeight(input)));
    const pair = mayPair ? this.pair([a, b]) : null;
    // Another use of the normalized rows would keep their dispatch.
    if (this.users[rows].length === products.length && products.length <= 2) this.takeInNorm(pair === null ? products : [pair]);
  }

  result(): NodeList {
    return neededOf(this.nodes, this.list.order);
  }

  /** If both products lead only to one value, through elementwise ops, that value's slot. It becomes their product. */
  private pair(siblings: readonly number[]): number|null {
    const {nodes} = this;
    if (!equal(dimOf(nodes[siblings[0]]), dimOf(nodes[siblings[1]]))) return null;
    const combination = this.combinationOf(siblings);
    const given = [...nodes[siblings[0]].inputs, ...nodes[siblings[1]].inputs.slice(1)];
    if (combination === null || !this.canBind([...given, ...combination.others])) return null;
    const attrs = {...this.liftedAttrsOf(siblings[0]), weights: siblings.flatMap(each => this.attrsOf(each).weights)};
    this.setProduct(combination.slot, attrs, [...given, this.takeInCombination(siblings, combination)]);
    return combination.slot;
  }

  /** Rows that are x * factor * gain, where the factor comes from the squares of x. Being one for a row, it can follow the product. */
  private takeInNorm(products: readonly number[]): void {
    const {nodes} = this;
    const [first] = products;
    const [[rows], {depth}, lifted] = [nodes[first].inputs, this.attrsOf(first), this.liftedAttrsOf(first)];
    const rests = products.map(product => nodes[product].inputs.slice(1));
    if (nodes[rows].keep !== Keep.No || !this.isOp(rows, 'Multiply') || rests.flat().includes(rows)) return;
    if (!products.map(slot => this.attrsOf(slot)).every(own => own.depth === depth && gainsFromNormalizing(own, this.profile))) return;
    for (const [scaled, gain] of [nodes[rows].inputs, [...nodes[rows].inputs].reverse()]) {
      const scaling = this.isWeight(gain) && this.isSpare(scaled) ? this.scalingIn(scaled, {rows: lifted.rows, depth}) : null;
      if (scaling === null || !rests.every(rest => this.canBind([scaling.x, ...rest, gain]))) continue;
      const [{x, isMean, divides}, factor] = [scaling, this.takeInFactor(scaling)];
      return products.forEach((product, i) =>
          this.setProduct(product, {...this.liftedAttrsOf(product), norm: {isMean, divides}}, [x, ...rests[i], gain, factor]));
    }
  }

  private attrsOf(slot: number): FewRows {
    return (this.nodes[slot].operation as Meaning<'fewRows'>).attrs;
  }

  private liftedAttrsOf(slot: number): Symbolic<FewRows> {
    return sizesOf(this.nodes[slot].operation as Meaning<'fewRows'>).attrs;
  }

  private setProduct(slot: number, attrs: Symbolic<FewRows>, inputs: readonly number[]): void {
    const {nodes} = this;
    const [result, ...types] = [slot, ...inputs].map(each => flatTypeOf(nodes[each]));
    nodes[slot] = {...nodes[slot], operation: meaning('fewRows', attrs, types, result), inputs};
  }
}
