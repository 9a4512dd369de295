/**
 * Where a view takes a few rows of a value, as a decoder does for its last logits, the work before it is done for only those rows, as
 * far back as each row is computed by itself. Sizes are compared by identity, so this holds at any size and leaves no guard.
 */
import {derive, now, prefer} from '../../symbolic/derived';
import {type Dim, exactQuotient, multiply, subtract} from '../../symbolic/dim';
import {type IndexMap, indexMap, isIdentity, isPadded, mapAxis, sizeOfMap} from '../../wgsl/index_map';
import {dimOf, Keep, neededOf, type NodeList, type PlanNode, recomputed, redirect, temporariesIn, temporary, usersOf} from '../node';
import {isAssertion, isMeaning, type Meaning, meaning, type Operation, sizesOf} from '../operation';
import {type ViewOperation, viewOperation} from '../primitive';
import type {RewriteContext} from './context';

/** With fewer, the plan for a prompt of middle length would have these shaders too, and be ready too late for the first such prompt. */
const LEAST_DROPPED_ROWS = 384;
/** In multiply-adds for each thread that fills the device. Less is not worth further shaders. */
const LEAST_SAVED_WORK = 4096;

type Nodes = readonly PlanNode[];

/** How to compute a part of a value. */
interface Trim {
  readonly operation: Operation;
  readonly size: Dim;
  /** What it then reads of each input. Null is all of it. */
  readonly parts: readonly (ViewOperation|null)[];
  /** For a product: the rows that it leaves out, and the multiply-adds of one. */
  readonly saving?: {readonly rows: Dim, readonly work: Dim};
}

/** The rows of this width that a part consists of. Null unless they are whole. */
function rowsOf(part: IndexMap, width: Dim): IndexMap|null {
  if (width === 1) return part;
  const [outer, last] = [part.axes.slice(0, -1), part.axes[part.axes.length - 1]];
  const quotients = [part.offset, last.size, ...outer.map(({stride}) => stride)].map(dim => exactQuotient(dim, width));
  if (last.stride !== 1 || quotients.includes(null)) return null;
  const [offset, run, ...strides] = quotients as Dim[];
  return indexMap([...outer.map(({size}, i) => mapAxis(size, strides[i])), mapAxis(run, 1)], offset);
}

function partOf({axes, offset}: IndexMap, width: Dim): ViewOperation {
  const outer = axes.map(({size, stride}) => mapAxis(size, multiply(stride, width)));
  return viewOperation(indexMap([...outer, mapAxis(width, 1)], multiply(offset, width)));
}

/** Its first axis must repeat the source, or step through all of it. Each row then comes from that row of the source alone. */
function trimOfView(map: IndexMap, source: PlanNode, part: ViewOperation): Trim|null {
  const [{size, stride}, ...inner] = map.axes;
  const rows = rowsOf(part.map, sizeOfMap({axes: inner}));
  if (rows === null || isPadded(map) || (stride !== 0 && multiply(size, stride) !== dimOf(source))) return null;
  const operation = viewOperation(indexMap([mapAxis(sizeOfMap(rows), stride), ...inner], map.offset));
  return {operation, size: part.size, parts: [stride === 0 ? null : partOf(rows, stride)]};
}

/** For a meaning that makes each of its rows from that row of its first input: their number and depth, and its attributes for fewer. */
function rowwiseOf(operation: Meaning): {count: Dim, depth: Dim, attrsFor: (rows: Dim) => unknown, isProduct: boolean}|null {
  if (isMeaning(operation, 'reduce') || isMeaning(operation, 'softmax')) {
    const {attrs, attrs: {axis}} = sizesOf<'reduce'|'softmax'>(operation);
    const attrsFor = (outer: Dim): unknown => ({...attrs, axis: {...axis, outer}});
    return {count: axis.outer, depth: multiply(axis.length, axis.inner), attrsFor, isProduct: false};
  }
  if (!isMeaning(operation, 'matMul') && !isMeaning(operation, 'fewRows')) return null;
  const {attrs} = sizesOf<'matMul'|'fewRows'>(operation);
  if ('batches' in attrs && (attrs.batches !== 1 || attrs.a.along !== 'depth')) return null;
  return {count: attrs.rows, depth: attrs.depth, attrsFor: rows => ({...attrs, rows}), isProduct: true};
}

function trimOf(nodes: Nodes, slot: number, part: ViewOperation): Trim|null {
  const {operation, inputs, dtype, keep} = nodes[slot];
  if (keep !== Keep.No) return null;
  if (operation?.kind === 'view') return trimOfView(operation.map, nodes[inputs[0]], part);
  if (operation?.kind === 'elementwise') {
    // An assertion checks every element, and an op with code for a quad reads its element's index.
    if (isAssertion(operation) || operation.fn.quadBody !== undefined) return null;
    return {operation, size: part.size, parts: inputs.map(input => nodes[input].isHostScalar ? null : part)};
  }
  const rowwise = operation?.kind === 'meaning' ? rowwiseOf(operation) : null;
  const width = rowwise && exactQuotient(dimOf(nodes[slot]), rowwise.count);
  const rows = width === null ? null : rowsOf(part.map, width);
  if (operation?.kind !== 'meaning' || rowwise === null || width === null || rows === null) return null;
  const [{count, depth, attrsFor, isProduct}, kept, [first, ...others]] = [rowwise, sizeOfMap(rows), sizesOf(operation).inputs];
  const types = [{shape: [kept, depth], dtype: first.dtype}, ...others];
  return {
    operation: meaning(operation.name, attrsFor(kept) as never, types, {shape: [kept, width], dtype}), size: part.size,
    parts: inputs.map((_, i) => i === 0 ? partOf(rows, depth) : null),
    ...isProduct && {saving: {rows: subtract(count, kept), work: multiply(depth, width)}},
  };
}

