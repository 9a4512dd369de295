/**
 * Every change that this package makes to an object of TF.js, Dawn or JavaScript, each with its reason:
 * - `engine().makeVariable`, and three methods of `Optimizer.prototype` in each copy of core, from the first capture or warm-up on;
 * - the engine's `registeredVariables`, `incRef` and `startTape`, likewise, and `Object.prototype.iterations_` while an optimizer that
 *   may be of another copy updates variables in a capture or warm-up. Those are in hidden_optimizers.ts;
 * - `call`, `resetStates` and `states` of recurrent layers, from the first capture or warm-up on;
 * - the methods that capture/accelerate/ passes to `wrapMethod`, on the classes of the models that it is given, and of random layers;
 * - members of objects that inherit from a GraphModel and its executor, in capture/accelerate/graph_model.ts and segmented_executor.ts;
 * - `onBatchEnd` of the History of an accelerated model's `fit`, in capture/accelerate/pacing.ts;
 * - `Math.random`, an optimizer's settings and `applyGradients`, and each variable's `trainable`, while a function is recorded;
 * - the `dataId` of a custom program's output that shares it with other tensors, in handles.ts;
 * - `env().registerFlag`, if a backend is registered under the stock backend's name;
 * - the gradients of Sum, Mean, UnsortedSegmentSum and GatherV2;
 * - the engine's active backend and scopes, while a session of ort/ runs its own code. That one is in ort/engine.ts;
 * - `setImmediate`, during a synchronous read in Node. That one is in node/dawn_sync_reader.ts, as only node/ may know Node.
 * patches_test.js, in test/gpu and test/node, fails when the other side no longer behaves as a patch assumes.
 */
import {
  backend, div, engine, env, fill, gather, GatherV2, getGradient, type GradConfig, greaterEqual, maximum, Mean, mul, type NamedAttrMap,
  Optimizer, registerGradient, reshape, scalar, serialization, Sum, type Tensor, UnsortedSegmentSum, util, type Variable, where,
} from '@tensorflow/tfjs-core';
import {UpdateWatch} from './hidden_optimizers';

