/** The entry point `/onnx`. */
import '../index';
import {OVER_THE_NETWORK} from './file/network_access';
import {load, type OnnxLoadOptions, type OnnxSource} from './load';
import type {OnnxModel} from './model';

export type {OnnxLoadOptions} from './load';
export type {OnnxExecuteOptions, OnnxModel} from './model';
export type {OnnxTensorInfo} from './lowering/signature';

/** Loads a model from a URL or from its bytes. Its weights go to the active backend. */
export function loadOnnxModel(source: OnnxSource, options?: OnnxLoadOptions): Promise<OnnxModel> {
  return load(OVER_THE_NETWORK, source, options);
}
