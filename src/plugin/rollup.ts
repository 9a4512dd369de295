/** The entry point `/rollup`. */
import {readFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {fileURLToPath} from 'node:url';
import {createUnplugin} from 'unplugin';
import {ALIASED, aliases, standInFor} from './aliases';
import {checkOptions, type PluginOptions} from './options';
import {PACKAGE, STAND_IN_ID} from './stand_in';
import {NAMES_ITS_WASM, withWasmUrls} from './wasm_files';

export type {PluginOptions};

const OWN_FILE = fileURLToPath(import.meta.url);

/** Runs whatever imports onnxruntime-web on this engine, and keeps onnxruntime-web as the fallback. */
export function webgpuCustom(options: PluginOptions = {}): {name: string} {
  checkOptions(options);
  return createUnplugin<undefined, false>(() => ({
    ...aliases(options),
    rollup: {
      resolveId(specifier, importer = '') {
        // A stand-in has no folder. node-resolve would search from the working directory, and for ever if no package.json is above that.
        if (STAND_IN_ID.test(importer) && specifier.startsWith(PACKAGE)) return this.resolve(specifier, OWN_FILE);
        return importer !== OWN_FILE && ALIASED.test(specifier) ? standInFor(specifier, importer, options) : undefined;
      },
      transform(code, id) {
        if (!NAMES_ITS_WASM.test(id)) return undefined;
        const emit = (name: string): string => this.emitFile({type: 'asset', name, source: readFileSync(join(dirname(id), name))});
        return {code: withWasmUrls(code, name => `import.meta.ROLLUP_FILE_URL_${emit(name)}`), map: {mappings: ''}};
      },
    },
  })).rollup();
}
