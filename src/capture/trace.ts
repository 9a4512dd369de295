/** Runs a function on placeholders, which have no data, to learn what it would compute. Variables end as they began. */
import {clone, engine, type Optimizer, type Tensor, tidy, type Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend';
import type {Operand} from '../graph/operand';
import {Snapshot} from '../graph/snapshot';
import {Value} from '../graph/value';
import {isTensor, mapLeaves} from './containers';
import {Recording, Slots} from './recording';
import {assign, VariableJournal} from './variables';

export type Traceable = (...inputs: Tensor[]) => unknown;

export function refuse(cause: string): never {
  throw new Error(`capture cannot replay this function: ${cause}.`);
}

/** Runs `fn` once on real data, so that it can make its variables and caches, such as an optimizer's slots. */
export function rehearse(backend: WebGPUCustomBackend, fn: Traceable, inputs: readonly Tensor[]): void {
  const journal = new VariableJournal(backend);
  try {
    tidy(() => {
      // Clones, because it may dispose its inputs.
      const result = fn(...inputs.map(input => clone(input)));
      if (!(result instanceof Promise)) return;
      // It goes on with tensors that are about to be disposed, and the refusal is the error to show.
      result.catch(() => undefined);
      refuse('it is asynchronous');
    });
  } finally {
    journal.restore();
  }
}

/** Core seeds every unseeded random op from Math.random. Two traces could draw the same small mask by chance. */
function refusingRandomness<T>(work: () => T): T {
  const {random} = Math;
  Math.random = () => refuse('it draws random numbers in JavaScript, as dropout does, and a replay would repeat them');
  try {
    return work();
  } finally {
    Math.random = random;
  }
}

export function trace(backend: WebGPUCustomBackend, fn: Traceable, inputs: readonly Tensor[]): Recording {
  const {graph} = backend;
  const operands = inputs.map(input => backend.operandOf(input));
  graph.computeAll();
  graph.runtime.submitWhenCompiled();
  const tracer = new Tracer(backend);
  const journal = new VariableJournal(backend);
  let recording: Recording;
  let escapes: boolean;
  graph.recorder = {refuse};
  try {
    recording = tracer.record(fn, operands, journal);
  } finally {
    graph.recorder = null;
    journal.restore();
    escapes = tracer.end();
  }
  if (escapes) {
    recording.dispose();
    refuse('it keeps a tensor that it computed outside a variable, and a replay would not update that');
  }
  return recording;
}

function partsOf({value, imag}: Operand): Value[] {
  return imag === null ? [value] : [value, imag];
}

class Tracer {
  /** The real value behind each placeholder. */
  private readonly placeholders = new Map<Value, Value>();

  constructor(private readonly backend: WebGPUCustomBackend) {}

  record(fn: Traceable, operands: readonly Operand[], journal: VariableJournal): Recording {
    const {backend} = this;
    const inputs = operands.map(data => this.placeholderFor(data));
    const variables = new Map(journal.variables.map(variable => [variable, this.placeholderFor(backend.operandOf(variable))]));
    for (const [variable, data] of variables) assign(backend, variable, data);
    const known = journal.size;
    let recording!: Recording;
    tidy(() => {
      const result = refusingRandomness(() => fn(...inputs.map(data => engine().makeTensorFromTensorInfo(backend.tensorInfoOf(data)))));
      if (journal.size > known) refuse('it creates a variable on every call');
      recording = this.plan(result, inputs, variables, [...journal.optimizerSteps]);
    });
    return recording;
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
        if (real.buffer !== null) real.buffer.references++;
      }
      graph.release(real);
    }
    return escapes;
  }

  private placeholderFor(data: Operand): Operand {
    const stand = (real: Value): Value => {
      const placeholder = new Value(real.size, real.dtype);
      this.backend.graph.hold(real);
      this.placeholders.set(placeholder, real);
      return placeholder;
    };
    return {...data, value: stand(data.value), imag: data.imag === null ? null : stand(data.imag)};
  }

  private plan(
      returned: unknown, inputs: readonly Operand[], variables: ReadonlyMap<Variable, Operand>,
      optimizerSteps: readonly Optimizer[]): Recording {
    const {backend} = this;
    const written = [...variables].filter(([variable]) => !variable.isDisposed)
        .map(([variable, before]) => ({variable, before, after: backend.operandOf(variable)}))
        .filter(({before, after}) => before.value !== after.value || before.imag !== after.imag);
    const targets = written.flatMap(({after}) => partsOf(after));
    mapLeaves(returned, isTensor, tensor => targets.push(...partsOf(backend.operandOf(tensor))));
    const snapshot = new Snapshot(targets, true);
    const plan = backend.graph.plans.planFor(snapshot, 'replayed');

    const slotOf = new Map(snapshot.values.map((value, slot) => [value, slot]));
    const slotFor = (value: Value): number => slotOf.get(value) ?? slotOf.set(value, slotOf.size).size - 1;
    const slotsOf = ({value, imag, shape, dtype}: Operand): Slots =>
        new Slots(slotFor(value), imag === null ? null : slotFor(imag), shape, dtype);
    const result = mapLeaves(returned, isTensor, tensor => slotsOf(backend.operandOf(tensor)));
    const variablesWritten = new Map(written.map(({variable, after}) => [variable, slotsOf(after)]));
    const read = [...variables].filter(([, data]) => partsOf(data).some(part => slotOf.has(part)));
    const variablesRead = new Map(read.map(([variable, data]) => [variable, slotsOf(data)]));
    const inputSlots = inputs.map(slotsOf);
    const values = [...slotOf.keys()];
    const constants = new Map([...values.entries()].filter(([, value]) => value.operation === null && !this.placeholders.has(value)));
    const slots = values.map(({size, dtype}) => ({size, dtype}));
    const {signature} = snapshot;
    return new Recording(
        backend, {plan, signature, slots, constants, inputs: inputSlots, variablesRead, variablesWritten, optimizerSteps, result});
  }
}
