/**
 * Splits a graph of the converter at the nodes that must run in JavaScript: loops, branches, and ops that read their inputs.
 * The other nodes form segments, each a plain graph that can replay. The outer graph has one node in place of each segment.
 */

export interface GraphNode {
  readonly name: string;
  readonly op: string;
  readonly category: string;
  /** Names of tensors: a node's name, and perhaps a colon and the index of its output. */
  readonly inputNames: readonly string[];
  readonly inputs: GraphNode[];
  readonly children: GraphNode[];
  readonly inputParams: Readonly<Record<string, {readonly type: string, readonly inputIndexStart: number}>>;
  readonly attrParams: object;
}

export interface NodeGraph {
  readonly nodes: Readonly<Record<string, GraphNode>>;
  readonly weights: readonly GraphNode[];
  /** Those that have no input and still must run. */
  readonly initNodes?: readonly GraphNode[];
}

export interface Segment {
  /** Of its node in the outer graph, whose inputs are those of `graph` in order. */
  readonly name: string;
  readonly size: number;
  readonly graph: NodeGraph;
  readonly inputs: readonly string[];
  readonly outputs: string[];
}

interface Placement {
  /** What is `derived` from weights and shapes alone is copied to each graph that needs it, where a trace sees it as a constant. */
  readonly kind: 'fed'|'derived'|'eager'|'replayed';
  /** Above 0 inside a loop or a branch, where a node may run many times or never. */
  readonly depth: number;
  /** A bit for each eager node that it is or waits for. Nodes that wait for the same ones share a segment, so none runs later. */
  readonly after: bigint;
}

/** Their ops return promises, so `execute` would start one and abandon it. */
export const ASYNCHRONOUS_CATEGORIES = ['control', 'dynamic', 'hash_table', 'custom'];
const EAGER_CATEGORIES = [...ASYNCHRONOUS_CATEGORIES, 'ragged', 'sparse', 'string'];
const EAGER_OP = /^(Random|Unique|TruncatedNormal|Multinomial|Print|PlaceholderWithDefault|BroadcastArgs)/;
/** These may pass on the handle of a tensor list, which is known by its identity. */
const IDENTITY_OP = /^(IdentityN?|Snapshot|StopGradient)$/;
const SHAPE_OP = /^(ShapeN?|Size|Rank|NoOp)$/;

export function nodeNameOf(tensorName: string): string {
  return tensorName.split(':')[0];
}

/** A loop is between Enter and Exit, and a branch between a Switch and a Merge that are not a loop's own. */
function depthChangeAt({op, inputs}: GraphNode): number {
  if (op === 'Enter' || (op === 'Switch' && inputs[1].op !== 'LoopCond')) return 1;
  return op === 'Exit' || (op === 'Merge' && inputs.every(input => input.op !== 'NextIteration')) ? -1 : 0;
}

function place(node: GraphNode, inputs: readonly (Placement|undefined)[], bit: bigint): Placement {
  const depth = Math.max(0, ...inputs.map(input => input?.depth ?? 0));
  const after = inputs.reduce((bits, input) => bits | (input?.after ?? 0n), 0n);
  const readsData = Object.values(node.inputParams).some(({type, inputIndexStart}) =>
      !type.startsWith('tensor') && (inputs.at(inputIndexStart)?.kind ?? 'derived') !== 'derived');
  const mayPassHandle = IDENTITY_OP.test(node.op) && inputs.some(input => input?.kind === 'eager');
  if (depth > 0 || readsData || mayPassHandle || EAGER_CATEGORIES.includes(node.category) || EAGER_OP.test(node.op)) {
    return {kind: 'eager', depth: Math.max(0, depth + depthChangeAt(node)), after: after | bit};
  }
  return {kind: SHAPE_OP.test(node.op) || inputs.every(input => input?.kind === 'derived') ? 'derived' : 'replayed', depth, after};
}

