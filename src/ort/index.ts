/** The entry point `/ort`. */
import {OVER_THE_NETWORK} from '../onnx/file/network_access';
import {provide} from './providers';

export {InferenceSession, Tensor} from 'onnxruntime-common';
export {env} from './env';

provide(OVER_THE_NETWORK);
