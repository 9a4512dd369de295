/** Importing this module makes backends start on Dawn. */
import {setPlatform} from '../backend/devices';
import {dawnLanguageFeatures, requestDawnAdapter} from './dawn_adapter';
import {DawnSyncReader} from './dawn_sync_reader';
import {finishBeforeExit} from './exit';

setPlatform({
  requestAdapter: requestDawnAdapter,
  languageFeatures: dawnLanguageFeatures,
  createSyncReader: device => DawnSyncReader.create(device),
  onOpen: finishBeforeExit,
});
