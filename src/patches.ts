/**
 * Every change that this package makes to an object of TF.js or JavaScript, with its reason. The specs of
 * capture fail when the other side no longer behaves as a patch assumes.
 */
import {engine, Optimizer, type Variable} from '@tensorflow/tfjs-core';

/** Hears of changes that TF.js makes in JavaScript alone, which no backend is told about. */
export interface TrainingObserver {
  variableMade(variable: Variable): void;
  /** Called before the optimizer computes gradients, and before it counts a step. */
  optimizerUsed(optimizer: Optimizer, countsStep: boolean): void;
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

/** Returns the function that ends the observation. */
export function observeTraining(observer: TrainingObserver): () => void {
  if (!isWatchingTraining) watchTraining();
  trainingObservers.add(observer);
  return () => void trainingObservers.delete(observer);
}

/** Rises with each variable that is made after the first `observeTraining`. */
export function countOfVariablesMade(): number {
  return variablesMade;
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
