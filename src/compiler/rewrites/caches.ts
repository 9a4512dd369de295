/**
 * An attention whose keys and values are KV caches reads their stores directly, whether GroupQueryAttention or standard operators
 * wrote it. Where a call adds one token, the attention then takes in the work before it.
 */
import {SCORE} from '../../programs/attention/attention';
import {add, type Dim, type Dims, equal, exactQuotient, floorDivide, multiply, sameDims} from '../../symbolic/dim';
import {type IndexMap, indexMap, isIdentity, type MapAxis, mapAxis} from '../../wgsl/index_map';
import {dimOf, neededOf, type NodeList, type PlanNode} from '../node';
import {isMeaning, type Meaning, sizesOf} from '../operation';
import {elementwiseOperation} from '../primitive';
import {decoderAttentionOf} from './attention_layouts';
import type {RewriteContext} from './context';
import {takeInTokenWork, withAttention} from './token_work';

type Nodes = readonly PlanNode[];

interface Cache {
  /** The slot of its append. */
  readonly slot: number;
  readonly capacity: Dim;
  /** How often each batch is repeated, as for grouped heads. */
  readonly repeats: number;
  /** The slots of the scalars that multiply it. */
  readonly factors: readonly number[];
}

function isViewOf({operation}: PlanNode, axes: readonly MapAxis[]): boolean {
  const numbersOf = ({offset, axes: own}: IndexMap): Dims =>
      [offset, ...own.flatMap(({size, stride, start, end}) => [size, stride, start, end])];
  return operation?.kind === 'view' && sameDims(numbersOf(operation.map), numbersOf(indexMap(axes)));
}

/** Follows `batches` matrices of [keys, width] back to a store, through repeats of whole matrices and products with scalars. */
function cacheBehind(nodes: Nodes, start: number, batches: Dim, keys: Dim, width: Dim): Cache|null {
  const factors: number[] = [];
  const views: PlanNode[] = [];
  let slot = start;
  for (let node = nodes[slot]; !isMeaning(node.operation, 'append'); node = nodes[slot]) {
    const {operation, inputs} = node;
    const factor = operation?.kind === 'elementwise' &&
        operation.name === 'Multiply' ? inputs.findIndex(each => nodes[each].isHostScalar) : -1;
    if (factor >= 0) factors.push(inputs[factor]);
    else if (operation?.kind !== 'view') return null;
    else if (!isIdentity(operation.map, dimOf(nodes[inputs[0]]))) views.push(node);
    slot = inputs[factor === 0 ? 1 : 0];
  }
  const [rows, pitch] = sizesOf(nodes[slot].operation as Meaning).result.shape;
  const [repeats, capacity, matrix] = [exactQuotient(batches, rows), exactQuotient(pitch, width), multiply(keys, width)];
  if (typeof repeats !== 'number' || capacity === null) return null;
  const wanted = [[mapAxis(rows, matrix), mapAxis(repeats, 0), mapAxis(matrix, 1)], [mapAxis(rows, pitch), mapAxis(matrix, 1)]];
  const needed = wanted.filter((_, i) => i === 0 ? repeats > 1 : pitch !== matrix);
  return views.length === needed.length && views.every((node, i) => isViewOf(node, needed[i])) ? {slot, capacity, repeats, factors} : null;
}

function onStores(nodes: Nodes, slot: number): PlanNode|null {
  const {operation, inputs: [q, k, v, ...rest]} = nodes[slot];
  const attrs = decoderAttentionOf(operation);
  if (attrs === null) return null;
  const {batches, keys, headSize, valueSize, group = 1, sharesKeys, sharesValues, steps, extraInputs} = attrs.attention;
  const own = floorDivide(batches, group);
  const keyCache = cacheBehind(nodes, k, sharesKeys ? 1 : own, keys, headSize);
  const valueCache = keyCache && cacheBehind(nodes, v, sharesValues ? 1 : own, keys, valueSize);
  if (!keyCache || !valueCache || valueCache.factors.length > 0 || valueCache.repeats !== keyCache.repeats) return null;
  if (sharesKeys !== sharesValues || !equal(keyCache.capacity, valueCache.capacity)) return null;
  // What scales the keys scales the scores. The new extra inputs come first, so that a bias stays the last.
  const {factors, capacity, repeats} = keyCache;
  const scalings = factors.map((_, i) => ({fn: elementwiseOperation('Multiply', 2, 'float32').fn, args: [SCORE, i]}));
  const shifted = steps.map(({fn, args}) => ({fn, args: args.map(arg => arg === SCORE ? arg : add(arg, factors.length))}));
  const attention = {
    ...attrs.attention, capacity, group: sharesKeys ? batches : multiply(group, repeats), sharesKeys: false, sharesValues: false,
    steps: [...scalings, ...shifted], extraInputs: add(extraInputs, factors.length),
  };
  return withAttention(nodes, slot, {...attrs, attention}, [q, keyCache.slot, valueCache.slot, ...factors, ...rest]);
}

export function attendToCaches(list: NodeList, {profile}: RewriteContext): NodeList {
  if (!list.order.some(slot => isMeaning(list.nodes[slot].operation, 'append'))) return list;
  const nodes = list.nodes.slice();
  const attentions = list.order.filter(slot => nodes[slot] !== (nodes[slot] = onStores(nodes, slot) ?? nodes[slot]));
  if (attentions.length === 0) return list;
  return takeInTokenWork(neededOf(nodes, list.order), attentions, profile.maxBindings);
}
