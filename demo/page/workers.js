/** Calls the tasks of worker/main.js. */

/** Gives `call(task, options, onNews)`, for one call at a time. `onNews` gets what a task tells on its way. `signal` ends the worker. */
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
  worker.onerror = event => fail(new Error(event.message ?? 'worker.js could not be downloaded. Check the connection, and try again.'));
  worker.onmessage = ({data}) => {
    if ('failure' in data) fail(new Error(data.failure));
    else if ('news' in data) pending.onNews(data.news);
    else pending.resolve(data.value);
  };
  return (task, options, onNews) => new Promise((resolve, reject) => {
    if (failure !== undefined) return reject(failure);
    pending = {resolve, reject, onNews};
    worker.postMessage({task, options});
  });
}

/** Runs a task in a worker of its own, so that it inherits no compiled code, device or memory, and leaves none. */
export async function inNewWorker(task, options, signal = new AbortController().signal, onNews = undefined) {
  const done = new AbortController();
  try {
    return await openWorker(AbortSignal.any([signal, done.signal]))(task, options, onNews);
  } finally {
    done.abort();
  }
}
