/** A large product that may round its operands goes to subgroup matrices, which take a packed weight as it is stored where they can. */
import {canLoadOctets} from '../../programs/gemm/half/octets';
import {UnpackFormula, type Unpacking} from '../../programs/packed/unpack';
import {now} from '../../symbolic/derived';
import {isAlwaysMultiple, type Symbolic} from '../../symbolic/dim';
import {gainsFromMatrices} from '../../tuning/matrices';
import {dimOf, neededOf, type NodeList, type PlanNode, recomputed} from '../node';
import {isMeaning, meaning, type Operation, sizesOf} from '../operation';
import {problemOf, type Product} from '../select/products';
import type {RewriteContext} from './context';

function roundableOf(operation: Operation|null): Symbolic<Product>|null {
  if (!(isMeaning(operation, 'matMul') || isMeaning(operation, 'conv') || isMeaning(operation, 'convInputGradient'))) return null;
  const {attrs} = sizesOf<typeof operation.name>(operation);
  return attrs.mayRound ? {name: operation.name, attrs} as Symbolic<Product> : null;
}

/** Whether the right operand's adjacent elements come in whole octets at every size. */
function hasWholeOctets({name, attrs}: Symbolic<Product>): boolean {
  if (name === 'matMul') return isAlwaysMultiple(attrs.b.along === 'depth' ? attrs.depth : attrs.columns, 8);
  if (name !== 'conv') return isAlwaysMultiple(attrs.outChannels, 8);
  return typeof attrs.groups === 'number' && isAlwaysMultiple(attrs.window.outChannels, 8 * attrs.groups);
}

function weightOf({operation}: PlanNode): Unpacking|null {
  const unpacking = operation?.kind === 'formula' && operation.formula instanceof UnpackFormula ? operation.formula.unpacking : null;
  return unpacking !== null && canLoadOctets(unpacking) ? unpacking : null;
}

export function ontoMatrices(list: NodeList, {profile}: RewriteContext): NodeList {
  if (profile.matrixUnits === null) return list;
  const nodes = list.nodes.slice();
  let hasChanged = false;
  for (const slot of list.order) {
    const {operation, inputs: [a, b]} = nodes[slot];
    const product = roundableOf(operation);
    if (product === null || operation?.kind !== 'meaning') continue;
    if (!gainsFromMatrices(problemOf(now(product) as Product), profile.threadsToFill)) continue;
    const weight = hasWholeOctets(product) ? weightOf(nodes[b]) : null;
    const inputs = [a, ...weight === null ? [b] : nodes[b].inputs];
    const types = inputs.map(input => ({shape: [dimOf(nodes[input])], dtype: nodes[input].dtype}));
    nodes[slot] = recomputed(nodes[slot], meaning('matrixProduct', {product, weight}, types, sizesOf(operation).result), inputs);
    hasChanged = true;
  }
  return hasChanged ? neededOf(nodes, list.order) : list;
}
