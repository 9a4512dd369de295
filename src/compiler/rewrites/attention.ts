/**
 * matMul -> elementwise ops -> softmax -> matMul becomes attention, which never stores the values in between. The elementwise
 * ops are whatever scales, masks or caps the scores. If anything else needs one of those values, the ops stay as they are.
 */
import {type Attention, type LogitStep, SCORE} from '../../programs/attention/attention';
import type {MatMulSizes} from '../../programs/gemm/mat_mul';
import {isSymbolic, now} from '../../symbolic/derived';
import {type Dim, floorDivide, multiply, sameDims, type Symbolic} from '../../symbolic/dim';
import {MOST_FEW_QUERIES} from '../../tuning/attention';
import {indexMap, isPadded, mapAxis, takeLast} from '../../wgsl/index_map';
import {dimOf, flatTypeOf, Keep, type NodeList, type PlanNode, recomputed, temporary} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf} from '../operation';
import {type ElementwiseOperation, viewOperation} from '../primitive';
import type {Products} from '../select/products';
import type {RewriteContext} from './context';

export const LARGEST_HEAD = 256;
const MOST_STEPS = 6;
const MOST_EXTRA_INPUTS = 6;
/** With few queries or few keys most of a workgroup idles, which matters only where there are more rows than this. */
const MOST_WASTEFUL_ROWS = 4096;
const FEWEST_KEYS = 32;
/** With fewer, a mask hides too few whole tiles to pay for a longer shader. */
const FEWEST_KEYS_TO_SKIP = 512;

interface Match {
  /** The slots from the first product to the softmax. */
  readonly between: readonly number[];
  /** The slot that zeroes the softmax's NaN, as PyTorch's exports do, if there is one. */
  readonly after: readonly number[];
  readonly scores: Symbolic<Products['matMul']>;
}

/** The weights that a product takes, or what they are before their NaN is zeroed. */
function softmaxBefore(weights: number, nodes: readonly PlanNode[]): number {
  const {operation, inputs} = nodes[weights];
  return operation?.kind === 'elementwise' && operation.name === 'ZeroIfNan' ? inputs[0] : weights;
}

/** Whether the step only rises, or only falls, with the score. */
function isMonotonic({fn: {name}, args}: LogitStep): boolean {
  const at = args.indexOf(SCORE);
  const places = name.startsWith('RealDiv_') ? [0] : name.startsWith('Select_') ? [1, 2] : [0, 1];
  return /^(Add|Sub|Multiply|RealDiv|Select|Tanh|Maximum|Minimum)_/.test(name) && places.includes(at) && at === args.lastIndexOf(SCORE);
}

/** The way from a matMul to this slot through elementwise ops, on which each value has no other use. */
function pathTo(slot: number, nodes: readonly PlanNode[], isSpare: (slot: number) => boolean, steps = 0): number[]|null {
  const {operation, inputs, dtype} = nodes[slot];
  if (!isSpare(slot) || dtype !== 'float32') return null;
  if (isMeaning(operation, 'matMul')) return [slot];
  if (operation?.kind !== 'elementwise' || operation.fn.isAssertion || steps === MOST_STEPS) return null;
  for (const input of inputs) {
    const path = pathTo(input, nodes, isSpare, steps + 1);
    if (path !== null) return [...path, slot];
  }
  return null;
}

/** `isWanted` overrides whether the sizes gain from it. */
function matchAt(slot: number, nodes: readonly PlanNode[], isSpare: (slot: number) => boolean, isWanted?: boolean): Match|null {
  const {operation, inputs: [given, values]} = nodes[slot] as PlanNode&{operation: Meaning<'matMul'>};
  const weights = softmaxBefore(given, nodes);
  const softmax = nodes[weights].operation as Meaning<'softmax'>;
  const path = isSpare(given) && isSpare(weights) && given !== values ? pathTo(nodes[weights].inputs[0], nodes, isSpare) : null;
  if (path === null || softmax.attrs.isForGradient) return null;
  const first = nodes[path[0]].operation as Meaning<'matMul'>;
  const [scores, mix, {length, inner}] = [sizesOf(first).attrs, sizesOf(operation).attrs, sizesOf(softmax).attrs.axis];
  const isRowMajor = ({a, batches}: Symbolic<MatMulSizes>): boolean => a.along === 'depth' && (batches === 1 || !a.isShared);
  const isAttention = isRowMajor(scores) && isRowMajor(mix) && mix.b.along === 'outer' && inner === 1 &&
      sameDims([length, length, mix.batches, mix.rows], [scores.columns, mix.depth, scores.batches, scores.rows]) &&
      [...first.inputs, ...operation.inputs].every(({dtype}) => dtype === 'float32');
  // Lengths that are symbols may grow until the scores fit no buffer.
  const isWasteful = !isSymbolic([scores.rows, length]) && (first.attrs.rows <= MOST_FEW_QUERIES || first.attrs.columns < FEWEST_KEYS) &&
      first.attrs.batches * first.attrs.rows > MOST_WASTEFUL_ROWS;
  const isHead = (size: Dim): boolean => typeof size === 'number' && size <= LARGEST_HEAD;
  if (!isAttention || !(isWanted ?? !isWasteful) || !isHead(scores.depth) || !isHead(mix.columns)) return null;
  return {between: [...path, weights], after: given === weights ? [] : [given], scores};
}

