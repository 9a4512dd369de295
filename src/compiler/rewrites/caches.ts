/**
 * An attention whose keys and values are KV caches reads their stores directly, whether GroupQueryAttention or standard operators
 * wrote it. Where a call adds one token, the attention also takes in the two appends and the rotations before them, as a decoder's
 * token is bound by its number of dispatches.
 */
import {type Appending, SCORE} from '../../programs/attention/attention';
import {
  add, type Dim, type Dims, equal, exactQuotient, floorDivide, isAlwaysMultiple, multiply, sameDims, subtract, type Symbolic,
} from '../../symbolic/dim';
import {type IndexMap, indexMap, isIdentity, type MapAxis, mapAxis} from '../../wgsl/index_map';
import {dimOf, Keep, neededOf, type NodeList, type PlanNode, recomputed, usersOf} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf, unpacks} from '../operation';
import {elementwiseOperation} from '../primitive';
import type {DecoderAttention} from '../select/loader_meanings';
import type {RewriteContext} from './context';

type Nodes = readonly PlanNode[];
type Decoder = Symbolic<DecoderAttention>;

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

function withAttention(nodes: Nodes, slot: number, attrs: Decoder, inputs: readonly number[]): PlanNode {
  const types = inputs.map(input => ({shape: [dimOf(nodes[input])], dtype: nodes[input].dtype}));
  return recomputed(nodes[slot], meaning('decoderAttention', attrs, types, sizesOf(nodes[slot].operation as Meaning).result), inputs);
}

/** Either kind of attention, as the more general one. */
export function decoderAttentionOf(operation: PlanNode['operation']): Decoder|null {
  if (isMeaning(operation, 'attention')) return {attention: sizesOf(operation).attrs, biasMap: null};
  return isMeaning(operation, 'decoderAttention') ? sizesOf(operation).attrs : null;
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

/** The attention that also appends one row to each of its caches, if that is all that they gain. */
function appending(nodes: Nodes, slot: number, users: readonly number[][], maxBindings: number): PlanNode|null {
  const attrs = sizesOf(nodes[slot].operation as Meaning<'decoderAttention'>).attrs;
  const {batches, queries, keys, headSize, valueSize} = attrs.attention;
  const [q, keySlot, valueSlot, ...rest] = nodes[slot].inputs;
  const addsOneRow = (cache: number, width: Dim): boolean => {
    const {start, length} = sizesOf(nodes[cache].operation as Meaning<'append'>).attrs;
    return users[cache].length === 1 && length === width && isAlwaysMultiple(width, 4) && equal(start, multiply(subtract(keys, 1), width));
  };
  if (keySlot === valueSlot || !addsOneRow(keySlot, headSize) || !addsOneRow(valueSlot, valueSize)) return null;
  const [[k, keyStore], [v, valueStore]] = [nodes[keySlot].inputs, nodes[valueSlot].inputs];
  const built = (rotation: Symbolic<Appending>['rotation'], inputs: readonly number[]): PlanNode|null => {
    const all = [...inputs, keyStore, valueStore];
    const attention = {...attrs.attention, appending: {rotation}};
    // Its result and the fault buffer need a binding each.
    if (buffersBehind(nodes, all).size + 2 > maxBindings) return null;
    return {...withAttention(nodes, slot, {...attrs, attention}, all), updates: [keySlot, valueSlot]};
  };
  const isTurned = (turned: number): boolean => {
    const {operation, keep} = nodes[turned];
    if (!isMeaning(operation, 'rotary') || keep !== Keep.No || users[turned].length !== 1) return false;
    const [, , tokens, , width] = sizesOf(operation).result.shape;
    return tokens === 1 && width === headSize;
  };
  const plain = (): PlanNode|null => built(null, [q, k, v, ...rest]);
  if (queries !== 1 || !isTurned(q) || !isTurned(k)) return plain();
  const [[rawQ, cos, sin, positionsOfQ], [rawK, ...angles]] = [nodes[q].inputs, nodes[k].inputs];
  const [ofQ, ofK] = [q, k].map(each => sizesOf(nodes[each].operation as Meaning<'rotary'>));
  const heads = exactQuotient(batches, ofQ.result.shape[0]);
  const isAlike = isSameValue(nodes, cos, angles[0]) && isSameValue(nodes, sin, angles[1]) &&
      ofQ.attrs.isInterleaved === ofK.attrs.isInterleaved && ofQ.result.shape[0] === ofK.result.shape[0];
  if (!isAlike || heads === null) return plain();
  const rotation = {...ofQ.attrs, heads, tableRows: ofQ.inputs[1].shape[0]};
  return built(rotation, [rawQ, rawK, v, ...rest, cos, sin, positionsOfQ, angles[2]]) ?? plain();
}

/** Each reader of a packed table has a node of its own that unpacks it. */
function isSameValue(nodes: Nodes, a: number, b: number): boolean {
  const [{operation, inputs}, other] = [nodes[a], nodes[b]];
  return a === b ||
      (unpacks(operation) && operation === other.operation && inputs.every((input, i) => isSameValue(nodes, input, other.inputs[i])));
}

/** The slots that a dispatch with these inputs must bind, if it computes nothing but views and unpacks weights. */
function buffersBehind(nodes: Nodes, inputs: readonly number[]): Set<number> {
  const sourcesOf = (slot: number): number[] => {
    const {operation, inputs: own} = nodes[slot];
    return operation?.kind === 'view' || unpacks(operation) ? own.flatMap(sourcesOf) : [slot];
  };
  return new Set(inputs.flatMap(sourcesOf).filter(slot => !nodes[slot].isHostScalar));
}

export function attendToCaches(list: NodeList, {profile}: RewriteContext): NodeList {
  if (!list.order.some(slot => isMeaning(list.nodes[slot].operation, 'append'))) return list;
  const nodes = list.nodes.slice();
  const attentions = list.order.filter(slot => nodes[slot] !== (nodes[slot] = onStores(nodes, slot) ?? nodes[slot]));
  if (attentions.length === 0) return list;
  const {order} = neededOf(nodes, list.order);
  const users = usersOf({nodes, order});
  for (const slot of attentions) nodes[slot] = appending(nodes, slot, users, profile.maxBindings) ?? nodes[slot];
  const takenIn = new Set(attentions.flatMap(slot => nodes[slot].updates));
  return neededOf(nodes, order.filter(slot => !takenIn.has(slot)));
}
