/** Replays for the converter's GraphModel, whose `predict` and `predictAsync` call the two methods that are patched here. */
import {type Tensor, Variable} from '@tensorflow/tfjs-core';
import {type Method, wrapMethod} from '../../backend/patches';
import {refuse} from '../trace';
import {freeOnDispose, replayerOf, replayMethod} from './registry';
import type {Inspection} from './replayer';

interface GraphNode {
  readonly op: string;
  readonly category: string;
}

interface GraphModel {
  readonly initializer?: object;
  readonly executor: {
    readonly graph: {readonly nodes: Readonly<Record<string, GraphNode>>},
    readonly weightMap: Readonly<Record<string, readonly Tensor[]>>,
  };
}

/** Their ops return promises, so `execute` would start one and abandon it. */
const ASYNCHRONOUS_CATEGORIES = ['control', 'dynamic', 'hash_table', 'custom'];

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

export function patchGraphModel(prototype: object): void {
  const {execute} = prototype as {execute: Method<GraphModel>};
  replayMethod(prototype, 'execute', inspect);
  wrapMethod<GraphModel>(prototype, 'executeAsync', original => function(...args) {
    const replayer = replayerOf(this);
    if (replayer === null) return original.apply(this, args);
    const job = {name: 'executeAsync', run: original.bind(this), runToRecord: execute.bind(this), inspect: () => inspectForAsync(this)};
    return new Promise(resolve => resolve(replayer.call(job, args)));
  });
  freeOnDispose(prototype);
}
