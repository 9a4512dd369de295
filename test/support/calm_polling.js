/**
 * Dawn waits for the GPU by polling without pause. On a software adapter that takes a core from the compiles and shaders
 * that it waits for, and doubles a run's cost. Importing this puts a short sleep before each poll.
 */
const NAP_MS = 0.4;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));
const {setImmediate} = globalThis;

const isPoll = callback => callback.name === '' && callback.length === 0 && String(callback).includes('[native code]');

function napThen(poll) {
  Atomics.wait(neverSignalled, 0, 0, NAP_MS);
  poll();
}

globalThis.setImmediate = Object.assign(
    (callback, ...args) => isPoll(callback) ? setImmediate(napThen, callback) : setImmediate(callback, ...args), setImmediate);
