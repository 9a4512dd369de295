/** A session's inputs and outputs as its file declares them, for an onnxruntime that is too old to tell. */
import {TensorProto_DataType as Code, type ValueInfoProto} from 'onnx-buf';
import type {InferenceSession} from 'onnxruntime-common';
import type {ElementType} from '../../onnx/file/element_types';
import {declaredDims} from '../../onnx/lowering/signature';
import {portOf} from '../options';

/** Empty for the .ort format, which gives no `infos`. */
export function declaredMetadata(
    names: readonly string[], infos: readonly ValueInfoProto[]|undefined,
    options: InferenceSession.SessionOptions): InferenceSession.ValueMetadata[] {
  return infos === undefined ? [] : names.map(name => {
    const info = infos.find(each => each.name === name);
    const kind = info?.type?.value;
    if (info === undefined || kind?.case !== 'tensorType') return {name, isTensor: false};
    // Only its name counts here, and this engine has no ElementType for strings.
    const type = {name: Code[kind.value.elemType].toLowerCase()} as ElementType;
    return portOf({name, type, dims: declaredDims(info)}, options).metadata;
  });
}
