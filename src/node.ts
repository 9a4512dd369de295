/** The same API as index.ts, over Dawn and with models on disk. This file and node/ are all that knows Node. */
import {io} from '@tensorflow/tfjs-core';
import {registerFileSystem} from './node/model_files/index';
import './node/platform';

export * from './index';
export {fileSystem, registerFileSystem} from './node/model_files/index';

registerFileSystem({io});
