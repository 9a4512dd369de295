/**
 * Every change that this package makes to an object of TF.js, Dawn or JavaScript, each with its reason:
 * - `engine().makeVariable` and two methods of `Optimizer.prototype`, from the first capture or warm-up on;
 * - `call`, `resetStates` and `states` of recurrent layers, likewise;
 * - the methods that capture/accelerate/ passes to `wrapMethod`, on the classes of the models that it is given, and of random layers;
 * - `onBatchEnd` of the History of an accelerated model's `fit`, in capture/accelerate/pacing.ts;
 * - `Math.random`, and an optimizer's `learningRate` and `applyGradients`, while a function is traced;
 * - `env().registerFlag`, if a backend is registered under the stock backend's name;
 * - the gradients of Sum, Mean and UnsortedSegmentSum;
 * - the engine's active backend and scopes, while a session of ort/ runs its own code. That one is in ort/engine.ts;
 * - `setImmediate`, during a synchronous read in Node. That one is in node/dawn_sync_reader.ts, as only node/ may know Node.
 * patches_test.js, in test/gpu and test/node, fails when the other side no longer behaves as a patch assumes.
 */
import {
  backend, div, engine, env, fill, gather, getGradient, type GradConfig, greaterEqual, maximum, Mean, mul, type NamedAttrMap, Optimizer,
  registerGradient, reshape, scalar, serialization, Sum, type Tensor, UnsortedSegmentSum, util, type Variable, where,
} from '@tensorflow/tfjs-core';

/** Hears of changes that TF.js makes in JavaScript alone, which no backend is told about. */
export interface TrainingObserver {
  variableMade(variable: Variable): void;
  /** Called before the optimizer computes gradients, and before it counts a step. */
  optimizerUsed(optimizer: Optimizer, countsStep: boolean): void;
  /** Called before a stateful layer's states are read or replaced. */
  statesUsed(layer: RecurrentLayer): void;
}

/** An RNN of tfjs-layers. If it is stateful, each call disposes its states and keeps new ones. */
export interface RecurrentLayer {
  readonly stateful: boolean;
  states_: Tensor[]|null;
  /** Where a call that trains puts the old states. */
  keptStates: Tensor[][];
}

/** Core keeps both members protected. */
export interface CountingOptimizer {
  iterations_: number;
  incrementIterations(): void;
}

const trainingObservers = new Set<TrainingObserver>();
let isWatchingTraining = false;
let variablesMade = 0;

/** A replay must count an optimizer's steps, a rehearsal must undo them, and both must know of new variables. */
function watchTraining(): void {
  isWatchingTraining = true;
  const {makeVariable} = engine();
  engine().makeVariable = function(...args): Variable {
    const variable = makeVariable.apply(this, args);
    variablesMade++;
    for (const observer of trainingObservers) observer.variableMade(variable);
    return variable;
  };
  const prototype = Optimizer.prototype as unknown as CountingOptimizer&Pick<Optimizer, 'computeGradients'>;
  const {incrementIterations, computeGradients} = prototype;
  prototype.incrementIterations = function(this: Optimizer): void {
    for (const observer of trainingObservers) observer.optimizerUsed(this, true);
    incrementIterations.call(this);
  };
  prototype.computeGradients = function(this: Optimizer, ...args) {
    for (const observer of trainingObservers) observer.optimizerUsed(this, false);
    return computeGradients.apply(this, args);
  };
}

export type Method<This> = (this: This, ...args: unknown[]) => unknown;

const wrapped = new WeakMap<object, Set<string>>();

function isFirstPatch(prototype: object, name: string): boolean {
  const names = wrapped.get(prototype) ?? new Set();
  wrapped.set(prototype, names);
  return names.size < names.add(name).size;
}

/** Replaces a method of a class, unless this function has done so before. */
export function wrapMethod<This>(prototype: object, name: string, wrap: (original: Method<This>) => Method<This>): void {
  const methods = prototype as Record<string, Method<This>>;
  if (isFirstPatch(prototype, name)) methods[name] = wrap(methods[name]);
}

/** An object and its prototypes, the most basic last. */
export function chainOf(object: object|null): object[] {
  return object === null ? [] : [object, ...chainOf(Object.getPrototypeOf(object) as object|null)];
}

export function announceUseOfStates(layer: RecurrentLayer): void {
  if (layer.stateful) trainingObservers.forEach(observer => observer.statesUsed(layer));
}

/** States are plain tensors in a field, so nothing else shows that a replay must pass them on. Other layers are left alone. */
export function watchStatesOf(layer: object): void {
  const announcing = (original: Method<RecurrentLayer>): Method<RecurrentLayer> => function(...args) {
    announceUseOfStates(this);
    return original.apply(this, args);
  };
  for (const prototype of chainOf(layer)) {
    if (!Object.hasOwn(prototype, 'resetStates') || !('getInitialState' in prototype)) continue;
    for (const name of ['call', 'resetStates']) wrapMethod(prototype, name, announcing);
    const {get, set} = Object.getOwnPropertyDescriptor(prototype, 'states') ?? {};
    if (get === undefined || !isFirstPatch(prototype, 'states')) continue;
    Object.defineProperty(prototype, 'states', {get: announcing(get), set: announcing(set as Method<RecurrentLayer>)});
  }
}

