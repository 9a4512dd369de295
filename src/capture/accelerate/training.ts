/**
 * Replays for training and evaluation in tfjs-layers. `fit`, `fitDataset`, `trainOnBatch`, `evaluate` and `evaluateDataset` hand each
 * batch to a synchronous step, from `makeTrainFunction` or `makeTestFunction`. Only those steps are replaced, so the loops stay TF.js's.
 */
import {clone, losses, type Optimizer, type Tensor} from '@tensorflow/tfjs-core';
import {watchOptimizersLike, wrapMethod} from '../../backend/patches';
import {leavesOf} from '../containers';
import {backendForReplay} from '../recordings';
import {classNameOf, inspectLayers, type Layer, layersIn, type LayersModel, watchFields} from './layers';
import {paceFit} from './pacing';
import {withGpuRandomness} from './random_layers';
import {choiceFor, freeRecordings, replayerOf} from './registry';
import type {Inspection, Job} from './replayer';

/** Takes a batch's inputs, targets and sample weights, and returns its loss and metrics. */
type Step = (batch: unknown) => Tensor[];

interface CompiledModel extends LayersModel {
  readonly optimizer: Optimizer;
  /** As they were given to `compile`: names or functions, alone, in arrays or by output. */
  readonly loss: unknown;
  readonly metrics: unknown;
  /** Whether `fit` or `fitDataset` is under way. */
  readonly isTraining: boolean;
  readonly history: object;
  testFunction: Step;
}

const BUILT_IN_OPTIMIZERS = ['Adadelta', 'Adagrad', 'Adam', 'Adamax', 'Momentum', 'RMSProp', 'SGD'];

function isFunction(item: unknown): item is () => unknown {
  return typeof item === 'function';
}

function hasCustomLossOrMetric({loss, metrics}: CompiledModel): boolean {
  // By name, as the model may come with its own copy of core.
  return leavesOf([loss, metrics], isFunction).some(({name}) => !Object.values(losses).some(builtIn => builtIn.name === name));
}

function isCustom(optimizer: Optimizer): boolean {
  return !BUILT_IN_OPTIMIZERS.includes(classNameOf(optimizer) as string) || Object.values(optimizer).some(isFunction);
}

function regularizersOf(layer: Layer): object[] {
  return Object.entries(layer).filter(([name, value]) => name.endsWith('Regularizer') && value != null).map(([, value]) => value as object);
}

/** Each regularizer adds one function to `losses`, so any more came from `addLoss`. */
function hasCustomPenalty(layer: Layer): boolean {
  // A wrapper shows the list of the layer in it, which is judged by itself.
  if (layer.layer?.losses === layer.losses) return false;
  const regularizers = regularizersOf(layer);
  return layer.losses.length > regularizers.length || regularizers.some(regularizer => classNameOf(regularizer) !== 'L1L2');
}

function inspectForTest(model: CompiledModel): Inspection {
  const inspection = inspectLayers(model);
  return {...inspection, customCode: inspection.customCode ?? (hasCustomLossOrMetric(model) ? 'a function as a loss or a metric' : null)};
}

function inspectForTraining(model: CompiledModel): Inspection {
  const {customCode, variables, isUnchanged} = inspectForTest(model);
  const {optimizer} = model;
  const layers = [...layersIn(model)];
  const wasCustom = isCustom(optimizer);
  const odd = layers.find(layer => hasCustomPenalty(layer) || layer.dropoutFunc != null);
  const watches = layers.flatMap(layer => [layer.losses, ...regularizersOf(layer)]).map(watchFields);
  return {
    customCode: customCode ?? (wasCustom ? 'a custom optimizer' : null) ??
        (odd === undefined ? null : `a custom regularizer, added loss or dropoutFunc in ${odd.name}`),
    variables,
    isUnchanged: () => model.optimizer === optimizer && isCustom(optimizer) === wasCustom && isUnchanged() && watches.every(each => each()),
  };
}

/** The step of training keeps its metrics from every tidy, which to a trace looks like state that it leaves behind. */
function withoutKeeping(result: Tensor): Tensor {
  const copy = clone(result);
  result.dispose();
  return copy;
}

function replayingStep(model: CompiledModel, step: Step, kind: 'train'|'test'): Step {
  const run: Step = batch => withGpuRandomness(model, () => step(batch));
  const job: Job = kind === 'test' ? {name: kind, run, waitsForShaders: true, inspect: () => inspectForTest(model)} : {
    name: kind, run, waitsForShaders: true, usesOptimizer: true, inspect: () => inspectForTraining(model),
    runToRecord: batch => run(batch).map(withoutKeeping),
  };
  return batch => {
    const replayer = replayerOf(model);
    if (replayer === null) return step(batch);
    const results = replayer.call(job, [batch]) as Tensor[];
    const backend = backendForReplay();
    if (kind === 'test' || backend === null) return results;
    if (model.isTraining) {
      paceFit(model.history, backend.graph.runtime);
    } else if (replayer.reason === null && results.length > 1) {
      // trainOnBatch awaits its results in turn, each a round trip to the GPU. It meets any error itself.
      for (const result of results) result.data().catch(() => undefined);
    }
    return results;
  };
}

export function patchTraining(prototype: object): void {
  wrapMethod<CompiledModel>(prototype, 'makeTrainFunction', original => function() {
    watchOptimizersLike(this.optimizer);
    return replayingStep(this, original.call(this) as Step, 'train');
  });
  wrapMethod<CompiledModel>(prototype, 'makeTestFunction', original => function() {
    original.call(this);
    this.testFunction = replayingStep(this, this.testFunction, 'test');
  });
  wrapMethod<CompiledModel>(prototype, 'compile', original => function(...args) {
    freeRecordings(this);
    return original.apply(this, args);
  });
  // A loop of the application's own gets here through `model.apply(x, {training: true})`, and can then be captured.
  wrapMethod<CompiledModel>(prototype, 'call', original => function(...args) {
    return choiceFor(this) === undefined ? original.apply(this, args) : withGpuRandomness(this, () => original.apply(this, args));
  });
}