/** Of the nodes that `roots` need. It keeps a stack of its own, as a graph may be deeper than JavaScript's. */
function placementsOf(roots: readonly GraphNode[], fed: ReadonlySet<string>): Map<string, Placement> {
  const placements = new Map<string, Placement>();
  for (const name of fed) placements.set(name, {kind: 'fed', depth: 0, after: 0n});
  let bit = 1n;
  const stack = [...roots];
  for (let node = stack.at(-1); node !== undefined; node = stack.at(-1)) {
    const inputs = node.op === 'Const' ? [] : node.inputs;
    const unplaced = placements.has(node.name) ? [] : inputs.filter(({name}) => !placements.has(name));
    // The edge that closes a loop is followed last.
    const first = unplaced.filter(({op}) => op !== 'NextIteration');
    stack.push(...first);
    if (first.length > 0) continue;
    stack.pop();
    if (placements.has(node.name)) continue;
    const placement = place(node, inputs.map(({name}) => placements.get(name)), bit);
    if (placement.kind === 'eager') bit <<= 1n;
    placements.set(node.name, placement);
    stack.unshift(...unplaced);
  }
  return placements;
}

function standIn(name: string, op: string, inputNames: readonly string[] = []): GraphNode {
  return {name, op, category: 'graph', inputNames, inputs: [], children: [], inputParams: {}, attrParams: {}};
}

/** A graph of copies of the nodes that `roots` lead to, once each of their inputs is renamed. */
function copyGraph(roots: readonly string[], nodeNamed: (name: string) => GraphNode, rename: (tensorName: string) => string): NodeGraph {
  const copies = new Map<string, GraphNode>();
  const copyOf = (tensorName: string): GraphNode => {
    const name = nodeNameOf(tensorName);
    if (!copies.has(name)) {
      const node = nodeNamed(name);
      copies.set(name, {...node, inputNames: node.op === 'Const' ? [] : node.inputNames.map(rename), inputs: [], children: []});
    }
    return copies.get(name) as GraphNode;
  };
  roots.forEach(copyOf);
  for (const copy of copies.values()) {
    copy.inputs.push(...copy.inputNames.map(copyOf));
    for (const input of copy.inputs) input.children.push(copy);
  }
  const sources = [...copies.values()].filter(({inputs, op}) => inputs.length === 0 && op !== 'Placeholder');
  return {
    nodes: Object.fromEntries(copies),
    weights: sources.filter(({op}) => op === 'Const'),
    initNodes: sources.filter(({op}) => op !== 'Const'),
  };
}

function indexIn(list: string[], item: string): number {
  return list.includes(item) ? list.indexOf(item) : list.push(item) - 1;
}

/** The result's `outputs` are the given ones, by their names in the outer graph. Null if an input is missing. */
export function splitGraph({nodes}: NodeGraph, inputNames: readonly string[], outputNames: readonly string[]):
    {outer: NodeGraph, segments: Segment[], outputs: string[]}|null {
  const fed = new Set(inputNames.map(nodeNameOf));
  const placements = placementsOf(outputNames.map(name => nodes[nodeNameOf(name)]), fed);
  const groups = new Map<bigint, Set<string>>();
  for (const [name, {kind, after}] of placements) {
    if (kind !== 'fed' && nodes[name].op === 'Placeholder') return null;
    if (kind === 'replayed') groups.set(after, (groups.get(after) ?? new Set()).add(name));
  }
  const owners = new Map<string, Segment>();
  const standIns = new Map([...fed].map(name => [name, standIn(name, 'Placeholder')]));
  // No name of TensorFlow's has a space.
  const segments = [...groups.values()].map((members, i) => {
    const taken: string[] = [];
    const isInside = (name: string): boolean => members.has(name) || placements.get(name)?.kind === 'derived';
    const graph = copyGraph([...members], name => nodes[name] ?? standIn(name, 'Placeholder'),
        name => isInside(nodeNameOf(name)) ? name : `input ${indexIn(taken, name)}`);
    const segment = {name: `segment ${i}`, size: members.size, graph, inputs: taken.map((_, j) => `input ${j}`), outputs: []};
    for (const name of members) owners.set(name, segment);
    standIns.set(segment.name, standIn(segment.name, 'Segment', taken));
    return segment;
  });
  const rename = (name: string): string => {
    const owner = owners.get(nodeNameOf(name));
    return owner === undefined ? name : `${owner.name}:${indexIn(owner.outputs, name)}`;
  };
  const outputs = outputNames.map(rename);
  return {outer: copyGraph([...fed, ...outputs], name => standIns.get(name) ?? nodes[name], rename), segments, outputs};
}
