/** A product with a weight that allows it rounds its rows to bytes. Products of the same rows share that. */
import {RaisedScalesFormula, ROUNDED_BLOCK, WORDS_PER_BLOCK} from '../../programs/packed/rounded_rows';
import {runOf} from '../../programs/packed/spread';
import type {Unpacking} from '../../programs/packed/unpack';
import {multiply} from '../../symbolic/dim';
import {neededOf, type NodeList, type PlanNode, recomputed, temporary} from '../node';
import {isMeaning, meaning, sizesOf} from '../operation';
import {unpackOperation} from '../primitive';
import type {RewriteContext} from './context';
import {unpackingOf} from './packed_weights';
import {roundInAttention} from './rounded_attention';
import {roundInNorms} from './rounded_norms';
import {roundInProducts} from './rounded_products';

function roundingWeightOf(node: PlanNode): Unpacking|null {
  const unpacking = unpackingOf(node);
  if (unpacking === null) return null;
  const {allowsRounding, format, scales, zeroPoints} = unpacking;
  const hasWholeBlocks = scales !== null && [scales, zeroPoints].every(spread => spread === null || runOf(spread) === ROUNDED_BLOCK);
  return allowsRounding === true && (format === 'uint4' || format === 'uint8') && hasWholeBlocks ? unpacking : null;
}

export function multiplyBytes(list: NodeList, {profile}: RewriteContext): NodeList {
  if (!profile.hasByteDots) return list;
  const nodes = list.nodes.slice();
  const rounded = new Map<string, number>();
  for (const slot of list.order) {
    const {operation, inputs: [a, b], kernel} = nodes[slot];
    const weight = isMeaning(operation, 'matMul') ? roundingWeightOf(nodes[b]) : null;
    if (!isMeaning(operation, 'matMul') || weight === null) continue;
    const {attrs: {batches, rows, depth, ...sides}, inputs, result} = sizesOf(operation);
    const isPlain = batches === 1 && sides.a.along === 'depth' && sides.b.along === 'depth' && nodes[a].dtype === 'float32';
    if (!isPlain || typeof depth !== 'number' || depth % ROUNDED_BLOCK !== 0) continue;
    const blocks = multiply(rows, depth / ROUNDED_BLOCK);
    const bytes = {shape: [multiply(blocks, WORDS_PER_BLOCK)], dtype: 'int32'} as const;
    const key = `${a} ${weight.format}`;
    if (!rounded.has(key)) {
      const rounding = meaning('roundedRows', {rows, depth, splitsOctets: weight.format === 'uint4'}, [inputs[0]], bytes);
      rounded.set(key, nodes.push(temporary(rounding, [a], bytes.shape[0], 'int32', kernel)) - 1);
    }
    const [words, scales, ...zeroPoints] = nodes[b].inputs;
    const {size} = nodes[scales];
    const raised = temporary(unpackOperation(new RaisedScalesFormula([size])), [scales], size, 'float32', kernel);
    const sources = [words, nodes.push(raised) - 1, ...zeroPoints];
    const types = sources.map(source => ({shape: [nodes[source].size], dtype: nodes[source].dtype}));
    const product = meaning('blockProduct', {rows, depth, weights: [weight]}, [bytes, ...types], result);
    nodes[slot] = recomputed(nodes[slot], product, [rounded.get(key) as number, ...sources]);
  }
  return rounded.size === 0 ? list : roundInNorms(roundInAttention(roundInProducts(neededOf(nodes, list.order), profile)), profile);
}
