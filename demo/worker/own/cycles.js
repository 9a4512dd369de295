/** `reads` maps each node to those whose results it needs first. Gives a node that needs its own result, if there is one. */
export function nodeInCycle(reads) {
  const waiting = new Map([...reads].map(([node, sources]) => [node, new Set(sources.filter(source => reads.has(source)))]));
  const readers = Map.groupBy([...waiting].flatMap(([node, sources]) => [...sources].map(source => [source, node])), ([source]) => source);
  const ready = [...waiting.keys()].filter(node => waiting.get(node).size === 0);
  for (const source of ready) {
    waiting.delete(source);
    for (const [, node] of readers.get(source) ?? []) {
      waiting.get(node).delete(source);
      if (waiting.get(node).size === 0) ready.push(node);
    }
  }
  // A node that still waits may only follow a cycle, so walk back until one comes again.
  const seen = new Set();
  let [node] = waiting.keys();
  while (node !== undefined && !seen.has(node)) {
    seen.add(node);
    [node] = waiting.get(node);
  }
  return node;
}
