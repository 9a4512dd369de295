/** The entry point `/ort` in Node, over Dawn, where a model may also be a path. */
import {provide} from '../ort/providers';
import {FILES_AND_NETWORK} from './file_access';
import './platform';

export {env, InferenceSession, Tensor} from 'onnxruntime-common';

provide(FILES_AND_NETWORK);
