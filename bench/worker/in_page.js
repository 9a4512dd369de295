/** Offers the tasks to the driver in a page of Chromium. */
import {startBrowserEngine} from '../browser_engine.js';
import {loadModel} from '../site_models.js';
import {whenPageIsReady} from './page_ready.js';
import {makeTasks} from './tasks.js';

async function startEngine(name, flags) {
  await whenPageIsReady();
  return startBrowserEngine(name, flags);
}

globalThis.benchTasks = makeTasks({startEngine, loadModel});
