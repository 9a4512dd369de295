/** Undoes what a function does to variables, optimizers' step counts and layers' states, and to tensors that custom programs overwrite. */
import {dispose, engine, keep, type Optimizer, type Tensor, type Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import type {Handle} from '../backend/handles';
import {type CountingOptimizer, observeTraining, type RecurrentLayer, type TrainingObserver} from '../backend/patches';
import type {Operand} from '../graph/operand';
import type {Value} from '../graph/value';

export function assign(backend: WebGPUCustomBackend, variable: Variable, data: Operand): void {
  const info = backend.tensorInfoOf(data);
  // assign reads only the id, shape and dtype, and takes a reference of its own.
  variable.assign(info as Tensor);
  backend.disposeData(info.dataId);
}

export class Journal implements TrainingObserver {
  /** An entry for each step that an optimizer counted. */
  readonly optimizerSteps: Optimizer[] = [];
  /** The data that each stateful layer was given to work on. Its own tensors are set aside, since it would dispose them. */
  readonly statesGiven = new Map<RecurrentLayer, Operand[]>();
  private readonly firstStates = new Map<RecurrentLayer, Pick<RecurrentLayer, 'states_'|'keptStates'>>();
  private readonly firstCounts = new Map<Optimizer, number>();
  /** A reference to the data that each variable had when the journal began, or when it was made, on whichever backend. */
  private readonly firstData = new Map<Variable, object>();
  private readonly overwritten = new Map<Handle, Value>();
  private readonly stopObserving = observeTraining(this);

  constructor(private readonly backend: WebGPUCustomBackend, private readonly standInFor = (state: Operand): Operand => state) {
    for (const variable of Object.values(engine().state.registeredVariables)) this.variableMade(variable);
    backend.handles.overwriteObservers.add(this.willOverwrite);
  }

  /** Those whose data is on this backend. */
  get variables(): Variable[] {
    return [...this.firstData.keys()].filter(variable => this.backend.handles.find(variable.dataId) !== undefined);
  }

  get optimizers(): Optimizer[] {
    return [...this.firstCounts.keys()];
  }

  get changedVariables(): boolean {
    return [...this.firstData].some(([variable, dataId]) => variable.dataId !== dataId);
  }

  /** Whether a tensor that a custom program overwrote is still alive. */
  get changedTensors(): boolean {
    return [...this.overwritten.keys()].some(handle => handle.table !== null);
  }

  variableMade(variable: Variable): void {
    this.firstData.set(variable, variable.dataId);
    engine().state.tensorInfo.get(variable.dataId)?.backend.incRef(variable.dataId);
  }

  optimizerUsed(optimizer: Optimizer, countsStep: boolean): void {
    if (!this.firstCounts.has(optimizer)) this.firstCounts.set(optimizer, optimizer.iterations);
    if (countsStep) this.optimizerSteps.push(optimizer);
  }

  statesUsed(layer: RecurrentLayer): void {
    const {states_, keptStates} = layer;
    if (states_ === null || this.firstStates.has(layer) || states_.some(state => state.isDisposed)) return;
    const given = states_.map(({dataId, shape, dtype}) => {
      const {value, imag} = this.backend.handles.get(dataId);
      return this.standInFor({value, imag, shape, dtype});
    });
    this.firstStates.set(layer, {states_, keptStates});
    this.statesGiven.set(layer, given);
    layer.states_ = given.map(data => keep(this.backend.tensorOf(data)));
    layer.keptStates = [];
  }

  /** Puts everything back, and goes on watching. */
  rollBack(): void {
    const {graph, handles} = this.backend;
    for (const [optimizer, count] of this.firstCounts) (optimizer as unknown as CountingOptimizer).iterations_ = count;
    for (const [handle, value] of this.overwritten) {
      if (handle.table !== null) handles.replaceValue(handle, value);
      graph.release(value);
    }
    this.overwritten.clear();
    for (const [layer, first] of this.firstStates) {
      dispose([layer.states_ ?? [], layer.keptStates]);
      Object.assign(layer, first);
    }
    this.firstStates.clear();
    this.statesGiven.clear();
    for (const [variable, dataId] of this.firstData) {
      const {shape, dtype} = variable;
      if (!variable.isDisposed && variable.dataId !== dataId) variable.assign({dataId, shape, dtype} as Tensor);
    }
  }

  /** Lets the changes so far stand. Only `end` may follow. */
  commit(): void {
    for (const value of this.overwritten.values()) this.backend.graph.release(value);
    for (const [layer, {states_, keptStates}] of this.firstStates) {
      dispose(states_ ?? []);
      layer.keptStates.unshift(...keptStates);
    }
    for (const changes of [this.firstCounts, this.overwritten, this.firstStates]) changes.clear();
    this.releaseFirstData();
  }

  /** Puts everything back for the last time. */
  end(): void {
    this.rollBack();
    this.stopObserving();
    this.backend.handles.overwriteObservers.delete(this.willOverwrite);
    this.releaseFirstData();
  }

  private releaseFirstData(): void {
    for (const dataId of this.firstData.values()) {
      const owner = engine().state.tensorInfo.get(dataId)?.backend;
      if (owner?.disposeData(dataId)) engine().removeDataId(dataId, owner);
    }
    this.firstData.clear();
  }

  private readonly willOverwrite = (handle: Handle): void => {
    if (this.overwritten.has(handle)) return;
    this.overwritten.set(handle, handle.value);
    this.backend.graph.hold(handle.value);
  };
}
