/**
 * Unfolds a file's graphs into blocks, which need no scopes: calls of local functions are replaced by their bodies, each
 * value has a name that no other has, and the initializers of all subgraphs are in one list.
 */
import type {AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto} from 'onnx-buf';
import {check, within} from '../errors';
import {type ModelFile, operatorName, standardOpsetIn} from '../file/decode';
import {initializersOf} from '../file/sparse';
import {assertAtMost, MOST_NESTED_CALLS, MOST_NESTED_GRAPHS, MOST_UNFOLDED_NODES} from '../limits';
import type {Merging} from './file_nodes';
import {isNamed, nameOfNode, namesOf, neededNodes, sortedNodes, type Wiring, wiringOf} from './node_order';

export interface BlockNode extends NodeProto, Merging {
  /** Of the standard operators. A function brings its own. */
  readonly opset: number;
  /** Its subgraphs, by the names of their attributes. */
  readonly bodies: ReadonlyMap<string, Block>;
  /** `input` ends with this many values that its bodies read from outside, so a pass over nodes sees them as read. */
  readonly captured: number;
}

export interface Block {
  readonly inputs: readonly string[];
  /** Those that the outputs need, in an order in which they can run. */
  readonly nodes: readonly BlockNode[];
  readonly outputs: readonly string[];
  /** What the file says about its inputs and outputs. */
  readonly declared: Pick<GraphProto, 'input'|'output'>;
}

export interface UnfoldedModel {
  readonly main: Block;
  readonly initializers: readonly TensorProto[];
}

/** An attribute with the scope in which it was written, where the names in a subgraph have their meaning. */
interface BoundAttribute {
  readonly proto: AttributeProto;
  readonly scope: Scope;
}

interface Scope {
  /** From the file's names to the unique ones. */
  readonly names: Map<string, string>;
  readonly outer: Scope|null;
  readonly opset: number;
  /** Those of the function call that this is in. */
  readonly attributes: ReadonlyMap<string, BoundAttribute>;
  readonly calls: readonly FunctionProto[];
}

const NO_BODIES: ReadonlyMap<string, Block> = new Map();

/** A decoded message has the defaults of its fields on its prototype, which spreading would lose. */
function withName<Message extends object>(message: Message, name: string): Message {
  return Object.assign(Object.create(Object.getPrototypeOf(message) as object) as Message, message, {name});
}

function find(scope: Scope|null, name: string): string|undefined {
  return scope === null ? undefined : scope.names.get(name) ?? find(scope.outer, name);
}

function resolved(scope: Scope, name: string): string {
  return isNamed(name) ? find(scope, name) as string : name;
}

/** A reference to an attribute that the call leaves out is left out too. */
function attributesOf({attribute}: NodeProto, scope: Scope): BoundAttribute[] {
  return attribute.flatMap(proto => {
    if (proto.refAttrName === '') return {proto, scope};
    check(scope.calls.length > 0, () => `the attribute '${proto.name}' refers to '${proto.refAttrName}' outside a function`);
    const given = scope.attributes.get(proto.refAttrName);
    return given === undefined ? [] : {proto: withName(given.proto, proto.name), scope: given.scope};
  });
}

function capturesOf(bodies: Iterable<Block>): string[] {
  return [...new Set([...bodies].flatMap(({inputs, nodes, outputs}) => {
    const own = new Set(['', ...inputs, ...nodes.flatMap(({output}) => output)]);
    return [...nodes.flatMap(({input}) => input), ...outputs].filter(name => !own.has(name));
  }))];
}

/** The same node with each of its bodies changed. */
export function withBodies(node: BlockNode, change: (body: Block) => Block): BlockNode {
  if (node.bodies.size === 0) return node;
  const bodies = new Map([...node.bodies].map(([name, body]) => [name, change(body)]));
  const captures = capturesOf(bodies.values());
  return {...node, bodies, input: [...node.input.slice(0, node.input.length - node.captured), ...captures], captured: captures.length};
}

function functionKey(domain: string, opType: string, overload: string): string {
  return JSON.stringify([operatorName({domain, opType}), overload]);
}

class Unfolder {
  readonly initializers: TensorProto[] = [];
  private readonly functions = new Map<string, FunctionProto>();
  private readonly taken = new Set<string>();
  private depth = 0;
  /** Not the scope's own, which has none for a graph that is passed to a function. */
  private openCalls = 0;
  private work = 0;

  constructor(functions: readonly FunctionProto[]) {
    for (const each of functions) {
      const key = functionKey(each.domain, each.name, each.overload);
      check(!this.functions.has(key), () => `the function '${each.name}' is defined twice`);
      this.functions.set(key, each);
    }
  }

