/**
 * An optimizer counts its steps in JavaScript, and a checkpoint restores Adam's bias correction from that count.
 * So a replay has to advance it, and a rehearsal has to put it back.
 */
import {Optimizer} from '@tensorflow/tfjs-core';

/** Core keeps both members protected. */
interface Counting {
  iterations_: number;
  incrementIterations(): void;
}

const listeners = new Set<(optimizer: Optimizer) => void>();
let isWatching = false;

/** Returns the function that ends the watch. */
export function watchSteps(listener: (optimizer: Optimizer) => void): () => void {
  if (!isWatching) {
    isWatching = true;
    const prototype = Optimizer.prototype as unknown as Counting;
    const {incrementIterations} = prototype;
    prototype.incrementIterations = function(this: Optimizer): void {
      incrementIterations.call(this);
      for (const each of listeners) each(this);
    };
  }
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function countSteps(steps: readonly Optimizer[], change: 1|-1): void {
  for (const optimizer of steps) {
    (optimizer as unknown as Counting).iterations_ = optimizer.iterations + change;
  }
}
