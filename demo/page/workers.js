/** Calls the tasks of worker/main.js. */

/** Gives `call(task, options)`, for one call at a time. The worker ends when `signal` aborts. */
export function openWorker(signal) {
  signal.throwIfAborted();
  const worker = new Worker('worker.js');
  let pending;
  let failure;
  const fail = error => {
    failure ??= error;
    worker.terminate();
    pending?.reject(failure);
  };
  signal.addEventListener('abort', () => fail(signal.reason));
  worker.onerror = event => fail(new Error(event.message ?? 'worker.js did not load'));
  worker.onmessage = ({data}) => 'failure' in data ? fail(new Error(data.failure)) : pending.resolve(data.value);
  return (task, options) => new Promise((resolve, reject) => {
    if (failure !== undefined) return reject(failure);
    pending = {resolve, reject};
    worker.postMessage({task, options});
  });
}

/** Runs a task in a worker of its own, so that it inherits no compiled code, device or memory, and leaves none. */
export async function inNewWorker(task, options, signal = new AbortController().signal) {
  const done = new AbortController();
  try {
    return await openWorker(AbortSignal.any([signal, done.signal]))(task, options);
  } finally {
    done.abort();
  }
}
