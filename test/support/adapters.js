/** Adapters and devices that a spec can alter, in Node and in a browser. */
import * as tf from '@tensorflow/tfjs-core';
import {registerBackend} from 'tfjs-backend-webgpu-custom';
import {watchDevice} from './run_checks.js';

/** Node's runner sets `requestTestAdapter`. */
export const requestAdapter = (options = {}) => globalThis.requestTestAdapter?.(options) ?? navigator.gpu.requestAdapter(options);

/** Registers a backend and calls its factory. Resolves to the message of its refusal, which TF.js would only print. */
export async function startOn(name, options) {
  registerBackend({name, priority: 0, ...options});
  return tf.findBackendFactory(name)().then(backend => void backend.dispose(), error => error.message);
}

/** Runs `body` on a backend with these options, and removes it. */
export async function onBackend(options, body) {
  const before = tf.getBackend();
  registerBackend({name: 'altered', priority: 0, ...options});
  try {
    expect(await tf.setBackend('altered')).toBeTrue();
    watchDevice(tf.backend().device);
    tf.engine().startScope();
    return await Promise.resolve().then(body).finally(() => tf.engine().endScope());
  } finally {
    tf.removeBackend('altered');
    await tf.setBackend(before);
  }
}

export const onDevice = (device, body) => onBackend({device}, body).finally(() => device.destroy());

/** Makes an adapter or a device report other limits. One that is given as undefined is unknown to it. */
export function withLimits(owner, changes) {
  const limits = {};
  for (const name of Object.getOwnPropertyNames(Object.getPrototypeOf(owner.limits))) limits[name] = owner.limits[name];
  return Object.defineProperty(owner, 'limits', {value: {...limits, ...changes}});
}
