/** What the rows need of the WebGL backend. */
import * as tf from '@tensorflow/tfjs-core';
import {WEBGL} from '../../bench/backend_names.js';

/** A timer would add up to 4 ms. */
function nextTask() {
  const {port1, port2} = new MessageChannel();
  port2.postMessage(null);
  return new Promise(resolve => port1.onmessage = resolve).then(() => port1.close());
}

function readOnePixel(gl) {
  const bound = gl.getParameter(gl.READ_FRAMEBUFFER_BINDING);
  gl.bindFramebuffer(gl.READ_FRAMEBUFFER, null);
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  gl.bindFramebuffer(gl.READ_FRAMEBUFFER, bound);
}

/** `gl.finish()` need not wait in a browser. A fence proves that the work is done, and the read waits for it without spinning. */
async function finished(gl) {
  const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
  readOnePixel(gl);
  while (!gl.isContextLost() && gl.getSyncParameter(fence, gl.SYNC_STATUS) !== gl.SIGNALED) await nextTask();
  if (gl.isContextLost()) throw new Error('the WebGL context was lost');
  gl.deleteSync(fence);
}

export async function startWebGlEngine() {
  await import('@tensorflow/tfjs-backend-webgl');
  if (tf.env().getNumber('WEBGL_VERSION') < 2 || !await tf.setBackend(WEBGL)) throw new Error('this browser has no WebGL 2 in a worker');
  const {gl} = tf.backend().getGPGPUContext();
  return {name: WEBGL, memory: {}, flush: () => gl.flush(), finished: () => finished(gl)};
}
