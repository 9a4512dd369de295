/** Runs the self-test's checks in workers. */
import {hasWebGpu} from './adapter.js';
import {openWorker} from './workers.js';

/** A driver can hang on a shader. A software adapter is merely slow. */
const limitSeconds = adapter => adapter.isSoftware ? 300 : 30;

function whyNotRun({features}, adapter) {
  if (!hasWebGpu(adapter)) return 'there is no WebGPU';
  const lacking = features.filter(feature => !adapter.features.includes(feature));
  return lacking.length === 0 ? undefined : `the device lacks ${lacking.join(' and ')}`;
}

/** Gives `run(check)` and `close()`. An error ends the worker, so that the next check starts on a sound device. */
function checkRunner(group, adapter, signal) {
  let ending;
  let call;
  const close = reason => {
    ending?.abort(reason);
    call = undefined;
  };
  async function run(name) {
    if (call === undefined) {
      ending = new AbortController();
      call = openWorker(AbortSignal.any([signal, ending.signal]));
    }
    const timer = setTimeout(() => close(new Error(`no result after ${limitSeconds(adapter)} s`)), limitSeconds(adapter) * 1000);
    try {
      return await call('selfTest.runCheck', {group, name});
    } catch (error) {
      signal.throwIfAborted();
      close();
      return {status: 'failed', detail: error.message};
    } finally {
      clearTimeout(timer);
    }
  }
  return {run, close};
}

/** Fills in the `status` and `detail` of each check of `groups`, and calls `onStep` before each. It rejects only when `signal` aborts. */
export async function runSelfTest(groups, adapter, signal, onStep) {
  for (const group of groups) {
    const detail = whyNotRun(group, adapter);
    const runner = checkRunner(group.name, adapter, signal);
    for (const check of group.checks) {
      onStep(group, check);
      Object.assign(check, detail === undefined ? await runner.run(check.name) : {status: 'not run', detail});
    }
    runner.close();
  }
}
