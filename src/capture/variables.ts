/** Reads, replaces and restores the engine's variables, whose assignments the backend never sees directly. */
import {engine, type Tensor, type Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend';
import type {Operand} from '../graph/operand';

export function assign(backend: WebGPUCustomBackend, variable: Variable, data: Operand): void {
  const info = backend.tensorInfoOf(data);
  // assign reads only the id, shape and dtype, and takes a reference of its own.
  variable.assign(info as Tensor);
  backend.disposeData(info.dataId);
}

/** Holds what each variable of a backend was when the journal began, or when the variable was created. */
export class VariableJournal {
  private readonly saved = new Map<Variable, {readonly handle: object, readonly data: Operand}>();
  private readonly observer = (): void => this.saveNewVariables();

  constructor(private readonly backend: WebGPUCustomBackend) {
    this.saveNewVariables();
    backend.variableObservers.add(this.observer);
  }

  get variables(): Variable[] {
    return [...this.saved.keys()];
  }

  get hasChanges(): boolean {
    return [...this.saved].some(([variable, {data}]) => this.differs(variable, data));
  }

  /** Puts the saved values back and ends the journal. */
  restore(): void {
    const {backend} = this;
    backend.variableObservers.delete(this.observer);
    for (const [variable, {handle, data}] of this.saved) {
      if (this.differs(variable, data)) assign(backend, variable, data);
      backend.disposeData(handle);
    }
    this.saved.clear();
  }

  private differs(variable: Variable, {value, imag}: Operand): boolean {
    const handle = this.backend.handles.find(variable.dataId);
    return !variable.isDisposed && (handle?.value !== value || handle.imag !== imag);
  }

  private saveNewVariables(): void {
    const {backend} = this;
    for (const variable of Object.values(engine().registeredVariables)) {
      if (this.saved.has(variable) || backend.handles.find(variable.dataId) === undefined) continue;
      const data = backend.operandOf(variable);
      this.saved.set(variable, {handle: backend.handles.create(data), data});
    }
  }
}
