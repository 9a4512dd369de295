/** A function's GPU work as one plan, and its replay on new inputs. */
import {dispose, keep, type Tensor} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {announceUseOfStates, type CountingOptimizer} from '../backend/patches';
import {unlessTooLarge} from '../compiler/bind';
import {levelOf} from '../compiler/compiler';
import type {NodeList} from '../compiler/node';
import type {Operand} from '../graph/operand';
import type {Value} from '../graph/value';
import {refreshed} from '../ops/random';
import type {Plan} from '../runtime/plan';
import type {Assumptions} from './assumptions';
import {mapLeaves} from './containers';
import {throwIfOutOfRange} from './input_assertions';
import {assign} from './journal';
import type {Rate} from './optimizers';
import {disposeTrace, TensorSlots, type Trace} from './trace';

/** A constant of the trace that is a learning rate, or its negative. */
export interface RateUse {
  readonly slot: number;
  readonly rate: Rate;
  readonly sign: number;
}

export function isTensorSlots(item: unknown): item is TensorSlots {
  return item instanceof TensorSlots;
}

export class Recording {
  private plan: Plan;
  private interimPlan: Plan|null;
  private isRetuning = false;

  constructor(
      readonly backend: WebGPUCustomBackend, readonly trace: Trace, private readonly rateUses: readonly RateUse[],
      readonly assumptions: Assumptions) {
    this.plan = trace.plan;
    this.interimPlan = trace.interimPlan;
  }

  /** The plan to run now. Asking starts to compile the best one, which takes over once it is ready. */
  currentPlan(): Plan {
    const {backend: {graph: {runtime}}, plan} = this;
    const waits = runtime.warmUps > 0 || runtime.isTimed;
    if (this.interimPlan !== null && (waits || (runtime.isCompiled(plan) && runtime.canRun(plan)))) this.interimPlan = null;
    if (this.interimPlan === null && !this.isRetuning && runtime.choices.outdates(plan.tunedOps)) this.retune();
    return this.interimPlan ?? plan;
  }

  /** Makes replays wait for the shaders of the best plan. */
  dropInterimPlan(): void {
    this.interimPlan = null;
  }

  replay(inputs: readonly Tensor[]): unknown {
    const {backend, trace} = this;
    const {graph} = backend;
    for (const each of trace.inputAssertions) throwIfOutOfRange(each, backend.operandOf(inputs[each.input]).value);
    for (const {layer} of trace.states) announceUseOfStates(layer);
    const values = this.leavesFor(inputs);
    const rates = this.rateUses.map(({slot, rate, sign}) => values[slot] = graph.fromHost(Float32Array.of(sign * rate.current), 'float32'));
    for (const value of rates) graph.hold(value);
    const plan = this.currentPlan();
    const buffers = graph.run(plan, values, trace.lineage);
    graph.runtime.submitWhenCompiled();
    for (const slot of plan.outputs) values[slot] = graph.fromBuffer(buffers[slot], trace.slots[slot].size, trace.slots[slot].dtype);
    const operandOf = ({real, imag, shape, dtype}: TensorSlots): Operand =>
        ({value: values[real], imag: imag === null ? null : values[imag], shape, dtype});
    const made = new Map<TensorSlots, Tensor>();
    const result = mapLeaves(trace.result, isTensorSlots, slots => {
      const {origin} = slots;
      if (origin !== null) return typeof origin === 'number' ? inputs[origin] : origin;
      return made.get(slots) ?? made.set(slots, backend.tensorOf(operandOf(slots))).get(slots);
    });
    const oldStates = trace.states.map(({layer}) => layer.states_ as Tensor[]);
    for (const {layer, after} of trace.states) layer.states_ = after.map(slots => keep(backend.tensorOf(operandOf(slots))));
    // All new values are held first, because one variable may take what another is giving up.
    const updates = [...trace.variablesWritten].map(([variable, slots]) => ({variable, data: operandOf(slots)}));
    const held = updates.map(({data}) => backend.handles.create(data));
    for (const {variable, data} of updates) {
      if (!variable.isDisposed) assign(backend, variable, data);
    }
    for (const handle of held) backend.disposeData(handle);
    for (const states of oldStates) dispose(states);
    for (const value of rates) graph.release(value);
    for (const optimizer of trace.optimizerSteps) (optimizer as unknown as CountingOptimizer).incrementIterations();
    return result;
  }

  dispose(): void {
    disposeTrace(this.backend, this.trace);
  }

  /** Planning waits until this call's work is on the GPU. */
  private retune(): void {
    const {backend: {graph}, trace: {list}} = this;
    this.isRetuning = true;
    setTimeout(() => {
      const better = unlessTooLarge(() => graph.plans.currentCompiler().compile(list as NodeList, levelOf('replayed')).plan);
      if (better !== null) [this.interimPlan, this.plan, this.isRetuning] = [this.plan, better, false];
    });
  }

  /** The plan's leaves by slot, none of them pending. */
  private leavesFor(inputs: readonly Tensor[]): Value[] {
    const {backend, trace} = this;
    const values = new Array<Value>(trace.slots.length);
    const pending: Value[] = [];
    const bind = (tensor: Tensor, {real, imag}: TensorSlots): void => {
      const data = backend.operandOf(tensor);
      values[real] = data.value;
      if (data.value.operation !== null) pending.push(data.value);
      if (imag !== null) pending.push(values[imag] = data.imag as Value);
    };
    for (const [slot, value] of trace.constants) values[slot] = refreshed(backend.graph, value);
    trace.inputs.forEach((slots, i) => slots === null || bind(inputs[i], slots));
    for (const [variable, slots] of trace.variablesRead) bind(variable, slots);
    for (const {layer, before} of trace.states) layer.states_?.forEach((state, i) => bind(state, before[i]));
    if (pending.length > 0) backend.graph.computeFrontier(pending);
    return values;
  }
}
