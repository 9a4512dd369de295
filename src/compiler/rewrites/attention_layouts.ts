/**
 * Models split a projection into heads before attention, and join them after it. Attention loads each key many times, and a view's
 * divisions would take a third of its time, so it steps through the projection's own rows. It also stores its heads side by side.
 */
import type {RowLayout} from '../../programs/attention/attention';
import {type Dim, exactQuotient, identicalDims, multiply, type Symbolic} from '../../symbolic/dim';
import {composedMap} from '../../wgsl/composed_maps';
import {type IndexMap, isPadded, takeLast} from '../../wgsl/index_map';
import {dimOf, flatTypeOf, Keep, neededOf, type NodeList, type PlanNode, recomputed, redirect, temporary, usersOf} from '../node';
import {isMeaning, type Meaning, meaning, type Operation, sizesOf} from '../operation';
import type {DecoderAttention} from '../select/loader_meanings';
import type {RewriteContext} from './context';

type Nodes = readonly PlanNode[];
type Decoder = Symbolic<DecoderAttention>;
type Attention = Decoder['attention'];

/** Where a part's rows are, and the slot of any product with a scalar on their way. */
interface Source {
  readonly slot: number;
  readonly layout: Symbolic<RowLayout>;
  readonly scaling: number|null;
}

/** Either kind of attention, as the more general one. */
export function decoderAttentionOf(operation: PlanNode['operation']): Decoder|null {
  if (isMeaning(operation, 'attention')) return {attention: sizesOf(operation).attrs, biasMap: null};
  return isMeaning(operation, 'decoderAttention') ? sizesOf(operation).attrs : null;
}

/** An attention of the same kind, with these changes. */
export function changedAttention(
    nodes: Nodes, slot: number, changes: Partial<Attention>, inputs = nodes[slot].inputs,
    result = sizesOf(nodes[slot].operation as Meaning).result): Operation {
  const {operation} = nodes[slot];
  const {attention: given, biasMap} = decoderAttentionOf(operation) as Decoder;
  const [attention, types] = [{...given, ...changes}, inputs.map(input => flatTypeOf(nodes[input]))];
  return isMeaning(operation, 'attention') ? meaning('attention', attention, types, result) :
                                             meaning('decoderAttention', {attention, biasMap}, types, result);
}

/** Null unless the map has whole rows that start at multiples of their width, and its batches take at most two axes. */
function layoutOf(map: IndexMap, rows: Dim, width: Dim): Symbolic<RowLayout>|null {
  // A map of one element has an axis too, whose stride is no step between batches.
  const batches = map.axes.filter(({size}) => size !== 1);
  const [ofRow, ofBatch] = [takeLast(batches, width), takeLast(batches, rows)];
  if (ofRow === null || ofBatch === null || ofRow.length > 1 || ofBatch.length > 1 || batches.length > 2 || isPadded(map)) return null;
  const inRows = [map.offset, ...[batches[0], batches[1], ofBatch[0]].map(axis => axis?.stride ?? 0)].map(dim => exactQuotient(dim, width));
  if ((ofRow[0]?.stride ?? 1) !== 1 || inRows.includes(null)) return null;
  const [first, sequenceStep, headStep, rowStep] = inRows as Dim[];
  return {first, heads: batches[1]?.size ?? 1, sequenceStep, headStep, rowStep};
}

/** Whether it is sure to be in a buffer, as a product is with its bias. Any other work could be computed in each load. */
function isStored(nodes: Nodes, slot: number): boolean {
  const {operation, inputs} = nodes[slot];
  return operation?.kind === 'elementwise' ? inputs.some(input => nodes[input].operation?.kind === 'meaning') : operation?.kind !== 'view';
}

/** Follows an input back through views and one scaling, as far as its rows stay whole. */
function sourceOf(nodes: Nodes, input: number, rows: Dim, width: Dim): Source|null {
  let [found, map, scaling]: [Source|null, IndexMap|null, number|null] = [null, null, null];
  for (let slot = input; nodes[slot].keep !== Keep.Yes;) {
    const {operation, inputs, dtype} = nodes[slot];
    const operands = inputs.filter(each => !nodes[each].isHostScalar);
    if (operands.length !== 1 || nodes[operands[0]].dtype !== dtype) break;
    if (operation?.kind === 'elementwise' && operation.name === 'Multiply' && scaling === null) {
      [scaling, slot] = [slot, operands[0]];
      continue;
    }
    if (operation?.kind !== 'view') break;
    map = map === null ? operation.map : composedMap(map, operation.map);
    if (map === null) break;
    slot = operands[0];
    const layout = layoutOf(map, rows, width);
    if (layout !== null && (scaling === null || isStored(nodes, slot))) found = {slot, layout, scaling};
  }
  return found;
}

