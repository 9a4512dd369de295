/** The hooks that every bundler shares: they put a stand-in in the place of onnxruntime-web. */
import type {UnpluginOptions} from 'unplugin';
import {feedsKeptLogits, installedFile} from './importers';
import type {PluginOptions} from './options';
import {idOf, ORT_ENTRY, PACKAGE, sourceOf, STAND_IN_ID} from './stand_in';

/** Only the sub-paths that are a whole runtime: an application may also import the wasm files, for their URLs. */
const RUNTIME_PATHS = /all|experimental|jspi|wasm|wasm-core|webgl|webgpu|dist\/ort(\.[\w-]+)*\.m?js/;
export const ALIASED = new RegExp(`^(onnxruntime-web(/(${RUNTIME_PATHS.source}))?|${ORT_ENTRY})$`);

/** What the bundler is building. */
export interface Target {
  /** Code for a server keeps its own runtime. */
  readonly isServer?: boolean;
  /** Those that the application added for `exports`. */
  readonly conditions?: readonly string[];
}

export function aliases(options: PluginOptions, targetOf: () => Target = () => ({})): UnpluginOptions {
  async function standInFor(specifier: string, importer = ''): Promise<string|undefined> {
    const {isServer, conditions = []} = targetOf();
    if (isServer || STAND_IN_ID.test(importer)) return undefined;
    const isDirect = specifier === ORT_ENTRY;
    const asked = isDirect ? 'onnxruntime-web' : specifier;
    const fallback = options.fallback === false ? undefined : await installedFile(asked, importer, conditions);
    if (isDirect && fallback === undefined) return undefined;
    return idOf({isDirect, fallback, feedsKeptLogits: !isDirect && feedsKeptLogits(importer)});
  }
  return {
    name: PACKAGE,
    enforce: 'pre',
    resolveId: {filter: {id: ALIASED}, handler: standInFor},
    load: {filter: {id: STAND_IN_ID}, handler: sourceOf},
  };
}
