/** The benchmark page. It loads no TF.js: that runs in workers. */
import {findAdapter} from './adapter.js';
import {showAdapter} from './adapter_view.js';
import {byId} from './dom.js';
import {setUpLiveView} from './live_section.js';
import {setUpOwnModel} from './own_section.js';
import {setUpRace} from './race_section.js';
import {setUpSelfTest} from './self_test_section.js';

async function main() {
  if (location.protocol === 'file:') throw new Error('browsers run no workers from a file. Serve this folder, as npm run demo does.');
  const adapter = await findAdapter();
  showAdapter(adapter);
  setUpOwnModel(adapter);
  setUpSelfTest(adapter);
  await Promise.all([setUpRace(adapter), setUpLiveView(adapter)]);
}

main().catch(error => byId('notice').append(` The page did not start: ${error.message}`));
