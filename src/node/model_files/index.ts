/** Lets TF.js load models from paths and file URLs, and save them to file URLs. */
import {io} from '@tensorflow/tfjs-core';
import {loadModel} from './load';
import {isFileUrl, isPath} from './paths';
import {saveModel} from './save';

type Router = (url: string|string[], options?: io.LoadOptions) => io.IOHandler;

/** Shared by all copies of this package. The routers of two would each leave a URL to the other. */
const REGISTERED = Symbol.for('tfjs-backend-webgpu-custom.copiesOfCoreWithFiles');

/** A handler for the model at a path or a file URL, which is that of its folder or of its JSON. Any copy of TF.js takes it. */
export function fileSystem(address: string|URL, options: io.LoadOptions = {}): io.IOHandler {
  const text = address instanceof URL ? address.href : address;
  if (typeof text !== 'string' || !(isFileUrl(text) || isPath(text))) throw new Error('fileSystem takes a path or a file:// URL.');
  return {load: () => loadModel(text, options), save: artifacts => saveModel(text, artifacts)};
}

/** TF.js throws if two routers take a URL, and tfjs-node may add its own at any time. So this one asks the others first. */
function lastResort(
    takes: (url: string, options: io.LoadOptions) => boolean, handlersFor: (url: string, options: io.LoadOptions) => unknown[]): Router {
  let isAsking = false;
  const route = (url: string|string[], options: io.LoadOptions): io.IOHandler|null => {
    if (isAsking || typeof url !== 'string' || !takes(url, options)) return null;
    isAsking = true;
    try {
      return handlersFor(url, options).length === 0 ? fileSystem(url, options) : null;
    } finally {
      isAsking = false;
    }
  };
  // Core's type has no place for the null that it expects.
  return (url, options) => route(url, options ?? {}) as io.IOHandler;
}

/** Each copy of tfjs-core has routers of its own. This gives files to another, such as the TF.js that a library carries. */
export function registerFileSystem(tf: {readonly io: object}): void {
  const routing = tf?.io as typeof io|undefined;
  if (typeof routing?.registerLoadRouter !== 'function') throw new Error('registerFileSystem takes a TF.js that has io, such as human.tf.');
  const registered = (globalThis as Record<symbol, WeakSet<object>|undefined>)[REGISTERED] ??= new WeakSet();
  if (registered.has(routing.registerLoadRouter)) return;
  registered.add(routing.registerLoadRouter);
  // For an application's own `fetchFunc`, an address with no scheme is a relative URL.
  routing.registerLoadRouter(lastResort((url, {fetchFunc}) => isFileUrl(url) || (isPath(url) && !fetchFunc), routing.getLoadHandlers));
  routing.registerSaveRouter(lastResort(isFileUrl, routing.getSaveHandlers));
}
