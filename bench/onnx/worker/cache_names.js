/** How exporters name a decoder's caches, and the states of its other layers. */
import {fromBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema} from 'onnx-buf';

export const isPast = ({name}) => /^past[._]/.test(name);
export const presentOf = past => past.replace(/^past(_key_values)?/, 'present');

/** onnxruntime must be told which outputs stay on the GPU before it loads the file. */
export function cacheOutputsOf(bytes) {
  return (fromBinary(ModelProtoSchema, bytes).graph?.input ?? []).filter(isPast).map(({name}) => presentOf(name));
}
