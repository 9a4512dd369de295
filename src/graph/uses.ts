/** What fusion needs to know beforehand of how a snapshot's values depend on each other. All lists are by slot. */
import {type GraphNode, Keep} from './snapshot';

export function usersOf(nodes: readonly GraphNode[]): number[][] {
  const users = nodes.map((): number[] => []);
  nodes.forEach((node, slot) => new Set(node.inputs).forEach(input => users[input].push(slot)));
  return users;
}

/** As in `Group.risks`. */
export function risksOf(nodes: readonly GraphNode[]): bigint[] {
  let count = 0n;
  const risks = nodes.map(({operation, isForeign}) =>
    isForeign || (operation?.kind === 'program' && operation.program.holdsUserCode) ? 1n << count++ : 0n);
  nodes.forEach(({inputs}, slot) => risks[slot] = inputs.reduce((all, input) => all | risks[input], risks[slot]));
  return risks;
}

/** Whether every use of a value ends in a load that could compute it. */
export function feedsOnlyLoads(nodes: readonly GraphNode[], users: readonly (readonly number[])[]): boolean[] {
  const feeds = new Array<boolean>(nodes.length).fill(false);
  for (let slot = nodes.length - 1; slot >= 0; slot--) {
    feeds[slot] = nodes[slot].keep !== Keep.Yes && users[slot].every(user => {
      const {operation} = nodes[user];
      return operation?.kind === 'program' ? operation.program.loadFusion === 'any' : feeds[user];
    });
  }
  return feeds;
}
