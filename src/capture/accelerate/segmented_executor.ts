/** Runs a GraphModel with control flow or dynamic ops on the converter's own executors: one for the outer graph, and one a segment. */
import type {NamedTensorMap, Tensor, Variable} from '@tensorflow/tfjs-core';
import {type GraphNode, type NodeGraph, nodeNameOf, type Segment, splitGraph} from './graph_segments';
import {type Inspection, Replayer} from './replayer';

/** The outputs of each node that has run. */
type Results = Record<string, readonly Tensor[]>;

/** The converter's GraphExecutor, private members included. */
export interface Executor {
  readonly graph: NodeGraph;
  weightMap: Readonly<Results>;
  execute(inputs: NamedTensorMap, outputs: readonly string[]): Tensor[];
  executeAsync(inputs: NamedTensorMap, outputs: readonly string[]): Promise<Tensor[]>;
  _executeAsync(inputs: NamedTensorMap, outputs: readonly string[], skipsChecks: boolean): Promise<Tensor[]>;
  disposeIntermediateTensors(): void;
  mapInputs(inputs: NamedTensorMap): NamedTensorMap;
  mapOutputs(outputs: readonly string[]): string[];
  checkInputs(inputs: NamedTensorMap): void;
  checkInputShapeAndType(inputs: NamedTensorMap): void;
  checkOutputs(outputs: readonly string[]): void;
  /** The ids of the tensors that are not disposed before the call ends. */
  getFrozenTensorIds(results: Results): Set<number>;
  /** Pushes the children that are ready. The executor does not run one that has results. */
  processChildNodes(node: GraphNode, stack: {node: GraphNode}[], context: unknown, results: Results, ...rest: unknown[]): void;
}

class SegmentRunner {
  readonly replayer = new Replayer(false);
  private readonly executor: Executor;

  constructor(whole: Executor, readonly segment: Segment, private readonly variables: readonly Variable[]) {
    this.executor = new (whole.constructor as new (graph: NodeGraph) => Executor)(segment.graph);
    this.executor.weightMap = Object.fromEntries(segment.graph.weights.map(({name}) => [name, whole.weightMap[name]]));
  }

  run(tensors: readonly Tensor[]): Tensor[] {
    const {executor, segment: {inputs, outputs}, variables} = this;
    const run = (...given: unknown[]): Tensor[] =>
        executor.execute(Object.fromEntries(inputs.map((name, i) => [name, given[i] as Tensor])), outputs);
    const inspect = (): Inspection => ({customCode: null, variables, isUnchanged: () => true});
    return this.replayer.call({name: 'segment', run, inspect, isSegment: true}, [...tensors]) as Tensor[];
  }
}

interface Split {
  readonly outer: NodeGraph;
  readonly outputs: readonly string[];
  /** By name, the largest first. */
  readonly runners: ReadonlyMap<string, SegmentRunner>;
}

/** It serves for as long as its inspection is unchanged. */
export class SegmentedExecutor {
  /** For each set of inputs and outputs. */
  private readonly splits = new Map<string, Split|null>();

  /** `report` hears why the largest segment did not replay. */
  constructor(
      private readonly whole: Executor, readonly inspection: Inspection, private readonly report: (reason: string|null) => void) {}

  executeAsync(given: NamedTensorMap, wanted: readonly string[]): Promise<Tensor[]> {
    const {whole} = this;
    whole.disposeIntermediateTensors();
    const inputs = whole.mapInputs(given);
    whole.checkInputs(inputs);
    whole.checkInputShapeAndType(inputs);
    const outputs = whole.mapOutputs(wanted);
    whole.checkOutputs(outputs);
    const split = this.splitFor(Object.keys(inputs), outputs);
    this.report('all its ops are in loops or branches, or run in JavaScript between reads of tensors');
    return split === null ? whole.executeAsync(given, wanted) : this.outerExecutor(split)._executeAsync(inputs, split.outputs, true);
  }

  /** Frees the recordings. */
  clear(): void {
    for (const split of this.splits.values()) split?.runners.forEach(({replayer}) => replayer.clear());
  }

  private splitFor(inputs: readonly string[], outputs: readonly string[]): Split|null {
    const key = JSON.stringify([inputs, outputs]);
    if (!this.splits.has(key)) {
      const split = splitGraph(this.whole.graph, inputs, outputs);
      const runners = split?.segments.sort((a, b) => b.size - a.size)
          .map(segment => [segment.name, new SegmentRunner(this.whole, segment, this.inspection.variables)] as const);
      this.splits.set(key, split !== null && split.segments.length > 0 ? {...split, runners: new Map(runners)} : null);
    }
    return this.splits.get(key) ?? null;
  }

  /** For one call. It runs a segment as soon as its inputs are there, when the plain model would run that segment's nodes. */
  private outerExecutor({outer, runners}: Split): Executor {
    const {whole, report} = this;
    const [largest] = runners.values();
    let frozen: Set<number>;
    const overrides: Partial<Executor>&{_initNodes: unknown} = {
      graph: outer,
      _initNodes: outer.initNodes,
      getFrozenTensorIds: results => frozen = whole.getFrozenTensorIds(results),
      processChildNodes(parent, stack, context, results, ...rest) {
        const {length} = stack;
        whole.processChildNodes(parent, stack, context, results, ...rest);
        for (const {node} of stack.slice(length)) {
          const runner = runners.get(node.name);
          if (runner === undefined) continue;
          results[node.name] = runner.run(node.inputNames.map(name => results[nodeNameOf(name)][Number(/:(\d+)$/.exec(name)?.[1] ?? 0)]));
          for (const {id} of results[node.name]) frozen.add(id);
          if (runner === largest) report(runner.replayer.reason);
        }
      },
    };
    return Object.assign(Object.create(whole) as Executor, overrides);
  }
}
