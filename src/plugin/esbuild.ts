/** The entry point `/esbuild`. */
import {readFileSync} from 'node:fs';
import type {PluginBuild} from 'esbuild';
import {createEsbuildPlugin} from 'unplugin';
import {ALIASED, aliases} from './aliases';
import {checkOptions, type PluginOptions} from './options';
import {PACKAGE, STAND_IN_ID} from './stand_in';
import {NAMES_ITS_WASM, withWasmUrls} from './wasm_files';

export type {PluginOptions};

const NEEDS_MODULES = 'The fallback, onnxruntime-web, finds its wasm file by import.meta.url. ' +
    'Build with format: \'esm\' and splitting: true, or leave it out with webgpuCustom({fallback: false}).';

/** The suffix is Vite's, whose dev server takes these imports over. */
function emitWasmFiles({initialOptions: {format}, onLoad}: PluginBuild): void {
  onLoad({filter: NAMES_ITS_WASM, namespace: 'file'}, ({path}) => {
    if (format !== 'esm') return {errors: [{text: NEEDS_MODULES}]};
    const imports: string[] = [];
    const code = withWasmUrls(readFileSync(path, 'utf8'), name => {
      const variable = `wasmUrl${imports.length}`;
      imports.push(`import ${variable} from './${name}?url';`);
      return variable;
    });
    return {contents: [code, ...imports].join('\n')};
  });
  onLoad({filter: /ort-wasm[\w.-]*\.wasm$/, namespace: 'file'}, ({path, suffix}) =>
    suffix === '?url' ? {contents: readFileSync(path), loader: 'file'} : undefined);
}

/** Runs whatever imports onnxruntime-web on this engine, and keeps onnxruntime-web as the fallback. */
export function webgpuCustom(options: PluginOptions = {}): {name: string, setup(build: object): void|Promise<void>} {
  checkOptions(options);
  // One plugin may serve a build for browsers and one for a server, so each gets hooks of its own.
  function setup(build: PluginBuild): void|Promise<void> {
    const {platform, conditions} = build.initialOptions;
    if (platform === 'node') return undefined;
    return createEsbuildPlugin<undefined>(() => ({
      ...aliases(options, () => ({conditions})),
      esbuild: {onResolveFilter: ALIASED, onLoadFilter: STAND_IN_ID, loader: 'js', setup: emitWasmFiles},
    }))().setup(build);
  }
  return {name: PACKAGE, setup};
}
