/**
 * A layer with a state gives its outputs and its next state in one dispatch, and linear attention takes in the normalizations of its
 * queries and keys, as a decoder's token is bound by its number of dispatches.
 */
import {sameNumbers} from '../../arithmetic';
import {type HeadNorm, MOST_NORM_REDUCTIONS, NO_NORM, type NormStep, reductionsIn} from '../../programs/states/head_norm';
import {decide} from '../../symbolic/derived';
import {isPadded, isRowBroadcast} from '../../wgsl/index_map';
import {dimOf, Keep, neededOf, type NodeList, type PlanNode, recomputed, usersOf} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf} from '../operation';

type Nodes = readonly PlanNode[];
type Carrier = Meaning<'causalConv'|'linearAttention'>;

const MOST_NORM_NODES = 32;

function carrierIn({operation}: PlanNode): Carrier|null {
  return isMeaning(operation, 'causalConv') || isMeaning(operation, 'linearAttention') ? operation : null;
}

function isStateOf(state: PlanNode, outputs: PlanNode): boolean {
  const [own, other] = [state, outputs].map(carrierIn);
  if (own === null || other?.name !== own.name || other.attrs.gives !== 'outputs') return false;
  const [a, b] = [sizesOf(own).attrs, sizesOf(other).attrs];
  return a.batch === b.batch && a.tokens === b.tokens && JSON.stringify(a.layer) === JSON.stringify(b.layer) &&
      sameNumbers(state.inputs, outputs.inputs.slice(0, state.inputs.length));
}

/** The steps from one value to `result`, if they are only elementwise ops, scalars and reductions over each head. */
function normBehind(nodes: Nodes, result: number, headSize: number, scalars: number[]): {source: number, norm: HeadNorm}|null {
  const norm: NormStep[] = [];
  const steps = new Map<number, number|null>();
  const sources = new Set<number>();
  const added = (step: NormStep): number => norm.push(step) - 1;
  const stepFor = (slot: number, isForHead: boolean): number|null => {
    const {operation, inputs, isHostScalar, dtype} = nodes[slot];
    const [first] = inputs;
    if (isHostScalar) return added({kind: 'scalar', input: scalars.includes(slot) ? scalars.indexOf(slot) : scalars.push(slot) - 1});
    if (operation?.kind === 'view' && !isPadded(operation.map)) {
      if (nodes[first].isHostScalar) return visit(first, isForHead);
      if (!isForHead && decide(isRowBroadcast, operation.map, dimOf(nodes[first]), headSize)) return visit(first, true);
    }
    if (operation?.kind === 'elementwise' && !operation.fn.isAssertion && operation.fn.quadBody === undefined) {
      const args = inputs.map(input => visit(input, isForHead));
      return args.includes(null) || args.length > 3 ? null : added({kind: 'apply', fn: operation.fn, args: args as number[]});
    }
    if (dtype !== 'float32') return null;
    if (!isForHead) return sources.add(slot).size === 1 ? added({kind: 'element'}) : null;
    if (!isMeaning(operation, 'reduce')) return null;
    const [{how, axis}, terms] = [sizesOf(operation).attrs, nodes[first].operation];
    const isPeak = how === 'max' && terms?.kind === 'elementwise' && terms.name === 'Abs';
    const kind = isPeak ? 'peak' : how === 'sum' || how === 'mean' ? how : null;
    const arg = kind !== null && axis.length === headSize && axis.inner === 1 ? visit(first, false) : null;
    return kind === null || arg === null ? null : added({kind, args: [arg]});
  };
  const visit = (slot: number, isForHead: boolean): number|null => {
    if (!steps.has(slot) && steps.size < MOST_NORM_NODES) steps.set(slot, null).set(slot, stepFor(slot, isForHead));
    return steps.get(slot) ?? null;
  };
  if (headSize % 4 !== 0 || visit(result, false) !== norm.length - 1 || sources.size !== 1) return null;
  const {length} = reductionsIn(norm);
  return length > 0 && length <= MOST_NORM_REDUCTIONS ? {source: [...sources][0], norm} : null;
}

function withNorms(nodes: Nodes, node: PlanNode): PlanNode {
  const {operation, inputs} = node;
  if (!isMeaning(operation, 'linearAttention')) return node;
  let scalars: number[] = [];
  const [query, key] = inputs.slice(0, 2).map(source => {
    const more = [...scalars];
    const found = normBehind(nodes, source, operation.attrs.layer.keySize, more);
    if (found !== null) scalars = more;
    return found ?? {source, norm: NO_NORM};
  });
  if (query.norm === NO_NORM && key.norm === NO_NORM) return node;
  const {attrs, inputs: types, result} = sizesOf(operation);
  const layer = {...attrs.layer, norms: {query: query.norm, key: key.norm, scalars: scalars.length}};
  const allTypes = [...types, ...scalars.map(slot => ({shape: [], dtype: nodes[slot].dtype}))];
  const allInputs = [query.source, key.source, ...inputs.slice(2), ...scalars];
  return recomputed(node, meaning('linearAttention', {...attrs, layer}, allTypes, result), allInputs);
}

export function carryStates(list: NodeList): NodeList {
  const carriers = list.order.filter(slot => carrierIn(list.nodes[slot]) !== null);
  if (carriers.length === 0) return list;
  const [nodes, users] = [list.nodes.slice(), usersOf(list)];
  const takenIn = new Set<number>();
  for (const slot of carriers) {
    const state = nodes[slot];
    // Elementwise work may not read a second result, so a state that is computed with keeps a dispatch of its own.
    if (carrierIn(state)?.attrs.gives !== 'state' || state.keep !== Keep.Yes || users[slot].length > 0) continue;
    const outputs = users[state.inputs[1]].find(other => isStateOf(state, nodes[other]));
    if (outputs === undefined) continue;
    const node = nodes[outputs];
    const operation = node.operation as Carrier;
    const {attrs, inputs, result} = sizesOf(operation);
    nodes[outputs] = {...node, operation: meaning(operation.name, {...attrs, gives: 'both'}, inputs, result), updates: [slot]};
    takenIn.add(slot);
  }
  for (const slot of carriers) if (!takenIn.has(slot)) nodes[slot] = withNorms(nodes, nodes[slot]);
  return neededOf(nodes, list.order.filter(slot => !takenIn.has(slot)));
}