/** Returns the function that ends the observation. */
export function observeTraining(observer: TrainingObserver): () => void {
  if (!isWatchingTraining) watchTraining();
  // tfjs-layers may load at any time. This class derives from both classes that keep states.
  const recurrent = serialization.SerializationMap.getMap().classNameMap.ConvLSTM2D as [{prototype: object}, unknown]|undefined;
  if (recurrent !== undefined) watchStatesOf(recurrent[0].prototype);
  trainingObservers.add(observer);
  return () => void trainingObservers.delete(observer);
}

/** Rises with each variable that is made after the first `observeTraining`. */
export function countOfVariablesMade(): number {
  return variablesMade;
}

/** Tells of each read of `learningRate` from outside the optimizer's own update. Returns the function that undoes the patch. */
export function watchRateReads(optimizer: Optimizer, onRead: () => void): () => void {
  const {learningRate: field, applyGradients: ownMethod} = Object.getOwnPropertyDescriptors(optimizer as object);
  const {applyGradients} = optimizer;
  let updates = 0;
  optimizer.applyGradients = gradients => {
    updates++;
    applyGradients.call(optimizer, gradients);
    updates--;
  };
  Object.defineProperty(optimizer, 'learningRate', {
    get(): unknown {
      if (updates === 0) onRead();
      return field.value;
    },
    set: (rate: unknown) => field.value = rate,
  });
  return () => {
    Object.defineProperty(optimizer, 'learningRate', field);
    if (ownMethod === undefined) delete (optimizer as Partial<Optimizer>).applyGradients;
    else optimizer.applyGradients = applyGradients;
  };
}

/** Core seeds every unseeded random op from Math.random, so replacing it for the length of `work` catches them all. */
export function withMathRandom<T>(replacement: () => number, work: () => T): T {
  const {random} = Math;
  Math.random = replacement;
  try {
    return work();
  } finally {
    Math.random = random;
  }
}

/**
 * Loading the stock package overwrites the kernels of 'webgpu', even where another backend has that name. The registry
 * has no events, but the package registers this flag first, and has finished loading by the next microtask.
 */
export function afterStockLoads(callback: () => void): void {
  const environment = env();
  const {registerFlag} = environment;
  environment.registerFlag = (name, ...rest) => {
    if (name === 'WEBGPU_DEFERRED_SUBMIT_BATCH_SIZE') queueMicrotask(callback);
    registerFlag.call(environment, name, ...rest);
  };
}

const replaced = new Set<string>();

function spread(dy: Tensor, shape: number[], axis: number|number[], averages: boolean): Tensor {
  const axes = util.parseAxisParam(axis, shape);
  const repeated = mul(reshape(dy, shape.map((size, i) => axes.includes(i) ? 1 : size)), fill(shape, 1, 'float32'));
  return averages ? div(repeated, util.sizeFromShape(axes.map(i => shape[i]))) : repeated;
}

/** A row with a negative id went into no segment. */
function gatherSegments(dy: Tensor, ids: Tensor): Tensor {
  const zero = scalar(0, 'int32');
  const isUsed = reshape(greaterEqual(ids, zero), [...ids.shape, ...dy.shape.slice(1).fill(1)]);
  return where(isUsed, gather(dy, maximum(ids, zero)), 0);
}

/** The gradient for `x`, from the one tensor that core saves. */
const REDUCTION_GRADIENTS: Readonly<Record<string, (dy: Tensor, saved: Tensor, attrs: NamedAttrMap) => Tensor>> = {
  [Sum]: (dy, x, {axis}) => spread(dy, x.shape, axis as number|number[], false),
  [Mean]: (dy, x, {axis}) => spread(dy, x.shape, axis as number|number[], true),
  [UnsortedSegmentSum]: gatherSegments,
};

/**
 * Core's gradients of these build a JavaScript array of ones as large as their input. Filling and uploading
 * those took 80% of a batch-norm training step, so on this backend the ones are a `fill`, which fusion never stores.
 * Each is replaced once, so a gradient that the application registers later stays. Other backends keep core's.
 */
export function replaceReductionGradients(isOwn: (backend: unknown) => boolean): void {
  for (const [kernelName, gradient] of Object.entries(REDUCTION_GRADIENTS)) {
    const original = getGradient(kernelName) as GradConfig|undefined;
    if (original === undefined || replaced.has(kernelName)) continue;
    replaced.add(kernelName);
    registerGradient({
      ...original,
      gradFunc: (dy, saved, attrs) =>
          isOwn(backend()) ? {x: () => gradient(dy as Tensor, saved[0], attrs)} : original.gradFunc(dy, saved, attrs),
    });
  }
}
