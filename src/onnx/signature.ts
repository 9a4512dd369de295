/** A model's inputs and outputs, and the check of the tensors that it is given. */
import {Tensor} from '@tensorflow/tfjs-core';
import type {GraphProto, TypeProto_Tensor, ValueInfoProto} from 'onnx-buf';
import {check, shapeText, someOf, within} from './errors';
import {type ElementType, elementType} from './file/element_types';

export interface OnnxTensorInfo {
  readonly name: string;
  /** -1 stands for a dynamic size. Null if the model does not give the rank. */
  readonly shape: readonly number[]|null;
  readonly dtype: 'float32'|'int32'|'bool';
}

export interface Signature {
  readonly inputs: readonly OnnxTensorInfo[];
  /** Their dtypes follow from the nodes. Tools that add an output to a model often declare only its name. */
  readonly outputs: readonly Omit<OnnxTensorInfo, 'dtype'>[];
  /** Of the inputs, by name. */
  readonly types: ReadonlyMap<string, ElementType>;
}

function tensorTypeOf({name, type}: ValueInfoProto): TypeProto_Tensor|undefined {
  const kind = type?.value;
  if (kind?.case === undefined) return undefined;
  check(kind.case === 'tensorType', () => `'${name}': inputs and outputs must be tensors, not ${kind.case}`);
  return kind.value;
}

function shapeOf(info: ValueInfoProto): number[]|null {
  return tensorTypeOf(info)?.shape?.dim.map(({value}) => value.case === 'dimValue' && value.value >= 0n ? Number(value.value) : -1) ?? null;
}

function describe(input: ValueInfoProto): {info: OnnxTensorInfo, type: ElementType} {
  const code = tensorTypeOf(input)?.elemType;
  check(code !== undefined, () => `the input '${input.name}' has no type`);
  const type = within(`'${input.name}'`, () => elementType(code));
  return {info: {name: input.name, shape: shapeOf(input), dtype: type.dtype}, type};
}

export function signatureOf(graph: GraphProto): Signature {
  check(graph.output.length > 0, () => 'its graph has no outputs');
  // Older exporters list every weight as an input too.
  const weights = new Set(graph.initializer.map(({name}) => name));
  const inputs = graph.input.filter(({name}) => !weights.has(name)).map(describe);
  return {
    inputs: inputs.map(({info}) => info),
    // An output may be listed twice.
    outputs: [...new Map(graph.output.map(output => [output.name, output])).values()]
        .map(output => ({name: output.name, shape: shapeOf(output)})),
    types: new Map(inputs.map(({info, type}) => [info.name, type])),
  };
}

/** The given tensors in the order of `inputs`. */
export function checkedInputs(inputs: readonly OnnxTensorInfo[], given: Readonly<Record<string, Tensor>>): Tensor[] {
  const names = (): string => someOf(inputs.map(({name}) => `'${name}'`));
  check(typeof given === 'object' && given !== null && !(given instanceof Tensor) && !Array.isArray(given), () =>
      `it takes an object of tensors, by the names ${names()}`);
  const tensors = inputs.map(({name, shape, dtype}) => {
    check(Object.hasOwn(given, name), () =>
        `the input '${name}' is missing; it was given ${someOf(Object.keys(given).map(key => `'${key}'`)) || 'nothing'}`);
    const tensor = given[name];
    check(tensor instanceof Tensor, () => `the input '${name}' is not a tensor`);
    check(!tensor.isDisposed, () => `the input '${name}' is disposed`);
    check(tensor.dtype === dtype, () => `the input '${name}' must be ${dtype}, not ${tensor.dtype}`);
    check(shape === null || (shape.length === tensor.rank && shape.every((size, axis) => size < 0 || size === tensor.shape[axis])), () =>
        `the input '${name}' must have the shape ${shapeText(shape ?? [])}, not ${shapeText(tensor.shape)}`);
    return tensor;
  });
  const unknown = Object.keys(given).find(key => !inputs.some(({name}) => name === key));
  check(unknown === undefined, () => `it has no input '${unknown}', only ${names()}`);
  return tensors;
}
