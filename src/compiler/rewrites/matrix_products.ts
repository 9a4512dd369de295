/** A large product or attention that may round its operands goes to subgroup matrices, which read a packed weight as it is stored. */
import type {DeviceProfile} from '../../device_profile';
import type {Attention} from '../../programs/attention/attention';
import {canLoadOctets} from '../../programs/gemm/half/octets';
import type {Unpacking} from '../../programs/packed/unpack';
import {now} from '../../symbolic/derived';
import {isAlwaysMultiple, type Symbolic} from '../../symbolic/dim';
import {gainsFromMatrices} from '../../tuning/matrices';
import {attentionGainsFromMatrices} from '../../tuning/matrix_attention';
import {flatTypeOf, neededOf, type NodeList, type PlanNode, recomputed} from '../node';
import {isMeaning, type Meaning, meaning, type Operation, sizesOf} from '../operation';
import {problemOf, type Product} from '../select/products';
import {decoderAttentionOf} from './attention_layouts';
import type {RewriteContext} from './context';
import {unpackingOf} from './packed_weights';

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

function weightOf(node: PlanNode): Unpacking|null {
  const unpacking = unpackingOf(node);
  return unpacking !== null && canLoadOctets(unpacking) ? unpacking : null;
}

function productOnMatrices(node: PlanNode, nodes: readonly PlanNode[], profile: DeviceProfile): PlanNode|null {
  const {operation, inputs: [a, b]} = node;
  const product = roundableOf(operation);
  if (product === null || !gainsFromMatrices(problemOf(now(product) as Product), profile.threadsToFill)) return null;
  const weight = hasWholeOctets(product) ? weightOf(nodes[b]) : null;
  const inputs = [a, ...weight === null ? [b] : nodes[b].inputs];
  const types = inputs.map(input => flatTypeOf(nodes[input]));
  return recomputed(node, meaning('matrixProduct', {product, weight}, types, sizesOf(operation as Meaning).result), inputs);
}

function attentionOnMatrices(node: PlanNode, profile: DeviceProfile): PlanNode|null {
  const attrs = decoderAttentionOf(node.operation);
  if (!attrs?.attention.mayRound || !attentionGainsFromMatrices(now(attrs.attention) as Attention, profile)) return null;
  const {inputs, result} = sizesOf(node.operation as Meaning);
  return recomputed(node, meaning('matrixAttention', attrs, inputs, result), node.inputs);
}

export function ontoMatrices(list: NodeList, {profile}: RewriteContext): NodeList {
  if (profile.matrixUnits === null) return list;
  const nodes = list.nodes.slice();
  for (const slot of list.order) {
    nodes[slot] = productOnMatrices(nodes[slot], nodes, profile) ?? attentionOnMatrices(nodes[slot], profile) ?? nodes[slot];
  }
  return list.order.some(slot => nodes[slot] !== list.nodes[slot]) ? neededOf(nodes, list.order) : list;
}
