/** The entry point `/ort` in Node, over Dawn, where a model may also be a path. */
import {provide} from '../ort/providers';
import {FILES_AND_NETWORK} from './file_access';
import './platform';

export {InferenceSession, Tensor} from 'onnxruntime-common';
export {env} from '../ort/env';

provide(FILES_AND_NETWORK);
