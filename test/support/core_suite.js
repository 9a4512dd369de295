/** All of tfjs-core's own specs, on this backend. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import '@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {setTestEnvs} from '@tensorflow/tfjs-core/dist/jasmine_util';
import {auditReadBacks} from './read_back_audit.js';
import {watchDevice} from './run_checks.js';

const {grep} = globalThis.testOptions;
const flagSets = [globalThis.testOptions.flags].flat();
const testEnv = {name: 'webgpu-custom', backendName: 'webgpu-custom', flags: {}, isDataSync: true};
setTestEnvs([testEnv]);

beforeEach(() => {
  const backend = tf.engine().registry['webgpu-custom'];
  if (backend !== undefined) watchDevice(backend.device);
});

/** Core declares its suites as it loads, which happens once. Returns a function that declares them. */
function loadSuites() {
  const {describe} = globalThis;
  const suites = [];
  globalThis.describe = (...suite) => suites.push(suite);
  require('@tensorflow/tfjs-core/dist/tests');
  globalThis.describe = describe;
  return () => suites.forEach(suite => describe(...suite));
}

const declareSuites = loadSuites();

// The sets of flags share a process, so that a shader is compiled once.
for (const flags of flagSets) {
  describe(flagSets.length === 1 ? '' : `with flags ${JSON.stringify(flags)}:`, () => {
    beforeAll(() => {
      testEnv.flags = flags;
      tf.env().setFlags({...flags, IS_TEST: true});
    });
    if (grep === undefined) auditReadBacks();
    declareSuites();
  });
}
