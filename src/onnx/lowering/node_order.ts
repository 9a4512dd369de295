/** Checks how a graph's nodes are wired, and puts them in an order in which they can run. */
import type {GraphProto, NodeProto} from 'onnx-buf';
import {check, someOf} from '../errors';
import {initializersOf} from '../file/sparse';

/** What a graph and the body of a function have in common. */
export interface Wiring {
  /** The names that have a value before any node runs. */
  readonly given: readonly string[];
  readonly nodes: readonly NodeProto[];
  readonly outputs: readonly string[];
}

/** Optional inputs and outputs that are left out have no name. */
export function isNamed(name: string): boolean {
  return name !== '';
}

/** Many exporters name only a node's outputs. */
export function nameOfNode({name, output}: Pick<NodeProto, 'name'|'output'>): string {
  return `'${name || (output.find(isNamed) ?? '')}'`;
}

export function namesOf(items: readonly {readonly name: string}[]): string[] {
  return items.map(({name}) => name);
}

function assertDistinct(items: readonly {readonly name: string}[], describe: (name: string) => string): void {
  const seen = new Set<string>();
  for (const {name} of items) check(seen.size < seen.add(name).size, () => `${describe(name)} is defined twice`);
}

export function wiringOf(graph: GraphProto): Wiring {
  const [{input, node, output}, initializer] = [graph, initializersOf(graph)];
  assertDistinct(input, name => `the input '${name}'`);
  assertDistinct(initializer, name => `the initializer '${name}'`);
  check(namesOf([...input, ...output]).every(isNamed), () => 'an input or output of its graph has no name');
  return {given: namesOf([...input, ...initializer]), nodes: node, outputs: namesOf(output)};
}

const outerNames = new WeakMap<GraphProto, readonly string[]>();

/** A node's inputs, and the values that its subgraphs take from around it. */
function namesReadBy({input, attribute}: NodeProto): readonly string[] {
  return !attribute.some(({g}) => g !== undefined) ? input :
      input.concat(...attribute.map(({g}) => g === undefined ? [] : outerNamesOf(g)));
}

function outerNamesOf(graph: GraphProto): readonly string[] {
  let names = outerNames.get(graph);
  if (names === undefined) {
    const {given, nodes, outputs} = wiringOf(graph);
    const own = new Set([...given, ...nodes.flatMap(({output}) => output)]);
    outerNames.set(graph, names = [...new Set([...nodes.flatMap(namesReadBy), ...outputs])].filter(name => !own.has(name)));
  }
  return names;
}

function producersOf({given, nodes}: Wiring): Map<string, NodeProto|null> {
  const producers = new Map<string, NodeProto|null>(given.map(name => [name, null]));
  for (const node of nodes) {
    assertDistinct(node.attribute, name => `the attribute '${name}' of node ${nameOfNode(node)}`);
    for (const name of node.output.filter(isNamed)) {
      check(!producers.has(name), () => `the value '${name}' is defined twice, the second time by node ${nameOfNode(node)}`);
      producers.set(name, node);
    }
  }
  return producers;
}

/** Depth first, with a stack of its own, as graphs can be deeper than JavaScript's. A sorted file keeps its order. */
export function sortedNodes(wiring: Wiring, isDefinedOutside: (name: string) => boolean): NodeProto[] {
  const producers = producersOf(wiring);
  for (const name of wiring.outputs) check(producers.has(name) || isDefinedOutside(name), () => `nothing defines the output '${name}'`);
  const done = new Set<NodeProto>();
  const open = new Set<NodeProto>();
  const visitOf = (node: NodeProto): {node: NodeProto, reads: readonly string[], next: number} =>
      ({node, reads: done.has(node) ? [] : namesReadBy(node), next: 0});
  const stack = wiring.nodes.map(visitOf).reverse();
  for (let top = stack.at(-1); top !== undefined; top = stack.at(-1)) {
    const {node, reads} = top;
    if (done.has(node) || top.next === reads.length) {
      done.add(node);
      open.delete(node);
      stack.pop();
      continue;
    }
    open.add(node);
    const name = reads[top.next++];
    const producer = isNamed(name) ? producers.get(name) : null;
    check(producer !== undefined || isDefinedOutside(name), () => `node ${nameOfNode(node)} reads '${name}', which nothing defines`);
    if (producer == null) continue;
    check(!open.has(producer), () =>
        `its graph has a cycle through the nodes ${someOf([...open].slice([...open].indexOf(producer)).map(nameOfNode))}`);
    stack.push(visitOf(producer));
  }
  return [...done];
}

/** Those of some sorted nodes that the outputs need. */
export function neededNodes<Node extends NodeProto>(nodes: readonly Node[], outputs: readonly string[]): Node[] {
  const needed = new Set(outputs);
  needed.delete('');
  return [...nodes].reverse().filter(node => {
    if (!node.output.some(name => needed.has(name))) return false;
    for (const name of node.input.filter(isNamed)) needed.add(name);
    return true;
  }).reverse();
}
