/** The same API as index.ts, over Dawn. This file and node/ are all that knows Node. */
import {setPlatform} from './backend/register';
import {dawnLanguageFeatures, requestDawnAdapter} from './node/dawn_adapter';
import {DawnSyncReader} from './node/dawn_sync_reader';
import {finishBeforeExit} from './node/exit';

export * from './index';

setPlatform({
  requestAdapter: requestDawnAdapter,
  languageFeatures: dawnLanguageFeatures,
  createSyncReader: device => DawnSyncReader.create(device),
  onOpen: finishBeforeExit,
});