  block(graph: GraphProto, around: Scope): Block {
    assertAtMost(this.depth++, MOST_NESTED_GRAPHS, 'levels of subgraphs');
    const wiring = wiringOf(graph);
    const scope = {...around, names: new Map<string, string>(), outer: around};
    for (const proto of initializersOf(graph)) this.initializers.push(withName(proto, this.define(scope, proto.name)));
    // Older exporters list every weight as an input too.
    const inputs = namesOf(graph.input).filter(name => !scope.names.has(name)).map(name => this.define(scope, name));
    const nodes: BlockNode[] = [];
    const outputs = this.append(wiring, scope, nodes);
    check(outputs.every(isNamed), () => 'an output of its graph is an input that a call of a function leaves out');
    this.depth--;
    return {inputs, nodes: neededNodes(nodes, outputs), outputs, declared: graph};
  }

  private define(scope: Scope, name: string): string {
    if (!isNamed(name)) return name;
    let unique = name;
    for (let number = this.taken.size; this.taken.has(unique); number++) unique = `${name}#${number}`;
    this.taken.add(unique);
    scope.names.set(name, unique);
    return unique;
  }

  /** Adds to `nodes`, and returns the unique names of the outputs. */
  private append(wiring: Wiring, scope: Scope, nodes: BlockNode[]): string[] {
    // Functions that each call the next twice make a small file unfold without bound.
    const wires = wiring.nodes.reduce((sum, {input, output, attribute}) => sum + 1 + input.length + output.length + attribute.length, 0);
    if (this.openCalls > 0) this.work += wiring.given.length + wires + wiring.outputs.length;
    assertAtMost(this.work, MOST_UNFOLDED_NODES, 'nodes, with their inputs, outputs and attributes, to unfold its functions');
    for (const node of sortedNodes(wiring, name => find(scope.outer, name) !== undefined)) {
      const called = this.functions.get(functionKey(node.domain, node.opType, node.overload));
      within(`node ${nameOfNode(node)} (${node.opType})`, () =>
          called === undefined ? nodes.push(this.renamed(node, scope)) : this.inline(called, node, scope, nodes));
    }
    return wiring.outputs.map(name => resolved(scope, name));
  }

  private renamed(node: NodeProto, scope: Scope): BlockNode {
    const attributes = attributesOf(node, scope);
    const graphs = attributes.flatMap(({proto: {name, g}, scope: own}) => g === undefined ? [] : [[name, this.block(g, own)] as const]);
    const bodies = graphs.length === 0 ? NO_BODIES : new Map(graphs);
    const captures = graphs.length === 0 ? [] : capturesOf(bodies.values());
    const input = [...node.input.map(name => resolved(scope, name)), ...captures];
    const output = node.output.map(name => this.define(scope, name));
    const {$typeName, domain, opType, overload, docString, metadataProps, deviceConfigurations} = node;
    // Each field is named, because spreading a decoded message is slow, and loses its defaults.
    return {
      $typeName, domain, opType, overload, docString, metadataProps, deviceConfigurations, input, output, bodies,
      name: node.name || (node.output.find(isNamed) ?? ''),
      attribute: attributes.map(({proto}) => proto),
      opset: scope.opset,
      captured: captures.length,
    };
  }

  private inline(called: FunctionProto, call: NodeProto, around: Scope, nodes: BlockNode[]): void {
    check(!around.calls.includes(called), () => `the function '${called.name}' calls itself`);
    assertAtMost(around.calls.length + 1, MOST_NESTED_CALLS, 'levels of function calls');
    check(call.input.length <= called.input.length, () => `it has ${call.input.length} inputs, and takes at most ${called.input.length}`);
    check(call.output.length <= called.output.length, () => `it has ${call.output.length} outputs, and gives ${called.output.length}`);
    const attributes = new Map<string, BoundAttribute>();
    const scope: Scope = {
      names: new Map(called.input.map((name, i) => [name, resolved(around, call.input[i] ?? '')])),
      outer: null,
      opset: standardOpsetIn(called.opsetImport) ?? around.opset,
      attributes,
      calls: [...around.calls, called],
    };
    for (const proto of called.attributeProto) attributes.set(proto.name, {proto, scope: {...scope, names: new Map()}});
    for (const given of attributesOf(call, around)) attributes.set(given.proto.name, given);
    this.work += attributes.size;
    this.openCalls++;
    const outputs = this.append({given: called.input, nodes: called.node, outputs: called.output}, scope, nodes);
    this.openCalls--;
    call.output.forEach((name, i) => around.names.set(name, outputs[i]));
  }
}

export function unfold({graph, functions, opset}: ModelFile): UnfoldedModel {
  const unfolder = new Unfolder(functions);
  const main = unfolder.block(graph, {names: new Map(), outer: null, opset, attributes: new Map(), calls: []});
  return {main, initializers: unfolder.initializers};
}

/** With those of its bodies, at any depth. */
export function allNodesOf({nodes}: Block): BlockNode[] {
  return nodes.flatMap(node => [node, ...[...node.bodies.values()].flatMap(allNodesOf)]);
}

export function neededInitializersOf({main, initializers}: UnfoldedModel): TensorProto[] {
  const read = new Set([...main.outputs, ...allNodesOf(main).flatMap(({input}) => input)]);
  return initializers.filter(({name}) => read.has(name));
}