/** A view of keys that are stored as [depth, keys], with a row for each key. Mostly they are a transpose, which this undoes. */
function keysByRow(slot: number, nodes: readonly PlanNode[], {depth, columns}: Symbolic<MatMulSizes>, kernel: string): PlanNode {
  const {operation, inputs} = nodes[slot];
  const [size, matrix] = [dimOf(nodes[slot]), multiply(depth, columns)];
  if (operation?.kind === 'view' && !isPadded(operation.map)) {
    const outer = [...operation.map.axes];
    const keys = takeLast(outer, columns);
    const head = keys && takeLast(outer, depth);
    const map = keys && head && indexMap([...outer, ...keys, ...head], operation.map.offset);
    if (map !== null) return temporary(viewOperation(map), inputs, size, 'float32', kernel);
  }
  const map = indexMap([mapAxis(floorDivide(size, matrix), matrix), mapAxis(columns, 1), mapAxis(depth, columns)]);
  return temporary(viewOperation(map), [slot], size, 'float32', kernel);
}

export function fuseAttention(list: NodeList, {lender, profile}: RewriteContext): NodeList {
  const candidates = list.order.filter(slot => {
    const {operation, inputs} = list.nodes[slot];
    return isMeaning(operation, 'matMul') && isMeaning(list.nodes[softmaxBefore(inputs[0], list.nodes)].operation, 'softmax');
  });
  if (candidates.length === 0) return list;
  const nodes = list.nodes.slice();
  // This runs for every new sequence length, so it only counts the users.
  const users = new Array<number>(nodes.length).fill(0);
  for (const slot of list.order) {
    const {inputs} = nodes[slot];
    for (let i = 0; i < inputs.length; i++) users[inputs[i]] += i === 0 || inputs.indexOf(inputs[i]) === i ? 1 : 0;
  }
  const isSpare = (slot: number): boolean => users[slot] === 1 && (nodes[slot].keep !== Keep.Yes || nodes[slot].isOnlyHeld === true);
  // What takes each slot's place in the order.
  const replacements = new Array<number[]|undefined>(nodes.length);
  for (const slot of candidates) {
    const lent = lender?.nodes[slot]?.operation ?? null;
    const match = matchAt(slot, nodes, isSpare, lender && isMeaning(lent, 'attention'));
    if (match === null) continue;
    const {between, after, scores} = match;
    const extras = [...new Set(between.slice(1, -1).flatMap(each => nodes[each].inputs))].filter(input => !between.includes(input));
    // Queries, keys, values and the result have a binding each.
    if (extras.length > MOST_EXTRA_INPUTS || 4 + extras.filter(extra => !nodes[extra].isHostScalar).length > profile.maxBindings) continue;
    const steps = between.slice(1, -1).map((each): LogitStep => ({
      fn: (nodes[each].operation as ElementwiseOperation).fn,
      args: nodes[each].inputs.map(input => between.includes(input) ? SCORE : extras.indexOf(input)),
    }));
    const node = nodes[slot];
    const {attrs: mix, result} = sizesOf(node.operation as Meaning<'matMul'>);
    const [queries, given] = nodes[between[0]].inputs;
    const keys = scores.b.along === 'depth' ? given : nodes.push(keysByRow(given, nodes, scores, nodes[between[0]].kernel)) - 1;
    const hasManyKeys = isMeaning(lent, 'attention') ? lent.attrs.skipsMasked : now(scores.columns) >= FEWEST_KEYS_TO_SKIP;
    const attention: Symbolic<Attention> = {
      batches: scores.batches, queries: scores.rows, keys: scores.columns, headSize: scores.depth, valueSize: mix.columns,
      sharesKeys: scores.b.isShared, sharesValues: mix.b.isShared, steps, extraInputs: extras.length, zeroesNaN: after.length > 0,
      skipsMasked: hasManyKeys && extras.some(extra => !nodes[extra].isHostScalar) && steps.every(isMonotonic),
      ...scores.mayRound && mix.mayRound && {mayRound: true},
    };
    const inputs = [queries, keys, node.inputs[1], ...extras];
    const types = inputs.map(input => flatTypeOf(nodes[input]));
    const kernel = [...new Set([...between, ...after, slot].map(each => nodes[each].kernel))].join('+');
    nodes[slot] = recomputed(node, meaning('attention', attention, types, result), inputs, kernel);
    for (const each of [...between, ...after]) replacements[each] = [];
    replacements[slot] = keys === given ? [slot] : [keys, slot];
  }
  const order: number[] = [];
  for (const slot of list.order) {
    const replacement = replacements[slot];
    if (replacement === undefined) order.push(slot);
    else order.push(...replacement);
  }
  return {nodes, order};
}
