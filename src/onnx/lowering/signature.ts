/** A model's inputs and outputs, and the check of the tensors that it is given. */
import {Tensor} from '@tensorflow/tfjs-core';
import type {GraphProto, TypeProto_Tensor, ValueInfoProto} from 'onnx-buf';
import {check, checkSupported, shapeText, someOf, within} from '../errors';
import {type ElementType, elementType} from '../file/element_types';
import {initializersOf} from '../file/sparse';
import {headSizesIn} from './head_sizes';

export interface OnnxTensorInfo {
  readonly name: string;
  /** -1 stands for a dynamic size. Null if the model does not give the rank. */
  readonly shape: readonly number[]|null;
  readonly dtype: 'float32'|'int32'|'bool';
}

/** A size, the name of a dynamic one, or '' for a dynamic one with no name. Null if the rank is not declared. */
type Dims = readonly (number|string)[]|null;

/** An input or output in ONNX's own terms. */
export interface DeclaredTensor {
  readonly name: string;
  readonly type: ElementType;
  readonly dims: Dims;
}

export interface Signature {
  readonly inputs: readonly OnnxTensorInfo[];
  readonly declaredInputs: readonly DeclaredTensor[];
  /** Their types follow from the nodes. Tools that add an output to a model often declare only its name. */
  readonly outputs: readonly (Omit<OnnxTensorInfo, 'dtype'> & {readonly dims: Dims})[];
}

function tensorTypeOf({name, type}: ValueInfoProto): TypeProto_Tensor|undefined {
  const kind = type?.value;
  if (kind?.case === undefined) return undefined;
  checkSupported(kind.case === 'tensorType', () => `'${name}': inputs and outputs must be tensors, not ${kind.case}`);
  return kind.value;
}

export function declaredDims({type}: ValueInfoProto): Dims {
  return type?.value.case !== 'tensorType' ? null : type.value.value.shape?.dim.map(({value}) =>
      value.case === 'dimValue' && value.value >= 0n ? Number(value.value) : value.case === 'dimParam' ? value.value : '') ?? null;
}

export function shapeFrom(dims: Dims): number[]|null {
  return dims?.map(size => typeof size === 'number' ? size : -1) ?? null;
}

type HeadSizes = ReadonlyMap<string, number>;

function dimsWithHeadSize(info: ValueInfoProto, headSizes: HeadSizes): Dims {
  const [dims, size] = [declaredDims(info), headSizes.get(info.name)];
  return size !== undefined && dims?.length === 4 && typeof dims[3] === 'string' ? [...dims.slice(0, 3), size] : dims;
}

function describeInput(input: ValueInfoProto, headSizes: HeadSizes): DeclaredTensor {
  const code = tensorTypeOf(input)?.elemType;
  check(code !== undefined, () => `the input '${input.name}' has no type`);
  return {name: input.name, type: within(`'${input.name}'`, () => elementType(code)), dims: dimsWithHeadSize(input, headSizes)};
}

function describeOutput(output: ValueInfoProto, headSizes: HeadSizes): Signature['outputs'][number] {
  const dims = tensorTypeOf(output) === undefined ? null : dimsWithHeadSize(output, headSizes);
  return {name: output.name, shape: shapeFrom(dims), dims};
}

export function signatureOf(graph: GraphProto): Signature {
  check(graph.output.length > 0, () => 'its graph has no outputs');
  // Older exporters list every weight as an input too.
  const weights = new Set(initializersOf(graph).map(({name}) => name));
  const headSizes = headSizesIn(graph);
  const declaredInputs = graph.input.filter(({name}) => !weights.has(name)).map(input => describeInput(input, headSizes));
  return {
    inputs: declaredInputs.map(({name, type, dims}) => ({name, shape: shapeFrom(dims), dtype: type.dtype})),
    declaredInputs,
    // An output may be listed twice.
    outputs: [...new Map(graph.output.map(output => [output.name, output])).values()].map(output => describeOutput(output, headSizes)),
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
  const keys = Object.keys(given);
  const unknown = keys.length === inputs.length ? undefined : keys.find(key => !inputs.some(({name}) => name === key));
  check(unknown === undefined, () => `it has no input '${unknown}', only ${names()}`);
  return tensors;
}
