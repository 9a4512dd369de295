/** Runs a function once on real data, so that it can make its variables and caches, such as an optimizer's slots. */
import {type Optimizer, Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {countOfHiddenUpdates} from '../backend/patches';
import {tidyAnyContainer} from './containers';
import {Journal} from './journal';
import {type Call, refuse} from './trace';

const ASYNCHRONOUS = 'it is asynchronous';
/** `model.fit` awaits about twenty times before its first step. */
const MAX_STOPPED_TURNS = 200;

/**
 * A function that returned a promise goes on after it was refused: `trainOnBatch` would still move the weights.
 * Microtasks run in order, so one that is queued before the call and one that is queued after it enclose exactly what the
 * function does next, and so on, turn by turn. Between the two, every op throws.
 */
class AfterEffects {
  private isStopping = false;
  private turns = 0;
  private journal: Journal|null = null;

  constructor(private readonly backend: WebGPUCustomBackend) {
    queueMicrotask(this.open);
  }

  /** For the end of a read that the function started, which comes too late to be enclosed. */
  readonly check = (): void => {
    if (this.turns > 0) refuse(ASYNCHRONOUS);
  };

  stop(promise: Promise<unknown>): void {
    this.isStopping = true;
    // The refusal is the error to show.
    void promise.catch(() => undefined).then(() => this.isStopping = false);
    queueMicrotask(this.close);
  }

  private readonly open = (): void => {
    if (!this.isStopping || this.turns++ === MAX_STOPPED_TURNS) return;
    this.journal = new Journal(this.backend);
    this.backend.graph.recorder = {refuse, notice: () => refuse(ASYNCHRONOUS)};
    queueMicrotask(this.open);
  };

  private readonly close = (): void => {
    if (this.journal === null) return;
    this.backend.graph.recorder = null;
    this.journal.end();
    this.journal = null;
    queueMicrotask(this.close);
  };
}

/** The result of a rehearsal that stands as the real call, because an optimizer that is out of reach has counted it. */
export class RealCall {
  constructor(readonly result: unknown) {}
}

/** Undoes what the function changed, and returns the optimizers that it used. */
export function rehearse(backend: WebGPUCustomBackend, call: Call, mayStand: boolean): Optimizer[]|RealCall {
  const hiddenUpdates = countOfHiddenUpdates();
  const journal = new Journal(backend);
  const afterEffects = new AfterEffects(backend);
  const outerCheck = backend.checkAfterRead;
  const {isRehearsing} = backend.graph;
  backend.checkAfterRead = afterEffects.check;
  backend.graph.isRehearsing = true;
  try {
    return tidyAnyContainer(() => {
      // Tensors of its own, because it may dispose or overwrite its inputs.
      const result = call.run(call.inputs.map(input => input instanceof Variable ? input : backend.tensorOf(backend.operandOf(input))));
      if (result instanceof Promise) {
        afterEffects.stop(result);
        refuse(ASYNCHRONOUS);
      }
      if (countOfHiddenUpdates() === hiddenUpdates) return null;
      if (!mayStand) refuse('it has an optimizer that cannot be watched');
      journal.commit();
      return new RealCall(result);
    }) ?? journal.optimizers;
  } finally {
    backend.checkAfterRead = outerCheck;
    backend.graph.isRehearsing = isRehearsing;
    journal.end();
  }
}