/** Hears of changes that TF.js makes in JavaScript alone, which no backend is told about. */
export interface TrainingObserver {
  variableMade?(variable: Variable): void;
  /** Called before the optimizer computes gradients, and before it counts a step. */
  optimizerUsed(optimizer: Optimizer, countsStep: boolean): void;
  /** Called before a stateful layer's states are read or replaced. */
  statesUsed?(layer: RecurrentLayer): void;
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
let updates: UpdateWatch|null = null;
let variablesMade = 0;

/** A replay must count an optimizer's steps, a rehearsal must undo them, and both must know of new variables. */
function watchTraining(): UpdateWatch {
  const {makeVariable} = engine();
  engine().makeVariable = function(...args): Variable {
    const variable = makeVariable.apply(this, args);
    variablesMade++;
    for (const observer of trainingObservers) observer.variableMade?.(variable);
    return variable;
  };
  watchOptimizersLike(Optimizer.prototype);
  return new UpdateWatch(() => trainingObservers.size > 0, optimizer => {
    watchOptimizersLike(optimizer);
    announceUseOf(optimizer, true);
  });
}

function announceUseOf(optimizer: Optimizer, countsStep: boolean): void {
  updates?.endUpdate(countsStep);
  for (const observer of trainingObservers) observer.optimizerUsed(optimizer, countsStep);
}

/** Patches the base class of the copy of core that an optimizer, or a prototype of one, comes from. */
export function watchOptimizersLike(optimizer: object): void {
  const prototype = baseWith(optimizer, 'incrementIterations');
  if (prototype === undefined) return;
  for (const name of ['computeGradients', 'incrementIterations']) {
    wrapMethod<Optimizer>(prototype, name, original => function(...args) {
      announceUseOf(this, name === 'incrementIterations');
      return original.apply(this, args);
    });
  }
  wrapMethod<Optimizer>(prototype, 'minimize', original => function(...args) {
    const watch = updates;
    if (watch !== null) watch.knownSteps++;
    try {
      return original.apply(this, args);
    } finally {
      if (watch !== null) watch.knownSteps--;
    }
  });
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

/** The prototype of the class that brings in a method. Patching it, and no subclass, leaves every override running. */
export function baseWith(object: object, method: string): object|undefined {
  return chainOf(object).filter(prototype => Object.hasOwn(prototype, method)).pop();
}

export function announceUseOfStates(layer: RecurrentLayer): void {
  if (layer.stateful) trainingObservers.forEach(observer => observer.statesUsed?.(layer));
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

/** Each copy of core has a registry of classes, which tfjs-layers fills. */
const registries = new Set([serialization.SerializationMap.getMap()]);

/** Takes an object that may have the exports of a copy of core, as `tf` or a library's own TF.js does. */
export function watchCopyOfCore(library: {Optimizer?: {prototype: object}, serialization?: typeof serialization}): void {
  if (library.Optimizer !== undefined) watchOptimizersLike(library.Optimizer.prototype);
  if (library.serialization !== undefined) registries.add(library.serialization.SerializationMap.getMap());
}

/** The prototypes of the classes that have this name in the known copies of core. */
export function registeredPrototypes(className: string): object[] {
  return [...registries].flatMap(({classNameMap}) => classNameMap[className]?.[0].prototype as object|undefined ?? []);
}

/** Returns the function that ends the observation. */
export function observeTraining(observer: TrainingObserver): () => void {
  updates ??= watchTraining();
  // tfjs-layers may load at any time. This class derives from both classes that keep states.
  registeredPrototypes('ConvLSTM2D').forEach(watchStatesOf);
  trainingObservers.add(observer);
  return () => {
    trainingObservers.delete(observer);
    updates?.endUpdate(false);
  };
}

/** Rises when variables are updated, during an observation, by what may be an optimizer that no observer has heard of. */
export function countOfHiddenUpdates(): number {
  return updates?.countUnexplained() ?? 0;
}

/** Rises with each variable that is made after the first `observeTraining`. */
export function countOfVariablesMade(): number {
  return variablesMade;
}

/** Tells of each read of `learningRate` from outside the optimizer's own update. Returns the function that undoes the patch. */
export function watchRateReads(optimizer: Optimizer, onRead: () => void): () => void {
  const {learningRate: field, applyGradients: ownMethod} = Object.getOwnPropertyDescriptors(optimizer as object);
  const {applyGradients} = optimizer;
  let depth = 0;
  optimizer.applyGradients = gradients => {
    depth++;
    applyGradients.call(optimizer, gradients);
    depth--;
  };
  Object.defineProperty(optimizer, 'learningRate', {
    get(): unknown {
      if (depth === 0) onRead();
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

/** Calls `onWrite` in place of each assignment to a field that the object has. Returns the function that undoes the patch. */
export function interceptWrites(object: object, name: string, onWrite: () => void): () => void {
  const field = Object.getOwnPropertyDescriptor(object, name);
  if (field === undefined) return () => undefined;
  Object.defineProperty(object, name, {get: field.get ?? ((): unknown => field.value), set: onWrite});
  return () => void Object.defineProperty(object, name, field);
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

type GradFunc = GradConfig['gradFunc'];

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

/** Each is replaced once, so a gradient that the application registers later stays. Other backends keep core's. */
function replaceGradient(kernelName: string, isOwn: (backend: unknown) => boolean, wrap: (original: GradFunc) => GradFunc): void {
  const original = getGradient(kernelName) as GradConfig|undefined;
  if (original === undefined || replaced.has(kernelName)) return;
  replaced.add(kernelName);
  const own = wrap(original.gradFunc);
  registerGradient({...original, gradFunc: (...args) => (isOwn(backend()) ? own : original.gradFunc)(...args)});
}

/**
 * Core's gradients of reductions build a JavaScript array of ones as large as their input. Filling and uploading
 * those took 80% of a batch-norm training step, so on this backend the ones are a `fill`, which fusion never stores.
 * Its gradient of a gather drops an index that is out of range, and need not depend on the gather that refuses it.
 */
export function replaceGradients(isOwn: (backend: unknown) => boolean, checked: (indices: Tensor, limit: number) => Tensor): void {
  for (const [kernelName, gradient] of Object.entries(REDUCTION_GRADIENTS)) {
    replaceGradient(kernelName, isOwn, () => (dy, saved, attrs) => ({x: () => gradient(dy as Tensor, saved[0], attrs)}));
  }
  replaceGradient(GatherV2, isOwn, original => (dy, [x, indices], attrs) => {
    const [axis] = util.parseAxisParam(attrs.axis as number, x.shape);
    return original(dy, [x, indices.size === 0 ? indices : checked(indices, x.shape[axis])], attrs);
  });
}
