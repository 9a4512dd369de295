/** The experts' product reads a weight's own words where that is faster: a few tokens stream them, and many go to subgroup matrices. */
import type {DeviceProfile} from '../../device_profile';
import type {ExpertProduct} from '../../programs/experts/product';
import {canLoadOctets} from '../../programs/gemm/half/octets';
import {matrixSide} from '../../programs/gemm/mat_mul';
import {elementsPerChunk} from '../../programs/packed/formats';
import {UnpackFormula, type Unpacking} from '../../programs/packed/unpack';
import {decide, derive, prefer} from '../../symbolic/derived';
import {gainsFromStreaming} from '../../tuning/experts';
import {gainsFromMatrices} from '../../tuning/matrices';
import {flatTypeOf, neededOf, type NodeList, type PlanNode, recomputed} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf} from '../operation';
import type {RewriteContext} from './context';

/** A plan that must serve long prompts too has tiles. */
function hasFewTokens(operation: Meaning<'expertProduct'>, servesAnySize: boolean): boolean {
  const [{tokens}, {tokens: present, k, allExperts}] = [sizesOf(operation).attrs, operation.attrs];
  if (typeof tokens === 'number' || (!servesAnySize && gainsFromStreaming(present, k, allExperts))) {
    return decide(gainsFromStreaming, tokens, k, allExperts);
  }
  return prefer(derive(gainsFromStreaming, tokens, k, allExperts), false);
}

function suitsMatrices({mayRound, tokens, k, columns, depth}: ExpertProduct, {matrixUnits, threadsToFill}: DeviceProfile): boolean {
  const sizes = {batches: 1, rows: tokens * k, columns, depth, a: matrixSide('depth', 1, depth)};
  return mayRound === true && matrixUnits !== null && gainsFromMatrices(sizes, threadsToFill);
}

function rewritten(node: PlanNode, nodes: readonly PlanNode[], {profile, servesAnySize}: RewriteContext): PlanNode {
  const {operation} = node;
  if (!isMeaning(operation, 'expertProduct')) return node;
  const {attrs: product, result} = sizesOf(operation);
  const {depth, columns, experts} = operation.attrs;
  const [others, b] = [node.inputs.slice(0, -1), node.inputs[node.inputs.length - 1]];
  const maker = nodes[b].operation;
  const packed = maker?.kind === 'formula' && maker.formula instanceof UnpackFormula ? maker.formula.unpacking : null;
  const weight: Unpacking = packed ?? {format: 'float32', scales: null, zeroPoints: null, first: 0, size: experts * columns * depth};
  const streams = depth % elementsPerChunk(weight.format) === 0 && hasFewTokens(operation, servesAnySize);
  if (!streams && !suitsMatrices(operation.attrs, profile)) return node;
  const readsWords = packed !== null && (streams || (depth % 8 === 0 && canLoadOctets(packed)));
  const inputs = readsWords ? [...others, ...nodes[b].inputs] : node.inputs;
  const types = inputs.map(input => flatTypeOf(nodes[input]));
  return recomputed(node, streams ? meaning('streamedExperts', {product, weight}, types, result) :
      meaning('expertsOnMatrices', {product, weight: readsWords ? packed : null}, types, result), inputs);
}

export function readExpertsInPlace(list: NodeList, context: RewriteContext): NodeList {
  if (!list.order.some(slot => isMeaning(list.nodes[slot].operation, 'expertProduct'))) return list;
  const nodes = list.nodes.slice();
  for (const slot of list.order) nodes[slot] = rewritten(nodes[slot], nodes, context);
  return neededOf(nodes, list.order);
}
