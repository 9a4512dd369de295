/** Scenarios that need a process of their own, because they depend on what is loaded first. Prints its findings as JSON. */
import * as tf from '@tensorflow/tfjs-core';
import {requestDawnAdapter} from '../../src/node/dawn_adapter';
import {loadStock} from './stock.js';

const loadOurs = () => require('tfjs-backend-webgpu-custom/node');
const flagsOfStock = () => Object.fromEntries(Object.keys(tf.env().flagRegistry)
    .filter(name => /^WEBGPU_(?!CUSTOM)/.test(name)).map(name => [name, tf.env().get(name)]));
const compute = () => tf.sum(tf.neg(tf.range(0, 2000))).dataSync()[0];

async function underStockName(ours) {
  await tf.ready();
  return {name: tf.getBackend(), isOurs: tf.backend() instanceof ours.WebGPUCustomBackend, sum: compute()};
}

const SCENARIOS = {
  async stockFirst() {
    loadStock(requestDawnAdapter);
    const flags = flagsOfStock();
    tf.env().set('WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD', 7);
    const ours = loadOurs();
    ours.registerBackend({name: 'webgpu'});
    return {...await underStockName(ours), flags, threshold: tf.env().get('WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD')};
  },

  async stockLast() {
    const ours = loadOurs();
    const flags = flagsOfStock();
    tf.env().set('WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD', 7);
    ours.registerBackend({name: 'webgpu'});
    await tf.ready();
    await loadStock(requestDawnAdapter);
    return {...await underStockName(ours), flags, threshold: tf.env().get('WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD')};
  },

  async ownDevice() {
    const {registerBackend} = loadOurs();
    await tf.setBackend('webgpu-custom');
    const {create} = await import('webgpu');
    globalThis.instance = create([]);
    const device = await (await globalThis.instance.requestAdapter()).requestDevice();
    // Like a renderer's, this loop always has a poll pending.
    const busy = () => {
      device.queue.onSubmittedWorkDone();
      setImmediate(busy);
    };
    busy();
    registerBackend({name: 'app', device});
    const sums = [];
    for (const name of ['app', 'webgpu-custom', 'app']) {
      await tf.setBackend(name);
      const pending = tf.neg(tf.range(0, 50)).data();
      await Promise.resolve();
      sums.push(compute(), (await pending)[49]);
    }
    const {maxBindings, subgroups} = tf.backend().graph.profile;
    const isSameDevice = tf.backend().device === device;
    tf.removeBackend('app');
    const buffer = device.createBuffer({size: 4, usage: GPUBufferUsage.MAP_READ});
    await buffer.mapAsync(GPUMapMode.READ);
    return {sums, maxBindings, subgroups, isSameDevice, mapState: buffer.mapState};
  },

  async adapterOptions() {
    const {registerBackend} = loadOurs();
    const asked = [];
    require('../../src/backend/devices')
        .setPlatform({requestAdapter: options => Promise.reject(new Error(`request ${asked.push(options)}`))});
    tf.env().set('WEBGPU_USE_LOW_POWER_GPU', true);
    await tf.setBackend('webgpu-custom');
    registerBackend({adapterOptions: {powerPreference: 'high-performance', forceFallbackAdapter: true}});
    await tf.setBackend('webgpu-custom');
    return asked;
  },
};

SCENARIOS[process.argv[2]]().then(findings => {
  console.log(JSON.stringify(findings));
  process.exit(0);
});