/** By slot: the views, which become their trimmed source, and each value before them of which all users read the same part. */
function trimsBefore(views: readonly number[], view: ViewOperation, nodes: Nodes, users: readonly number[][]): Map<number, Trim> {
  const whole = {operation: viewOperation(indexMap([mapAxis(view.size, 1)])), size: view.size, parts: [view]};
  const trims = new Map<number, Trim>(views.map(slot => [slot, whole]));
  for (const [slot, {parts}] of trims) {
    nodes[slot].inputs.forEach((input, place) => {
      const part = parts[place];
      const agrees = (user: number): boolean => nodes[user].inputs.every((each, i) => each !== input || trims.get(user)?.parts[i] === part);
      const trim = part !== null && !trims.has(input) && users[input].every(agrees) ? trimOf(nodes, input, part) : null;
      if (trim !== null) trims.set(input, trim);
    });
  }
  return trims;
}

function isWorthShaders(savings: readonly {rows: number, work: number}[], threadsToFill: number): boolean {
  const saved = savings.reduce((sum, {rows, work}) => sum + (rows < LEAST_DROPPED_ROWS ? 0 : rows * work), 0);
  return saved >= LEAST_SAVED_WORK * threadsToFill;
}

/** A trimmed value keeps its slot, and so the name of its ONNX node. */
function withTrims({nodes: given, order, roundable}: NodeList, users: readonly number[][], trims: ReadonlyMap<number, Trim>): NodeList {
  const nodes = given.slice();
  const add = temporariesIn(nodes);
  const trimmed = order.filter(slot => trims.has(slot));
  for (const slot of trimmed) {
    const [node, {operation, size, parts}] = [given[slot], trims.get(slot) as Trim];
    const inputs = node.inputs.map((input, i) => {
      const part = parts[i];
      return part === null || trims.has(input) ? input : add(part, [input], part.size, given[input].dtype, node.kernel);
    });
    nodes[slot] = node.keep === Keep.No ? temporary(operation, inputs, size, node.dtype, node.kernel) : recomputed(node, operation, inputs);
  }
  for (const slot of trimmed) {
    const {operation, inputs: [source]} = nodes[slot];
    if (operation?.kind === 'view' && isIdentity(operation.map, dimOf(nodes[source]))) redirect(nodes, users[slot], slot, source);
  }
  return {...neededOf(nodes, order), roundable: roundable?.filter(slot => !trims.has(slot))};
}

/**
 * How many assertions see all their elements, if all of `source` is computed. One behind a view may be fused into its loads, and then
 * sees only what that takes.
 */
function wholeAssertionsOf({nodes, order}: NodeList, source: number): number {
  const isWhole = nodes.map(({keep}, slot) => keep === Keep.Yes || slot === source);
  for (const slot of [...order].reverse()) {
    const {operation, inputs, size} = nodes[slot];
    const readsAll = operation?.kind === 'meaning' || (isWhole[slot] && inputs.every(input => nodes[input].size <= size));
    if (readsAll) inputs.forEach(input => isWhole[input] = true);
  }
  return order.filter(slot => isWhole[slot] && isAssertion(nodes[slot].operation)).length;
}

/** For the plans of a recording, before the compiler's own rewrites. The first, which calls wait for, stays as it is. */
export function onlyReadRows(given: NodeList, {profile, servesAnySize}: Pick<RewriteContext, 'profile'|'servesAnySize'>): NodeList {
  let [list, users] = [given, usersOf(given)];
  for (const source of [...given.order].reverse()) {
    const [{nodes}, views] = [list, users[source]];
    const view = nodes[views[0]]?.operation;
    if (view?.kind !== 'view' || isPadded(view.map) || 2 * now(view.size) > nodes[source].size) continue;
    if (views.some(slot => nodes[slot].operation !== view)) continue;
    const trims = trimsBefore(views, view, nodes, users);
    const isWorth = derive(isWorthShaders, [...trims.values()].flatMap(({saving}) => saving ?? []), profile.threadsToFill);
    if (!now(isWorth)) continue;
    if (servesAnySize) {
      // Its size alone would never ask for a faster plan.
      prefer(isWorth, false);
      continue;
    }
    const trimmed = withTrims(list, users, trims);
    // Bad data must be refused whichever plan runs.
    if (wholeAssertionsOf(trimmed, source) === wholeAssertionsOf(list, source)) users = usersOf(list = trimmed);
  }
  return list;
}
