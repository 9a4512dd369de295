/**
 * The entry point that the bundler plugin's stand-ins import. Libraries share this engine, but not every setting: each has its own copy of
 * onnxruntime-web, whose wasm no other copy can run, and only some feed `num_logits_to_keep`.
 */
import {type Env, InferenceSession, type InferenceSessionHandler, registerBackend} from 'onnxruntime-common';
import {OVER_THE_NETWORK} from '../onnx/file/network_access';
import {env, type Settings} from './env';
import {behindStandIns} from './fallback/runtime';
import {createHandler} from './router';

type Options = InferenceSession.SessionOptions;

/** One file of onnxruntime-web. Its importers share `wasm`, as they would without the plugin. */
export interface Copy {
  readonly wasm: Env.WebAssemblyFlags;
  readonly load: () => Promise<object>;
}

/** onnxruntime-common sorts out the arguments of `create`, and brings these to the provider below. */
interface Order extends Options {
  readonly options: Options;
  readonly settings: Settings;
}

const PROVIDER = 'webgpu-custom-plugin';
const copies = new Map<string, Copy>();

function createWith(source: string|Uint8Array, order?: Options): Promise<InferenceSessionHandler> {
  const {options, settings} = order as Order;
  return createHandler(OVER_THE_NETWORK, source, options, settings);
}

// The priority keeps it from sessions that name no provider.
registerBackend(PROVIDER, {init: () => Promise.resolve(), createInferenceSessionHandler: createWith}, -1);

function replacing<Original extends object>(original: Original, name: keyof Original, value: unknown): Original {
  return new Proxy(original, {get: (_, key) => key === name ? value : original[key as keyof Original]});
}

/** By name, since a dev server may hold several stand-ins for one file. */
export function copyNamed(name: string, importIt: () => Promise<{env: Env}>): Copy {
  const wasm = {};
  const load = async (): Promise<object> => {
    const module = await importIt();
    Object.assign(module.env.wasm, wasm);
    return module;
  };
  if (!copies.has(name)) copies.set(name, {wasm, load});
  return copies.get(name) as Copy;
}

/** The exports in which a stand-in differs from `/ort`. */
export function exportsFor(copy: Copy|undefined, feedsKeptLogits: boolean): {env: Env, InferenceSession: object} {
  if (copy === undefined && !feedsKeptLogits) return {env, InferenceSession};
  function order(options: Options = {}): Order {
    if (typeof options !== 'object' || options === null) throw new TypeError('\'options\' must be an object.');
    const settings = {fallback: copy?.load ?? env.fallback, addNumLogitsToKeep: env.addNumLogitsToKeep ?? feedsKeptLogits};
    return {executionProviders: [PROVIDER], options, settings};
  }
  async function create(model: ArrayBuffer, offset?: number|Options, length?: number, options?: Options): Promise<InferenceSession> {
    return typeof offset === 'number' ? InferenceSession.create(model, offset, length ?? model.byteLength - offset, order(options)) :
                                        InferenceSession.create(model, order(offset));
  }
  const factory = replacing(InferenceSession, 'create', create);
  behindStandIns.set(factory, copy?.load);
  return {env: replacing(env, 'wasm', copy?.wasm ?? env.wasm), InferenceSession: factory};
}