/** If the view puts each query's heads side by side, their number. */
function headsJoinedBy({operation}: PlanNode, {batches, queries, valueSize}: Attention): Dim|undefined {
  if (operation?.kind !== 'view' || operation.map.offset !== 0 || isPadded(operation.map)) return undefined;
  const {axes} = operation.map;
  const heads = axes.at(-2)?.size ?? 1;
  const [sequences, matrix] = [exactQuotient(batches, heads), multiply(queries, valueSize)];
  const wanted = [...sequences === 1 ? [] : [sequences ?? NaN, multiply(heads, matrix)], queries, valueSize, heads, matrix, valueSize, 1];
  return identicalDims(axes.flatMap(({size, stride}) => [size, stride]), wanted) ? heads : undefined;
}

/** The slot that attention reads, which is a new one for a scaling. */
function inputFor(nodes: PlanNode[], {slot, scaling}: Source): number {
  if (scaling === null) return slot;
  const {operation, inputs, dtype, kernel} = nodes[scaling];
  const operands = inputs.map(input => nodes[input].isHostScalar ? input : slot);
  return nodes.push({...temporary(operation as Operation, operands, dimOf(nodes[slot]), dtype, kernel), isInLoad: true}) - 1;
}

/** Null if no part can be read in place. */
function inputsInPlace(
    nodes: PlanNode[], given: readonly number[], attention: Attention): {inputs: number[], layouts: Symbolic<RowLayout>[]}|null {
  const {queries, keys, capacity = keys, headSize, valueSize, sharesKeys, sharesValues} = attention;
  const parts = [[queries, headSize, false], [capacity, headSize, sharesKeys], [capacity, valueSize, sharesValues]] as const;
  const sources = parts.map(([rows, width], i) => sourceOf(nodes, given[i], rows, width));
  if (sources.every(source => source === null)) return null;
  const layouts = parts.map(([rows, , isShared], i) =>
    sources[i]?.layout ?? {first: 0, heads: 1, sequenceStep: isShared ? 0 : rows, headStep: 0, rowStep: 1});
  return {inputs: given.map((input, i) => sources[i] ? inputFor(nodes, sources[i]) : input), layouts};
}

function putInPlace(nodes: PlanNode[], slot: number, users: readonly number[][]): void {
  const [node, [view]] = [nodes[slot], users[slot]];
  const {attention} = decoderAttentionOf(node.operation) as Decoder;
  const isSpare = users[slot].length === 1 && node.keep === Keep.No && nodes[view].keep === Keep.No;
  const joinedHeads = isSpare ? headsJoinedBy(nodes[view], attention) : undefined;
  const {inputs = node.inputs, layouts} = inputsInPlace(nodes, node.inputs, attention) ?? {};
  if (layouts === undefined && joinedHeads === undefined) return;
  nodes[slot] = recomputed(node, changedAttention(nodes, slot, {layouts, joinedHeads}, inputs), inputs);
  if (joinedHeads !== undefined) redirect(nodes, users[view], view, slot);
}

function gainsInPlace({operation}: PlanNode, isReplayed: boolean): boolean {
  const attention = decoderAttentionOf(operation)?.attention;
  if (attention === undefined || attention.token !== undefined) return false;
  // A trial of tuning is cut out of a list that has been through here.
  if (attention.layouts !== undefined || attention.joinedHeads !== undefined) return false;
  // One query loads each key once, which does not repay the host where each token is planned anew.
  return attention.queries !== 1 || isReplayed || (operation as Meaning).lifted !== null;
}

export function attendInPlace(list: NodeList, {isReplayed}: RewriteContext): NodeList {
  const slots = list.order.filter(slot => gainsInPlace(list.nodes[slot], isReplayed));
  if (slots.length === 0) return list;
  const [nodes, users] = [list.nodes.slice(), usersOf(list)];
  for (const slot of slots) putInPlace(nodes, slot, users);
  return neededOf(nodes, list.order);
}
