/** The entry point `/onnx` in Node, where a model may also be a path or a file URL. */
import '../index';
import type {OnnxLoadOptions, OnnxModel} from '../onnx/index';
import {load, type OnnxSource} from '../onnx/load';
import {FILES_AND_NETWORK} from './file_access';

export type {OnnxExecuteOptions, OnnxLoadOptions, OnnxModel, OnnxTensorInfo} from '../onnx/index';

/** Loads a model from a URL, a path or its bytes. Its weights go to the active backend. */
export function loadOnnxModel(source: OnnxSource, options?: OnnxLoadOptions): Promise<OnnxModel> {
  return load(FILES_AND_NETWORK, source, options);
}
