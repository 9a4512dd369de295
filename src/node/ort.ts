/** The entry point `/ort` in Node, over Dawn, where a model may also be a path. */
import {provide} from '../ort/providers';
import {FILES_AND_NETWORK} from './file_access';
import './platform';

export * from '../ort/api';
export * as default from '../ort/api';

provide(FILES_AND_NETWORK);
