/**
 * Kokoro takes the phase of a spectrum's real bins, which is pi or -pi by the sign of a rounding error, and that colours its sound.
 * This copy adds a little to the spectrum, so that every runtime finds the same phase.
 */
import {cpSync, mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, NodeProtoSchema, TensorProto_DataType as DataType, TensorProtoSchema} from 'onnx-buf';
import {KOKORO, KOKORO_SETTINGS, pathOf} from '../pretrained/files.js';

export const STEADY_KOKORO = 'steady/kokoro';

export function writeSteadyKokoro() {
  const model = fromBinary(ModelProtoSchema, readFileSync(pathOf(KOKORO, 'onnx/model.onnx')));
  const {node: nodes, initializer} = model.graph;
  const place = nodes.findIndex(({opType}) => opType === 'STFT');
  nodes.splice(place + 1, 0, create(NodeProtoSchema, {opType: 'Add', input: ['spectrum', 'little'], output: nodes[place].output}));
  nodes[place].output = ['spectrum'];
  initializer.push(create(TensorProtoSchema, {name: 'little', dataType: DataType.FLOAT, floatData: [1e-4]}));
  mkdirSync(pathOf(STEADY_KOKORO, 'onnx'), {recursive: true});
  for (const file of KOKORO_SETTINGS) cpSync(pathOf(KOKORO, file), pathOf(STEADY_KOKORO, file));
  writeFileSync(pathOf(STEADY_KOKORO, 'onnx/model.onnx'), toBinary(ModelProtoSchema, model));
}
