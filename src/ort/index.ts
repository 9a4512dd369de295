/** The entry point `/ort`. */
import {OVER_THE_NETWORK} from '../onnx/file/network_access';
import {provide} from './providers';

export * from './api';
// arethetypeswrong does not look behind `export *`, and would take the default for the only export.
export {env} from './api';
export * as default from './api';

provide(OVER_THE_NETWORK);
