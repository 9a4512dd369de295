/** The same API as index.ts, over Dawn. This file and node/ are all that knows Node. */
import './node/platform';

export * from './index';
