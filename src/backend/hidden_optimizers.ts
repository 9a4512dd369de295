/**
 * Finds the optimizers of another copy of tfjs-core. All copies share one engine, but each has its own Optimizer class, and nothing
 * leads from the engine to it. What the engine does see is an update: the optimizer looks a variable up by name, and assigns it.
 */
import {engine, Optimizer} from '@tensorflow/tfjs-core';

export class UpdateWatch {
  /** While the `minimize` of a patched class runs, its updates need no explaining. */
  knownSteps = 0;
  private isLookedUp = false;
  private isUpdating = false;
  private unexplained = 0;

  constructor(private readonly isWanted: () => boolean, private readonly onFound: (optimizer: Optimizer) => void) {
    const shared = engine() as unknown as Record<'incRef'|'startTape', (...args: unknown[]) => void>;
    const {incRef, startTape} = shared;
    Object.defineProperty(shared, 'registeredVariables', {configurable: true, get: () => {
      this.isLookedUp = this.knownSteps === 0 && this.isWanted();
      return engine().state.registeredVariables;
    }});
    // A variable calls this when it is assigned.
    shared.incRef = (...args) => {
      if (this.isLookedUp) this.beginUpdate();
      incRef.apply(shared, args);
    };
    // variableGrads also looks variables up, just before this.
    shared.startTape = () => {
      this.endUpdate(false);
      startTape.call(shared);
    };
  }

  /** Rises with each update whose optimizer was not found. */
  countUnexplained(): number {
    this.endUpdate(false);
    return this.unexplained;
  }

  endUpdate(isExplained: boolean): void {
    this.isLookedUp = false;
    if (!this.isUpdating) return;
    this.isUpdating = false;
    Reflect.deleteProperty(Object.prototype, 'iterations_');
    if (!isExplained) this.unexplained++;
  }

  /** An optimizer's first update ends by creating its field `iterations_`, which calls a setter that it inherits. */
  private beginUpdate(): void {
    this.isLookedUp = false;
    if (this.isUpdating) return;
    this.isUpdating = true;
    const {onFound} = this;
    Reflect.defineProperty(Object.prototype, 'iterations_', {configurable: true, set(this: object, value: unknown) {
      Object.defineProperty(this, 'iterations_', {value, writable: true, enumerable: true, configurable: true});
      // Core's instanceof goes by methods, so it holds across copies.
      if (this instanceof Optimizer) onFound(this);
    }});
  }
}
