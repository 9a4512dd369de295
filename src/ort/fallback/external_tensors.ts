/** All the tensors of a model whose data is in other files. onnxruntime wants those that no output needs too. */
import {fromBinary, toBinary} from '@bufbuild/protobuf';
import {type GraphProto, ModelProtoSchema, type NodeProto, type TensorProto, TensorProto_DataLocation as Location} from 'onnx-buf';
import {check} from '../../onnx/errors';
import type {ModelFile} from '../../onnx/file/decode';
import {declaredBytes} from '../../onnx/file/tensor_data';

type Tensors = (TensorProto|undefined)[];

function tensorsOfNode({attribute}: NodeProto): Tensors {
  return attribute.flatMap(({t, tensors, sparseTensor: sparse, g}) =>
      [t, ...tensors, sparse?.values, sparse?.indices, ...g ? tensorsOf(g) : []]);
}

function tensorsOf({initializer, sparseInitializer, node}: GraphProto): Tensors {
  return [...initializer, ...sparseInitializer.flatMap(({values, indices}) => [values, indices]), ...node.flatMap(tensorsOfNode)];
}

export function externalTensorsOf({graph, functions}: Pick<ModelFile, 'graph'|'functions'>): TensorProto[] {
  return [...tensorsOf(graph), ...functions.flatMap(({node}) => node.flatMap(tensorsOfNode))]
      .filter((tensor): tensor is TensorProto => tensor?.dataLocation === Location.EXTERNAL);
}

export function placeOfData({name, externalData}: TensorProto): {location: string, offset: number, length?: number} {
  const entries = new Map(externalData.map(({key, value}) => [key, value]));
  const [offset, length] = ['offset', 'length'].map(key => Number(entries.get(key) ?? 0));
  check([offset, length].every(number => Number.isSafeInteger(number) && number >= 0), () =>
      `tensor '${name}': its external data has the offset ${offset} and the length ${length}`);
  return {location: entries.get('location') ?? '', offset, length: entries.has('length') ? length : undefined};
}

/** The model as one file, for an onnxruntime that has no option `externalData`. */
export function withDataInside(bytes: Uint8Array, files: ReadonlyMap<string, Uint8Array>): Uint8Array {
  const model = fromBinary(ModelProtoSchema, bytes);
  for (const tensor of externalTensorsOf({graph: model.graph as GraphProto, functions: model.functions})) {
    const {location, offset, length = declaredBytes(tensor)} = placeOfData(tensor);
    const rawData = files.get(location)?.subarray(offset, offset + length);
    Object.assign(tensor, {rawData, externalData: [], dataLocation: Location.DEFAULT});
  }
  return toBinary(ModelProtoSchema, model);
}
