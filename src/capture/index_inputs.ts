/** A gather checks indices that have a host copy, as the tokens of an embedding do. A replay does not, unless it is told where they are. */
import type {Tensor} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {isMeaning} from '../compiler/operation';
import type {Operand} from '../graph/operand';
import type {NumericArray, Value} from '../graph/value';

/** Some or all of the numbers in this input index an axis of `limit` elements. */
export interface IndexInput {
  readonly input: number;
  readonly limit: number;
}

/** An ONNX gather adds the axis's size to the indices that are negative. */
function passesIndicesOn({operation, inputs}: Value): boolean {
  return operation?.kind === 'view' || (operation?.kind === 'elementwise' && (inputs.length === 1 || operation.name === 'Add'));
}

function sourceOf(indices: Value): Value {
  let source = indices;
  while (passesIndicesOn(source)) source = source.inputs[0];
  return source;
}

export function indexInputsOf(values: readonly Value[], inputs: readonly (Operand|null)[]): IndexInput[] {
  const limits = new Map<number, number>();
  for (const {operation, inputs: [, indices]} of values) {
    if (!isMeaning(operation, 'gather')) continue;
    const source = sourceOf(indices);
    const input = inputs.findIndex(data => data?.value === source);
    if (input >= 0) limits.set(input, Math.min(limits.get(input) ?? Infinity, ...operation.attrs.limits));
  }
  return [...limits].map(([input, limit]) => ({input, limit}));
}

export function hasBadIndex({handles}: WebGPUCustomBackend, indexInputs: readonly IndexInput[], inputs: readonly Tensor[]): boolean {
  return indexInputs.some(({input, limit}) =>
      (handles.get(inputs[input].dataId).value.host as NumericArray|null)?.some(index => !(index >= 0 && index < limit)));
}
