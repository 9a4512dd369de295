/** Answers the driver's calls in a process of Node. Its argument is the folder of the models. */
import {readFileSync} from 'node:fs';
import {Session} from 'node:inspector';
import {join} from 'node:path';
import {loadGraphModelSync} from '@tensorflow/tfjs-converter';
import {startEngine} from '../engines.js';
import {makeTasks} from './tasks.js';

const SAMPLING_MICROSECONDS = 200;

function loadModel(name) {
  const read = file => readFileSync(join(process.argv[2], file));
  const json = JSON.parse(read(`${name}.json`));
  return loadGraphModelSync([json, new Uint8Array(Buffer.concat(json.weightsManifest.flatMap(group => group.paths).map(read))).buffer]);
}

const profiles = [];

function collectProfiles() {
  const session = new Session();
  session.connect();
  session.on('Profiler.consoleProfileFinished', ({params}) => profiles.push(params));
  session.post('Profiler.enable');
  session.post('Profiler.setSamplingInterval', {interval: SAMPLING_MICROSECONDS});
  return session;
}

const tasks = makeTasks({startEngine, loadModel});
process.on('message', async ({task, options}) => {
  const inspector = options?.isProfiled ? collectProfiles() : undefined;
  try {
    process.send({value: await tasks[task](options), profiles: profiles.splice(0)});
  } catch (error) {
    process.send({failure: error.message});
  }
  inspector?.disconnect();
});
process.on('disconnect', () => process.exit());
