/** All of tfjs-core's own specs, on this backend. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import '@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {setTestEnvs} from '@tensorflow/tfjs-core/dist/jasmine_util';
import {auditReadBacks} from './read_back_audit.js';
import {watchDevice} from './run_checks.js';

setTestEnvs([{name: 'webgpu-custom', backendName: 'webgpu-custom', flags: globalThis.testOptions.flags, isDataSync: true}]);

if (globalThis.testOptions.grep === undefined) auditReadBacks();

beforeEach(() => {
  const backend = tf.engine().registry['webgpu-custom'];
  if (backend !== undefined) watchDevice(backend.device);
});

require('@tensorflow/tfjs-core/dist/tests');
