/** The onnxruntime that `env.fallback` gives, of any version, for the web or for Node. */
import {type Env, InferenceSession, type Tensor} from 'onnxruntime-common';
import {check} from '../../onnx/errors';
import {env} from '../env';

interface Module {
  readonly InferenceSession: typeof InferenceSession;
  readonly Tensor: typeof Tensor;
  /** Old versions lack parts of it. */
  readonly env?: Partial<Env>;
}

/** The folders of packages that hold the wasm of one version of onnxruntime-web, on the hosts that have every version. */
const PACKAGED_WASM =
    /^(https:\/\/(?:cdn\.jsdelivr\.net\/npm|unpkg\.com))\/(?:onnxruntime-web|@(?:xenova|huggingface)\/transformers)(?:@[^/]+)?\/dist\//;

/** By its InferenceSession, what each stand-in of the bundler plugin falls back to. As the fallback, it would try this engine again. */
export const behindStandIns = new WeakMap<object, (() => Promise<object>)|undefined>();

async function moduleIn(given: unknown): Promise<Module> {
  const module = [given, (given as {default?: unknown}|null)?.default].find((each): each is Module =>
      typeof (each as Partial<Module>|null)?.InferenceSession?.create === 'function');
  check(module !== undefined, () => 'env.fallback must give an onnxruntime module, and what it gave has no InferenceSession');
  const loadCopy = behindStandIns.get(module.InferenceSession);
  if (loadCopy !== undefined) return moduleIn(await loadCopy());
  check(module.InferenceSession !== InferenceSession && !behindStandIns.has(module.InferenceSession), () =>
      'env.fallback gave this package itself. Keep its import of onnxruntime-web out of the bundler\'s alias. ' +
      'With the plugin, install onnxruntime-web and leave the option fallback on');
  return module;
}

export class Runtime {
  private static readonly loaded = new WeakMap<() => Promise<object>, Promise<Runtime>>();
  /** Several functions may give one module, whose calls must all take turns. */
  private static readonly byFactory = new WeakMap<object, Runtime>();
  private lastTurn: Promise<unknown> = Promise.resolve();

  private constructor(readonly module: Module) {}

  /** A load that failed is tried again for the next session. */
  static of(fallback: () => Promise<object>): Promise<Runtime> {
    const loading = Runtime.loaded.get(fallback) ?? Promise.resolve().then(fallback).then(moduleIn).then(Runtime.around);
    Runtime.loaded.set(fallback, loading);
    loading.catch(() => Runtime.loaded.delete(fallback));
    return loading;
  }

  private static around(module: Module): Runtime {
    const runtime = Runtime.byFactory.get(module.InferenceSession) ?? new Runtime(module);
    Runtime.byFactory.set(module.InferenceSession, runtime);
    return runtime;
  }

  get isForNode(): boolean {
    return this.module.env?.versions?.node !== undefined;
  }

  /** Whether it is onnxruntime-web, of 1.`minor` or later. */
  isWebFrom(minor: number): boolean {
    const [first, second] = this.module.env?.versions?.web?.split('.').map(Number) ?? [];
    return first > 1 || second >= minor;
  }

  /** This engine's sessions may overlap their calls, and onnxruntime-web's may not. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const turn = this.lastTurn.then(work);
    this.lastTurn = turn.then(() => undefined, () => undefined);
    return turn;
  }

  /** Libraries take this package's `env` for onnxruntime's. What the application set on the module itself stays. */
  takeSettings(): void {
    const {env: theirs} = this.module;
    if (theirs?.wasm === undefined) return;
    const {wasmPaths, wasmBinary, ...others} = env.wasm;
    const hasWasm = theirs.wasm.wasmPaths !== undefined || theirs.wasm.wasmBinary !== undefined;
    const paths = wasmPaths && this.ofItsVersion(wasmPaths);
    // A library may have fetched the binary from its paths.
    const isMoved = JSON.stringify(paths) !== JSON.stringify(wasmPaths);
    const settings = {...others, ...!hasWasm && {wasmPaths: paths, wasmBinary: isMoved ? undefined : wasmBinary}};
    for (const [key, value] of Object.entries(settings)) {
      if (value !== undefined) (theirs.wasm as Record<string, unknown>)[key] ??= value;
    }
    if (theirs.logLevel === 'warning') theirs.logLevel = env.logLevel;
  }

  /** A library names the wasm of the version that it was built with, and a module runs only with its own. */
  private ofItsVersion(paths: Env.WasmPrefixOrFilePaths): Env.WasmPrefixOrFilePaths {
    const version = this.module.env?.versions?.web;
    const moved = <Path>(path: Path): Path|string => version !== undefined && PACKAGED_WASM.test(String(path)) ?
        String(path).replace(PACKAGED_WASM, `$1/onnxruntime-web@${version}/dist/`) : path;
    return typeof paths === 'string' ? moved(paths) : Object.fromEntries(Object.entries(paths).map(([key, path]) => [key, moved(path)]));
  }
}
