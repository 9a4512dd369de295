/** The hooks that every bundler shares: they put a stand-in in the place of onnxruntime-web. */
import type {UnpluginOptions} from 'unplugin';
import {feedsKeptLogits, installedFile} from './importers';
import type {PluginOptions} from './options';
import {idOf, ORT_ENTRY, PACKAGE, sourceOf, STAND_IN_ID} from './stand_in';

/** Only the sub-paths that are a whole runtime: an application may also import the wasm files, for their URLs. */
const RUNTIME_PATHS = /all|experimental|jspi|wasm|wasm-core|webgl|webgpu|dist\/ort(\.[\w-]+)*\.m?js/;
export const ALIASED = new RegExp(`^(onnxruntime-web(/(${RUNTIME_PATHS.source}))?|${ORT_ENTRY})$`);
/** These builds lack the provider 'cpu', on which the fallback runs. */
const HAS_NO_WASM = /[/.]webgl\b/;

/** What the bundler is building. */
export interface Target {
  /** Code for a server keeps its own runtime. */
  readonly isServer?: boolean;
  /** Those that the application added for `exports`. */
  readonly conditions?: readonly string[];
}

/** Undefined where the import is left alone. */
export async function standInFor(
    specifier: string, importer: string, options: PluginOptions, {isServer, conditions = []}: Target = {}): Promise<string|undefined> {
  if (isServer || STAND_IN_ID.test(importer)) return undefined;
  const isDirect = specifier === ORT_ENTRY;
  const asked = isDirect || HAS_NO_WASM.test(specifier) ? 'onnxruntime-web' : specifier;
  const fallback = options.fallback === false ? undefined : await installedFile(asked, importer, conditions);
  if (isDirect && fallback === undefined) return undefined;
  return idOf({isDirect, fallback, feedsKeptLogits: !isDirect && feedsKeptLogits(importer)});
}

export function aliases(options: PluginOptions, targetOf: () => Target = () => ({})): UnpluginOptions {
  return {
    name: PACKAGE,
    enforce: 'pre',
    resolveId: {filter: {id: ALIASED}, handler: (specifier, importer = '') => standInFor(specifier, importer, options, targetOf())},
    load: {filter: {id: STAND_IN_ID}, handler: sourceOf},
  };
}
