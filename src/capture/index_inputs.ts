/** A gather checks indices that have a host copy, as the tokens of an embedding do. A replay does not, unless it is told where they are. */
import type {Tensor} from '@tensorflow/tfjs-core';
import {sameNumbers} from '../arithmetic';
import type {WebGPUCustomBackend} from '../backend/backend';
import {isMeaning} from '../compiler/operation';
import type {Operand} from '../graph/operand';
import type {NumericArray, Value} from '../graph/value';
import type {ElementwiseName} from '../wgsl/elementwise_ops';

/** Some or all of the numbers in this input are indices, which must be at least `least` and below `limit`. */
export interface IndexInput {
  readonly input: number;
  readonly least: number;
  readonly limit: number;
}

interface GatheredInput extends IndexInput {
  /** Whether the numbers reach the gather unchanged, so that no bad index passes. */
  readonly isExact: boolean;
}

function operandsOf(value: Value|undefined, name: ElementwiseName): readonly (Value|undefined)[] {
  return value?.operation?.kind === 'elementwise' && value.operation.name === name ? value.inputs : [];
}

/** The host copy of a constant, which may have been broadcast. */
export function constantBehind(value: Value|undefined): NumericArray|null {
  return value?.operation?.kind === 'view' ? constantBehind(value.inputs[0]) : (value?.host ?? null) as NumericArray|null;
}

/** Whether this is `index + (index < 0) * limits`, as an ONNX gather makes of its indices. */
function wrapsNegatives(value: Value, limits: readonly number[]): boolean {
  const [index, offset] = operandsOf(value, 'Add');
  const [isNegative, sizes] = operandsOf(offset, 'Multiply');
  const [tested, zero] = operandsOf(operandsOf(isNegative, 'ToInt')[0], 'Less');
  return tested === index && zero?.host?.[0] === 0 && sameNumbers(constantBehind(sizes) ?? [], limits);
}

/** Null unless the value is a gather that takes its indices from an input. */
export function indexInputOf({operation, inputs: [, indices]}: Value, inputs: readonly (Operand|null)[]): GatheredInput|null {
  if (!isMeaning(operation, 'gather')) return null;
  const {limits} = operation.attrs;
  const limit = Math.min(...limits);
  let [source, least, isExact] = [indices, 0, true];
  for (; source.operation !== null; source = source.inputs[0]) {
    const step = source.operation;
    const isUnary = source.inputs.length === 1;
    if (wrapsNegatives(source, limits)) least = -limit;
    else if (step.kind === 'elementwise' && isUnary) isExact &&= step.name === 'ToInt';
    // A second input is what it pads with.
    else if (step.kind === 'view') isExact &&= isUnary;
    else return null;
  }
  const input = inputs.findIndex(data => data?.value === source);
  return input < 0 ? null : {input, least, limit, isExact};
}

/** The narrowest range of each input, since an unrolled loop gathers by one input many times. */
export function indexInputsOf(values: readonly Value[], inputs: readonly (Operand|null)[]): IndexInput[] {
  const ranges = new Map<number, IndexInput>();
  for (const value of values) {
    const found = indexInputOf(value, inputs);
    if (found === null) continue;
    const {least, limit} = ranges.get(found.input) ?? found;
    ranges.set(found.input, {input: found.input, least: Math.max(least, found.least), limit: Math.min(limit, found.limit)});
  }
  return [...ranges.values()];
}

export function hasBadIndex({handles}: WebGPUCustomBackend, indexInputs: readonly IndexInput[], inputs: readonly Tensor[]): boolean {
  return indexInputs.some(({input, least, limit}) =>
      (handles.get(inputs[input].dataId).value.host as NumericArray|null)?.some(index => !(index >= least && index < limit)));
}
