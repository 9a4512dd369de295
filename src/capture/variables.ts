/** Reads, replaces and restores the engine's variables, whose assignments the backend never sees directly. */
import {engine, type Optimizer, type Tensor, type Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend';
import type {Operand} from '../graph/operand';
import {countSteps, watchSteps} from './optimizer_steps';

export function assign(backend: WebGPUCustomBackend, variable: Variable, data: Operand): void {
  const info = backend.tensorInfoOf(data);
  // assign reads only the id, shape and dtype, and takes a reference of its own.
  variable.assign(info as Tensor);
  backend.disposeData(info.dataId);
}

/** Ids rise, so this changes whenever a variable is created. */
export function newestVariableId(): number {
  const {registeredVariables} = engine();
  let newest = -1;
  for (const name in registeredVariables) newest = Math.max(newest, registeredVariables[name].id);
  return newest;
}

/**
 * Holds what each variable was when the journal began, or when the variable was created, on whichever backend its
 * data lies. It also notes the steps that optimizers count.
 */
export class VariableJournal {
  readonly optimizerSteps: Optimizer[] = [];
  /** A reference to each variable's data id. */
  private readonly saved = new Map<Variable, object>();
  private readonly observer = (): void => this.saveNewVariables();
  private readonly stopWatching = watchSteps(optimizer => this.optimizerSteps.push(optimizer));

  constructor(private readonly backend: WebGPUCustomBackend) {
    this.saveNewVariables();
    backend.variableObservers.add(this.observer);
  }

  get size(): number {
    return this.saved.size;
  }

  /** Those whose data is on this backend. */
  get variables(): Variable[] {
    return [...this.saved.keys()].filter(variable => this.backend.handles.find(variable.dataId) !== undefined);
  }

  get hasChanges(): boolean {
    return [...this.saved].some(([variable, dataId]) => variable.dataId !== dataId);
  }

  /** Puts the saved values back and ends the journal. */
  restore(): void {
    this.backend.variableObservers.delete(this.observer);
    this.stopWatching();
    countSteps(this.optimizerSteps, -1);
    for (const [variable, dataId] of this.saved) {
      const {shape, dtype} = variable;
      if (!variable.isDisposed && variable.dataId !== dataId) variable.assign({dataId, shape, dtype} as Tensor);
      const owner = engine().state.tensorInfo.get(dataId)?.backend;
      if (owner?.disposeData(dataId)) engine().removeDataId(dataId, owner);
    }
    this.saved.clear();
  }

  private saveNewVariables(): void {
    for (const variable of Object.values(engine().registeredVariables)) {
      if (this.saved.has(variable)) continue;
      const {dataId} = variable;
      const handle = this.backend.handles.find(dataId);
      this.saved.set(variable, dataId);
      // The backend's own incRef would call this again.
      if (handle !== undefined) handle.refCount++;
      else engine().state.tensorInfo.get(dataId)?.backend.incRef(dataId);
    }
  }
}
