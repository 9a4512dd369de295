/** `listDispatches`: what a function or a session runs on the GPU. */
import {engine, getBackend} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend/backend';
import {runAndDiscard} from './run_and_discard';
import {type Dispatch, dispatchOf, inspectedIn, type Listing, shared} from './sessions';

/** What is needed of an InferenceSession. */
export interface ListedSession<Feeds> {
  run(feeds: Feeds): Promise<object>;
}

/** Asking TF.js for its backend would start one if there is none, and throw while one is starting. */
function activeBackend(): WebGPUCustomBackend|null {
  const {backendInstance} = engine() as unknown as {backendInstance: unknown};
  return backendInstance instanceof WebGPUCustomBackend ? backendInstance : null;
}

async function runOnce(session: ListedSession<object>, feeds: object): Promise<void> {
  for (const output of Object.values(await session.run(feeds))) (output as {dispose(): void}).dispose();
}

/** Returns the dispatches of TF.js's ops, or null if those are not this package's. */
async function run(work: () => unknown, backend: WebGPUCustomBackend|null): Promise<Dispatch[]|null> {
  if (backend === null) {
    await work();
    return null;
  }
  backend.flush();
  return (await backend.graph.runtime.time(() => runAndDiscard(backend, work))).map(dispatchOf);
}

function refuseFallback(reason: string|null|undefined): void {
  if (reason == null) return;
  throw new Error(`listDispatches cannot see into a session on the fallback. It runs there because: ${reason}`);
}

async function list(work: () => unknown, listing: Listing): Promise<Dispatch[]> {
  if (shared.listing !== null) throw new Error('listDispatches is already running. Await it before the next call.');
  shared.listing = listing;
  let ofOps: Dispatch[]|null;
  try {
    ofOps = await run(work, listing.only === null ? activeBackend() : null);
  } finally {
    shared.listing = null;
  }
  refuseFallback(listing.fallbackReason);
  const ofSessions = (await Promise.all(listing.runs)).flat();
  if (listing.runs.length > 0 && ofSessions.length === 0) {
    console.warn('listDispatches: the session made no dispatch. It ran on the host, or its outputs needed no computing.');
  }
  if (ofOps !== null || listing.runs.length > 0) return [...ofOps ?? [], ...ofSessions];
  if (listing.only !== null) throw new Error('listDispatches: the function did not run the session. It must return or await the run.');
  throw new Error('listDispatches needs the \'webgpu-custom\' backend or a run of an /ort session, but the function ran none, and ' +
      (getBackend() == null ? 'no backend is set.' : `the active backend is '${getBackend()}'.`));
}

/**
 * Runs `fn`, which may be asynchronous, disposes the TF.js tensors that it returns, and lists its dispatches in their order. Those of
 * the `/ort` sessions that it runs come last.
 */
export function listDispatches(fn: () => unknown): Promise<Dispatch[]>;
/** Lists the dispatches of an `/ort` session: of one run on these feeds, or of the runs that a function makes. */
export function listDispatches<Feeds extends object>(session: ListedSession<Feeds>, feeds: Feeds|(() => unknown)): Promise<Dispatch[]>;
export async function listDispatches(subject: unknown, feeds?: object): Promise<Dispatch[]> {
  if (typeof subject === 'function') return list(subject as () => unknown, {only: null, runs: []});
  const only = inspectedIn(subject, 'listDispatches');
  if (only === null || feeds == null) throw new Error('listDispatches takes a function, or a session and its feeds.');
  refuseFallback(only.fallbackReason);
  const work = typeof feeds === 'function' ? feeds as () => unknown : (): unknown => runOnce(subject as ListedSession<object>, feeds);
  const dispatches = await list(work, {only, runs: []});
  // Its first run may have moved it.
  refuseFallback(inspectedIn(subject, 'listDispatches')?.fallbackReason);
  return dispatches;
}
