/** The entry point `/ort`. */
import {OVER_THE_NETWORK} from '../onnx/file/network_access';
import {provide} from './providers';

export {env, InferenceSession, Tensor} from 'onnxruntime-common';

provide(OVER_THE_NETWORK);
