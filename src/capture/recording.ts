/** A function's GPU work as one plan, and its replay on new inputs. */
import {engine, type Optimizer, type Tensor, type Variable} from '@tensorflow/tfjs-core';
import {sameNumbers} from '../arithmetic';
import type {WebGPUCustomBackend} from '../backend';
import type {Operand} from '../graph/operand';
import type {NumericArray, Value} from '../graph/value';
import type {Plan} from '../runtime/plan';
import type {Runtime} from '../runtime/runtime';
import {mapLeaves} from './containers';
import {countSteps} from './optimizer_steps';
import {assign, newestVariableId} from './variables';

/** An operand as the slots of its parts. */
export class Slots {
  constructor(
      readonly real: number, readonly imag: number|null, readonly shape: readonly number[], readonly dtype: Operand['dtype']) {}
}

export interface RecordedWork {
  readonly plan: Plan;
  readonly signature: readonly number[];
  /** The size and dtype of each slot. */
  readonly slots: readonly Pick<Value, 'size'|'dtype'>[];
  /** Tensors that the function made from JavaScript data or found outside itself, such as weights. */
  readonly constants: ReadonlyMap<number, Value>;
  readonly inputs: readonly Slots[];
  readonly variablesRead: ReadonlyMap<Variable, Slots>;
  readonly variablesWritten: ReadonlyMap<Variable, Slots>;
  readonly optimizerSteps: readonly Optimizer[];
  /** What the function returned, with Slots in place of tensors. */
  readonly result: unknown;
}

function isSlots(item: unknown): item is Slots {
  return item instanceof Slots;
}

function sameConstant(a: Value, b: Value|undefined): boolean {
  if (a === b) return true;
  if (a.host === null || b?.host == null) return false;
  return a.dtype === 'string' ? String(a.host) === String(b.host) : sameNumbers(a.host as NumericArray, b.host as NumericArray);
}

export class Recording {
  private readonly newestVariable = newestVariableId();
  /** The plan is made for its device. */
  readonly runtime: Runtime;

  constructor(private readonly backend: WebGPUCustomBackend, private readonly work: RecordedWork) {
    this.runtime = backend.graph.runtime;
    for (const value of work.constants.values()) backend.graph.holdForCapture(value);
  }

  /** An optimizer's setWeights makes new variables for its slots and leaves the old ones, which a replay would go on with. */
  get mayBeStale(): boolean {
    const {variablesRead, variablesWritten} = this.work;
    if (variablesWritten.size > 0 && newestVariableId() > this.newestVariable) return true;
    for (const variable of variablesRead.keys()) {
      if (variable.isDisposed) return true;
    }
    return false;
  }

  /** Every replay would fail, whereas the function may by now use a reloaded model, or make a lost f16 copy again. */
  get hasFailedConstant(): boolean {
    for (const {host, buffer} of this.work.constants.values()) {
      if (host === null && buffer?.hasFailed) return true;
    }
    return false;
  }

  /** Why a replay of this would not do what `other` did, or null. */
  differenceFrom({work: other}: Recording): string|null {
    const {work} = this;
    const outline = ({inputs, variablesRead, variablesWritten, result}: RecordedWork): string => JSON.stringify(
        [inputs, result, ...[variablesRead, variablesWritten].map(map => [...map].map(([variable, slots]) => [variable.id, slots]))],
        (_, item: unknown) => item instanceof Map ? [...item] : item);
    if (!sameNumbers(work.signature, other.signature) || outline(work) !== outline(other)) {
      return 'two calls with the same inputs ran different ops or returned different things';
    }
    if ([...work.constants].some(([slot, value]) => !sameConstant(value, other.constants.get(slot)))) {
      return 'it makes or uses tensors whose values change from call to call, such as JavaScript randomness or a counter';
    }
    return null;
  }

  replay(inputs: readonly Tensor[]): unknown {
    const {backend, work} = this;
    const {graph} = backend;
    const values = new Array<Value>(work.slots.length);
    const pending: Value[] = [];
    const bind = (tensor: Tensor, {real, imag}: Slots): void => {
      if (tensor.isDisposed) throw new Error('capture cannot replay this function: one of its inputs is disposed.');
      const data = backend.operandOf(tensor);
      values[real] = data.value;
      if (data.value.operation !== null) pending.push(data.value);
      if (imag !== null) pending.push(values[imag] = data.imag as Value);
    };
    for (const [slot, value] of work.constants) values[slot] = value;
    work.inputs.forEach((slots, i) => bind(inputs[i], slots));
    for (const [variable, slots] of work.variablesRead) bind(variable, slots);
    if (pending.length > 0) graph.computeFrontier(pending);

    const buffers = graph.run(work.plan, values);
    graph.runtime.submitWhenCompiled();
    for (const slot of work.plan.outputs) values[slot] = graph.fromBuffer(buffers[slot], work.slots[slot].size, work.slots[slot].dtype);
    const operandOf = ({real, imag, shape, dtype}: Slots): Operand =>
        ({value: values[real], imag: imag === null ? null : values[imag], shape, dtype});
    const result = mapLeaves(work.result, isSlots, slots => engine().makeTensorFromTensorInfo(backend.tensorInfoOf(operandOf(slots))));
    // All new values are held first, because one variable may take what another is giving up.
    const updates = [...work.variablesWritten].map(([variable, slots]) => ({variable, data: operandOf(slots)}));
    const held = updates.map(({data}) => backend.handles.create(data));
    for (const {variable, data} of updates) {
      if (!variable.isDisposed) assign(backend, variable, data);
    }
    for (const handle of held) backend.disposeData(handle);
    countSteps(work.optimizerSteps, 1);
    return result;
  }

  dispose(): void {
    const {graph} = this.backend;
    for (const value of this.work.constants.values()) graph.releaseFromCapture(value);
    graph.runtime.pool.trimAfterDisposal();
  }
}
