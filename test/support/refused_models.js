/** Sound models that this engine refuses, and that onnxruntime runs. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, TensorProto_DataLocation as Location} from 'onnx-buf';
import {data, modelBytes, node} from './onnx_models.js';

/** y = x * [2, 3]. scaled.ort is this model, converted by onnxruntime. */
export const OWN = {
  nodes: [node('Mul', ['x', 'w'], 'y')], inputs: {x: {type: 'float32', shape: ['batch', 2]}}, weights: {w: data('float32', [2, 3])},
};

/** `edit` may put plain objects in the model. */
export function edited(bytes, edit) {
  const model = fromBinary(ModelProtoSchema, bytes);
  edit(model);
  const plain = value => Array.isArray(value) ? value.map(plain) : value?.constructor !== Object ? value :
      Object.fromEntries(Object.entries(value).filter(([key]) => key !== '$typeName').map(([key, each]) => [key, plain(each)]));
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, plain(model)));
}

/** Adds the output `refused`, from an operator of `ai.onnx.ml`. */
export function withRefusedNode(bytes) {
  return edited(bytes, ({graph, opsetImport}) => {
    opsetImport.push({domain: 'ai.onnx.ml', version: 1n});
    graph.node.push(node('Constant', [], 'plain', {value: data('float32', [1])}),
        node('Binarizer', ['plain'], 'refused', {}, {domain: 'ai.onnx.ml'}));
    graph.output.push({name: 'refused'});
  });
}

export const REFUSED = withRefusedNode(modelBytes(OWN));

/** Returns the model, and the file that has its first weight after four bytes. */
export function withExternalWeights(bytes, location = 'w.bin') {
  let file;
  const model = edited(bytes, ({graph: {initializer: [weight]}}) => {
    file = Uint8Array.of(0, 0, 0, 0, ...weight.rawData);
    const externalData = Object.entries({location, offset: '4', length: `${weight.rawData.length}`}).map(([key, value]) => ({key, value}));
    Object.assign(weight, {rawData: new Uint8Array(0), dataLocation: Location.EXTERNAL, externalData});
  });
  return [model, file];
}
