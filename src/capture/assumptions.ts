/** What a recording took for granted about the world outside its inputs, checked before each replay. */
import {engine, type Optimizer, type Tensor, type Variable} from '@tensorflow/tfjs-core';
import {sameNumbers} from '../arithmetic';
import type {WebGPUCustomBackend} from '../backend/backend';
import type {Handle} from '../backend/handles';
import {countOfVariablesMade} from '../backend/patches';
import type {Value} from '../graph/value';
import type {Runtime} from '../runtime/runtime';
import {type Rate, watchSettings} from './optimizers';
import type {StateSlots, Trace} from './trace';

/** Data that the function found outside itself. */
interface OutsideData {
  readonly dataId: object;
  readonly handle: Handle;
  readonly value: Value;
  /** Those that ops were given. Clones and reshapes share a data id. */
  readonly tensors: readonly Partial<Tensor>[];
  /** Of a tensor that was read, only the data is known. Its disposal shows as fewer references than this. */
  readonly references: number;
}

function statesFit({layer: {states_}, before}: StateSlots): boolean {
  return states_?.length === before.length &&
      states_.every((state, i) => !state.isDisposed && state.dtype === before[i].dtype && sameNumbers(state.shape, before[i].shape));
}

export class Assumptions {
  private readonly runtime: Runtime;
  private readonly variablesMade = countOfVariablesMade();
  private readonly trains: boolean;
  private readonly variables: Variable[];
  private readonly trainable: (readonly [Variable, boolean])[];
  private readonly settingsAreUnchanged: () => boolean;
  private readonly outside: OutsideData[] = [];

  constructor(
      private readonly backend: WebGPUCustomBackend, earlier: Trace, private readonly trace: Trace, optimizers: readonly Optimizer[],
      private readonly rates: readonly Rate[]) {
    this.runtime = backend.graph.runtime;
    this.trains = trace.takesGradients || trace.variablesWritten.size > 0;
    this.variables = [...new Set([...trace.variablesRead.keys(), ...trace.variablesGivenToOps])];
    this.trainable = this.trains ? Object.values(engine().state.registeredVariables).map(variable => [variable, variable.trainable]) : [];
    this.settingsAreUnchanged = watchSettings(optimizers, rates);
    for (const [dataId, users] of trace.used) {
      const handle = backend.handles.find(dataId);
      if (handle === undefined || !earlier.used.has(dataId)) continue;
      const tensors = [...users].filter((tensor: Partial<Tensor>|null): tensor is Tensor => tensor?.isDisposed === false);
      this.outside.push({dataId, handle, value: handle.value, tensors, references: users.has(null) ? handle.refCount : 0});
    }
  }

  /** Whether the same variables are frozen. That may come back, as in a GAN, so a recording that does not fit is kept. */
  get fit(): boolean {
    return this.trainable.every(([variable, trainable]) => variable.trainable === trainable);
  }

  /** Whether the function would now do something else, for good. */
  get areBroken(): boolean {
    // An optimizer's setWeights makes new variables for its slots and leaves the old ones, which a replay would go on with.
    if (this.runtime !== this.backend.graph.runtime || (this.trains && countOfVariablesMade() > this.variablesMade)) return true;
    if (this.variables.some(variable => variable.isDisposed) || this.rates.some(rate => rate.isDisposed)) return true;
    if (!this.trace.states.every(statesFit)) return true;
    // Every replay would fail, whereas the function may by now use a reloaded model.
    for (const {host, buffer} of this.trace.constants.values()) {
      if (host === null && buffer?.hasFailed) return true;
    }
    return !this.settingsAreUnchanged() || this.outside.some(({handle, value}) => handle.value !== value);
  }

  /** Whether a tensor from outside was disposed or given other data since. The function would now find another, or fail. */
  get lostATensor(): boolean {
    return this.outside.some(({dataId, handle, tensors, references}) =>
        tensors.some(tensor => tensor.isDisposed === true || tensor.dataId !== dataId) ||
        (handle.table === null ? !engine().state.tensorInfo.has(dataId) : handle.refCount < references));
  }
}
