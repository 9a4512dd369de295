/** Checks how a graph's nodes are wired, and puts those that its outputs need in an order in which they can run. */
import type {GraphProto, NodeProto} from 'onnx-buf';
import {check, someOf} from './errors';

/** Optional inputs and outputs that are left out have no name. */
export function isNamed(name: string): boolean {
  return name !== '';
}

/** Many exporters name only a node's outputs. */
export function nameOfNode({name, output}: Pick<NodeProto, 'name'|'output'>): string {
  return `'${name || (output.find(isNamed) ?? '')}'`;
}

function assertDistinct(items: readonly {readonly name: string}[], describe: (name: string) => string): void {
  const seen = new Set<string>();
  for (const {name} of items) check(seen.size < seen.add(name).size, () => `${describe(name)} is defined twice`);
}

function producersOf(graph: GraphProto): Map<string, NodeProto|null> {
  assertDistinct(graph.input, name => `the input '${name}'`);
  assertDistinct(graph.initializer, name => `the initializer '${name}'`);
  check([...graph.input, ...graph.output].every(({name}) => isNamed(name)), () => 'an input or output of its graph has no name');
  const producers = new Map<string, NodeProto|null>([...graph.input, ...graph.initializer].map(({name}) => [name, null]));
  for (const node of graph.node) {
    assertDistinct(node.attribute, name => `the attribute '${name}' of node ${nameOfNode(node)}`);
    for (const name of node.output.filter(isNamed)) {
      check(!producers.has(name), () => `the value '${name}' is defined twice, the second time by node ${nameOfNode(node)}`);
      producers.set(name, node);
    }
  }
  return producers;
}

/** Depth first, with a stack of its own, as graphs can be deeper than JavaScript's. A sorted file keeps its order. */
function sorted(nodes: readonly NodeProto[], producers: ReadonlyMap<string, NodeProto|null>): NodeProto[] {
  const done = new Set<NodeProto>();
  const open = new Set<NodeProto>();
  const stack = nodes.map(node => ({node, next: 0})).reverse();
  for (let top = stack.at(-1); top !== undefined; top = stack.at(-1)) {
    const {node} = top;
    if (done.has(node) || top.next === node.input.length) {
      done.add(node);
      open.delete(node);
      stack.pop();
      continue;
    }
    open.add(node);
    const name = node.input[top.next++];
    const producer = isNamed(name) ? producers.get(name) : null;
    check(producer !== undefined, () => `node ${nameOfNode(node)} reads '${name}', which nothing defines`);
    if (producer === null) continue;
    check(!open.has(producer), () =>
        `its graph has a cycle through the nodes ${someOf([...open].slice([...open].indexOf(producer)).map(nameOfNode))}`);
    stack.push({node: producer, next: 0});
  }
  return [...done];
}

export function nodesToRun(graph: GraphProto): NodeProto[] {
  const producers = producersOf(graph);
  const needed = new Set(graph.output.map(({name}) => name));
  for (const name of needed) check(producers.has(name), () => `nothing defines the output '${name}'`);
  return sorted(graph.node, producers).reverse().filter(node => {
    if (!node.output.some(name => needed.has(name))) return false;
    for (const name of node.input.filter(isNamed)) needed.add(name);
    return true;
  }).reverse();
}
