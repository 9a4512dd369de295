/** The entry point `/rollup`. */
import {readFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {createUnplugin} from 'unplugin';
import {aliases} from './aliases';
import {checkOptions, type PluginOptions} from './options';
import {NAMES_ITS_WASM, withWasmUrls} from './wasm_files';

export type {PluginOptions};

/** Runs whatever imports onnxruntime-web on this engine, and keeps onnxruntime-web as the fallback. */
export function webgpuCustom(options: PluginOptions = {}): {name: string} {
  checkOptions(options);
  return createUnplugin<undefined, false>(() => ({
    ...aliases(options),
    rollup: {
      transform(code, id) {
        if (!NAMES_ITS_WASM.test(id)) return undefined;
        const emit = (name: string): string => this.emitFile({type: 'asset', name, source: readFileSync(join(dirname(id), name))});
        return {code: withWasmUrls(code, name => `import.meta.ROLLUP_FILE_URL_${emit(name)}`), map: {mappings: ''}};
      },
    },
  })).rollup();
}
