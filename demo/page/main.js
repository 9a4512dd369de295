/** The benchmark page. It loads no TF.js: that runs in workers. */
import {canRace, findAdapter} from './adapter.js';
import {showAdapter} from './adapter_view.js';
import {byId, ignoreRepeatedPresses} from './dom.js';
import {setUpLiveView} from './live_section.js';
import {setUpOwnModel} from './own_section.js';
import {setUpRace} from './race_section.js';
import {showKeptRace} from './race_view.js';
import {setUpSelfTest} from './self_test_section.js';
import {setUpText} from './text_section.js';

async function main() {
  if (location.protocol === 'file:') throw new Error('browsers run no workers from a file. Serve this folder, as npm run demo does.');
  const adapter = await findAdapter();
  showAdapter(adapter);
  ignoreRepeatedPresses();
  setUpOwnModel(adapter);
  byId('own-form').querySelector('button.primary').disabled = !canRace(adapter);
  setUpText(adapter);
  setUpSelfTest(adapter);
  const loading = Promise.all([setUpRace(adapter), setUpLiveView(adapter)]);
  for (const id of ['race-results', 'own-results']) showKeptRace(byId(id));
  await loading;
}

main().catch(error => byId('notice').append(` The page did not start: ${error.message}`));
