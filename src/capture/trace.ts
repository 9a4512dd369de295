/** Runs a function on placeholders, which have no data, to learn what it would compute. Variables end as they began. */
import {engine, OP_SCOPE_SUFFIX, type Optimizer, type Tensor, type TensorInfo, tidy, Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {countOfVariablesMade, type RecurrentLayer, withMathRandom} from '../backend/patches';
import type {NodeList} from '../compiler/node';
import type {Graph} from '../graph/graph';
import {Lineage} from '../graph/lineage';
import type {Operand} from '../graph/operand';
import {Snapshot} from '../graph/snapshot';
import {Value} from '../graph/value';
import type {Plan} from '../runtime/plan';
import {isTensor, leavesOf, mapLeaves} from './containers';
import {type InputAssertion, inputAssertionsIn} from './input_assertions';
import {assign, Journal} from './journal';

const DRAWS_ON_HOST = 'it draws random numbers in JavaScript, and a replay would repeat them. Import dropout, randomUniform, ' +
    'randomNormal or truncatedNormal from tfjs-backend-webgpu-custom in place of TF.js\'s';

/** A call of a user's function, with the tensors of its arguments as a flat list, each once. */
export interface Call {
  readonly inputs: readonly Tensor[];
  /** Calls the function with other tensors in the places of `inputs`. */
  run(inputs: readonly Tensor[]): unknown;
  /** Whether a replay returns an input, a tensor from outside, or one tensor twice, where the function does. Otherwise each is new. */
  readonly keepsIdentity?: boolean;
}

/** A tensor as the slots that its parts have in a plan. */
export class TensorSlots {
  /** For a result that is no new tensor: the index of the input that it is, or the tensor from outside. */
  origin: number|Tensor|null = null;

  constructor(
      readonly real: number, readonly imag: number|null, readonly shape: readonly number[], readonly dtype: Operand['dtype']) {}
}

/** What a stateful layer starts from, and what it is left with. */
export interface StateSlots {
  readonly layer: RecurrentLayer;
  readonly before: readonly TensorSlots[];
  readonly after: readonly TensorSlots[];
}

export interface Trace {
  readonly plan: Plan;
  /** Does the same with fewer fusions, and with shaders that eager calls have compiled, where `plan` would have to wait. */
  readonly interimPlan: Plan|null;
  /** What they were planned from, where tuning may yet find a faster plan. */
  readonly list: NodeList|null;
  readonly lineage: Lineage|null;
  readonly inputAssertions: readonly InputAssertion[];
  readonly signature: readonly number[];
  /** The size and dtype of each slot. */
  readonly slots: readonly Pick<Value, 'size'|'dtype'>[];
  /** What the function made from JavaScript data or found outside itself, such as weights. Held until `disposeTrace`. */
  readonly constants: ReadonlyMap<number, Value>;
  /** Null for a variable, which is among the variables. */
  readonly inputs: readonly (TensorSlots|null)[];
  readonly variablesRead: ReadonlyMap<Variable, TensorSlots>;
  readonly variablesWritten: ReadonlyMap<Variable, TensorSlots>;
  /** An op may take only the shape of one, as `onesLike` does, and not read it. */
  readonly variablesGivenToOps: readonly Variable[];
  readonly states: readonly StateSlots[];
  readonly optimizerSteps: readonly Optimizer[];
  readonly takesGradients: boolean;
  /** Every data id that the function used, with the tensors of it that ops were given, and null if it was read. */
  readonly used: ReadonlyMap<object, ReadonlySet<TensorInfo|null>>;
  /** What the function returned, with TensorSlots in place of tensors. */
  readonly result: unknown;
}

/** Says that a function does something that a replay cannot repeat. */
export class Refusal extends Error {
  constructor(readonly reason: string) {
    super(`capture cannot replay this function: ${reason}.`);
  }
}

export function refuse(reason: string): never {
  throw new Refusal(reason);
}

export function disposeTrace({graph}: WebGPUCustomBackend, {constants}: Trace): void {
  for (const value of constants.values()) graph.releaseFromCapture(value);
  graph.runtime.pool.trimAfterDisposal();
}

export function trace(backend: WebGPUCustomBackend, call: Call): Trace {
  const {graph} = backend;
  // This also moves inputs from other backends here.
  const operands = call.inputs.map(input => backend.operandOf(input));
  graph.computeAll();
  graph.runtime.submitWhenCompiled();
  const tracer = new Tracer(backend);
  const journal = new Journal(backend, state => tracer.placeholderFor(state));
  let traced: Trace;
  let overwrites: boolean;
  let escapes: boolean;
  graph.recorder = tracer;
  try {
    traced = tracer.record(call, operands, journal);
    overwrites = journal.changedTensors;
  } finally {
    graph.recorder = null;
    journal.end();
    escapes = tracer.end();
  }
  if (!overwrites && !escapes) return traced;
  disposeTrace(backend, traced);
  return refuse(overwrites ? 'a custom program overwrites a tensor from outside, and a replay would not' :
                             'it keeps a tensor that it computed outside a variable, and a replay would not update that');
}

function partsOf({value, imag}: Operand): Value[] {
  return imag === null ? [value] : [value, imag];
}

/** A longer plan with no shader compiled is of a function that has never run, so no other plan of it is ready either. */
const MAX_STEPS_OF_WHOLLY_NEW_PLAN = 8;

function interimPlanFor({plans, runtime}: Graph, snapshot: Snapshot, best: Plan): Plan|null {
  const missing = runtime.countUncompiled(best);
  if (missing === 0 || runtime.warmUps > 0 || (missing === best.steps.length && missing > MAX_STEPS_OF_WHOLLY_NEW_PLAN)) return null;
  const interim = plans.planFor(snapshot, 'eager');
  return runtime.countUncompiled(interim) * 2 <= missing ? interim : null;
}

class Tracer {
  /** Kept in case the function catches it. */
  private refusal: Refusal|null = null;
  /** The real value behind each placeholder. */
  private readonly placeholders = new Map<Value, Value>();
  private readonly used = new Map<object, Set<TensorInfo|null>>();

  constructor(private readonly backend: WebGPUCustomBackend) {}

  refuse(reason: string): never {
    throw this.refusal = new Refusal(reason);
  }

  notice(dataId: object, tensor: TensorInfo|null): void {
    this.used.set(dataId, (this.used.get(dataId) ?? new Set()).add(tensor));
  }

  record(call: Call, operands: readonly Operand[], journal: Journal): Trace {
    const {backend} = this;
    const inputs = operands.map((data, i) => call.inputs[i] instanceof Variable ? null : this.placeholderFor(data));
    const variables = new Map(journal.variables.map(variable => [variable, this.placeholderFor(backend.operandOf(variable))]));
    for (const [variable, data] of variables) assign(backend, variable, data);
    // What the variables held is not the function's doing, and a replay that frees it has lost nothing.
    this.used.clear();
    const variablesMade = countOfVariablesMade();
    const {nextTapeNodeId} = engine().state;
    let traced!: Trace;
    tidy(() => {
      const tensors = inputs.map((data, i) => data === null ? call.inputs[i] : backend.tensorOf(data));
      // Comparing two traces is not enough: both could draw the same small mask by chance.
      // The seed that tf.multinomial draws for itself goes only to its kernel, which takes NaN for a fresh one in each replay.
      const draw = (): number => engine().state.activeScope.name === `multinomial${OP_SCOPE_SUFFIX}` ? NaN : this.refuse(DRAWS_ON_HOST);
      const result = withMathRandom(draw, () => call.run(tensors));
      if (this.refusal !== null) throw this.refusal;
      if (countOfVariablesMade() > variablesMade) refuse('it creates a variable on every call');
      const takesGradients = engine().state.nextTapeNodeId > nextTapeNodeId;
      const {track} = engine().state.activeScope;
      const originOf = (tensor: Tensor): TensorSlots['origin'] =>
          tensors.includes(tensor) ? tensors.indexOf(tensor) : track.includes(tensor) ? null : tensor;
      const variablesGivenToOps = [...this.used.values()].flatMap(users => [...users]).filter(user => user instanceof Variable);
      const planned = this.plan(result, inputs, variables, journal.statesGiven, call.keepsIdentity ? originOf : null);
      traced = {...planned, optimizerSteps: journal.optimizerSteps, takesGradients, variablesGivenToOps, used: this.used};
      for (const value of traced.constants.values()) backend.graph.holdForCapture(value);
    });
    return traced;
  }

  /** Gives placeholders that are still in use their data, so that nothing is left broken. Returns whether there were any. */
  end(): boolean {
    const {graph} = this.backend;
    let escapes = false;
    for (const [placeholder, real] of this.placeholders) {
      if (placeholder.holders > 0 || placeholder.users > 0) {
        escapes = true;
        placeholder.host = real.host;
        placeholder.buffer = real.buffer;
        placeholder.verdict = real.verdict;
        if (real.buffer !== null) real.buffer.references++;
      }
      graph.release(real);
    }
    return escapes;
  }

  placeholderFor(data: Operand): Operand {
    const stand = (real: Value): Value => {
      const placeholder = new Value(real.size, real.dtype);
      this.backend.graph.hold(real);
      this.placeholders.set(placeholder, real);
      return placeholder;
    };
    return {...data, value: stand(data.value), imag: data.imag === null ? null : stand(data.imag)};
  }

  private plan(
      returned: unknown, inputs: readonly (Operand|null)[], variables: ReadonlyMap<Variable, Operand>,
      statesGiven: Journal['statesGiven'], originOf: ((tensor: Tensor) => TensorSlots['origin'])|null):
      Omit<Trace, 'optimizerSteps'|'takesGradients'|'variablesGivenToOps'|'used'> {
    const {backend} = this;
    const written = [...variables].filter(([variable]) => !variable.isDisposed)
        .map(([variable, before]) => ({variable, before, after: backend.operandOf(variable)}))
        .filter(({before, after}) => before.value !== after.value || before.imag !== after.imag);
    const statesLeft = [...statesGiven.keys()].map(layer => layer.states_ ?? refuse('it removes the states of a layer'));
    const results = leavesOf([returned, statesLeft], isTensor).map(tensor => backend.operandOf(tensor));
    const snapshot = new Snapshot([...written.map(({after}) => after), ...results].flatMap(partsOf), true);
    const lineage = Lineage.of(snapshot.values);
    const plan = backend.graph.plans.planFor(snapshot, 'replayed');
    const interimPlan = interimPlanFor(backend.graph, snapshot, plan);

    const slotOf = new Map(snapshot.values.map((value, slot) => [value, slot]));
    const slotFor = (value: Value): number => slotOf.get(value) ?? slotOf.set(value, slotOf.size).size - 1;
    const slotsOf = ({value, imag, shape, dtype}: Operand): TensorSlots =>
        new TensorSlots(slotFor(value), imag === null ? null : slotFor(imag), shape, dtype);
    const slotsOfTensor = (tensor: Tensor): TensorSlots => slotsOf(backend.operandOf(tensor));
    const distinct = new Map<Tensor, TensorSlots>();
    const result = mapLeaves(returned, isTensor, originOf === null ? slotsOfTensor : tensor => {
      if (!distinct.has(tensor)) distinct.set(tensor, Object.assign(slotsOfTensor(tensor), {origin: originOf(tensor)}));
      return distinct.get(tensor);
    });
    const states = [...statesGiven].map(([layer, given], i) =>
        ({layer, before: given.map(slotsOf), after: statesLeft[i].map(slotsOfTensor)}));
    const variablesWritten = new Map(written.map(({variable, after}) => [variable, slotsOf(after)]));
    const read = [...variables].filter(([, data]) => partsOf(data).some(part => slotOf.has(part)));
    const variablesRead = new Map(read.map(([variable, data]) => [variable, slotsOf(data)]));
    const inputSlots = inputs.map(data => data === null ? null : slotsOf(data));
    const values = [...slotOf.keys()];
    const constants = new Map([...values.entries()].filter(([, value]) => value.operation === null && !this.placeholders.has(value)));
    const slots = values.map(({size, dtype}) => ({size, dtype}));
    const {signature} = snapshot;
    return {
      plan, interimPlan, signature, slots, constants, inputs: inputSlots, variablesRead, variablesWritten, states, result, lineage,
      list: plan.tunedOps.length > 0 ? snapshot.describe() : null,
      inputAssertions: written.length > 0 ? inputAssertionsIn(snapshot.values, inputs) : [],
    };
  }
}
