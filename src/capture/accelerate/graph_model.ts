/** Replays for the converter's GraphModel, whose `predict` and `predictAsync` call the two methods that are patched here. */
import {env, Variable} from '@tensorflow/tfjs-core';
import {type Method, wrapMethod} from '../../backend/patches';
import {backendForReplay} from '../recordings';
import {refuse} from '../trace';
import {ASYNCHRONOUS_CATEGORIES, type GraphNode} from './graph_segments';
import {freeRecordings, replayerOf, replayMethod} from './registry';
import type {Inspection, Replayer} from './replayer';
import {type Executor, SegmentedExecutor} from './segmented_executor';

interface GraphModel {
  readonly initializer?: object;
  readonly executor: Executor;
  /** What the initializer made. A call that does not find it awaits it first. */
  resourceIdToCapturedInput?: object;
}

/** `segmented` is null for a model that has no asynchronous op. */
const segmentedExecutors = new WeakMap<GraphModel, {readonly whole: Executor, readonly segmented: SegmentedExecutor|null}>();

function nodeOf({executor}: GraphModel, categories: readonly string[]): GraphNode|undefined {
  return Object.values(executor.graph.nodes).find(({category}) => categories.includes(category));
}

function inspect(model: GraphModel): Inspection {
  if (model.initializer != null) refuse('it keeps resources, such as hash tables');
  const {executor} = model;
  const {weightMap} = executor;
  const names = Object.keys(weightMap);
  const weights = names.map(name => weightMap[name][0]);
  const custom = nodeOf(model, ['custom']);
  return {
    customCode: custom === undefined ? null : `the custom op ${custom.op}`,
    variables: weights.filter(weight => weight instanceof Variable),
    isUnchanged: () => model.executor === executor && executor.weightMap === weightMap &&
        names.every((name, i) => weightMap[name]?.[0] === weights[i]),
  };
}

function inspectForAsync(model: GraphModel): Inspection {
  const node = nodeOf(model, ASYNCHRONOUS_CATEGORIES);
  return node === undefined ? inspect(model) : refuse(`its op ${node.op} runs in JavaScript, between reads of tensors`);
}

function segmentedExecutorOf(model: GraphModel): SegmentedExecutor|null {
  const {executor: whole, initializer} = model;
  if (whole == null || initializer != null || backendForReplay() === null || env().getFlags().KEEP_INTERMEDIATE_TENSORS) return null;
  const known = segmentedExecutors.get(model);
  if (known?.whole === whole && known.segmented?.inspection.isUnchanged() !== false) return known.segmented;
  known?.segmented?.clear();
  const report = (reason: string|null): void => void ((replayerOf(model) as Replayer).reason = reason);
  const segmented = nodeOf(model, ASYNCHRONOUS_CATEGORIES) === undefined ? null : new SegmentedExecutor(whole, inspect(model), report);
  segmentedExecutors.set(model, {whole, segmented});
  return segmented;
}

export function patchGraphModel(prototype: object): void {
  const {execute} = prototype as {execute: Method<GraphModel>};
  replayMethod(prototype, 'execute', inspect);
  wrapMethod<GraphModel>(prototype, 'executeAsync', original => function(...args) {
    const replayer = replayerOf(this);
    if (replayer === null) return original.apply(this, args);
    const segmented = segmentedExecutorOf(this);
    if (segmented !== null) {
      const executor = Object.create(this.executor, {executeAsync: {value: segmented.executeAsync.bind(segmented)}}) as Executor;
      this.resourceIdToCapturedInput ??= {};
      return original.apply(Object.create(this, {executor: {value: executor}}) as GraphModel, args);
    }
    const job = {name: 'executeAsync', run: original.bind(this), runToRecord: execute.bind(this), inspect: () => inspectForAsync(this)};
    return new Promise(resolve => resolve(replayer.call(job, args)));
  });
  wrapMethod<GraphModel>(prototype, 'dispose', original => function() {
    freeRecordings(this);
    segmentedExecutors.get(this)?.segmented?.clear();
    return original.call(this);
  });
}
