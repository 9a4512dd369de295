/** The same API as index.ts, over Dawn. This file and node/ are all that knows Node. */
import {DawnSyncReader} from './node/dawn_sync_reader';
import {dawnLanguageFeatures, requestDawnAdapter} from './node/dawn_adapter';
import {finishBeforeExit} from './node/exit';
import {setPlatform} from './register';

export * from './index';

setPlatform({
  requestAdapter: requestDawnAdapter,
  languageFeatures: dawnLanguageFeatures,
  createSyncReader: device => DawnSyncReader.create(device),
  onOpen: finishBeforeExit,
});
