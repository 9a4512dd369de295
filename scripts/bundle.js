/** Bundles a test, benchmark or example against the source. */
import {realpathSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {fileURLToPath} from 'node:url';
import {build} from 'esbuild';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

const TFJS_PACKAGES = /^@tensorflow\/tfjs-[a-z-]+$/;

/** For Node, esbuild would take core's CommonJS build as well as the modules that deep imports name. */
const oneCopyOfTfjs = tree => ({
  name: 'one-copy-of-tfjs',
  setup(builder) {
    builder.onResolve({filter: TFJS_PACKAGES}, ({path}) => ({path: realpathSync(join(ROOT, 'node_modules', path, 'dist/index.js'))}));
    if (tree !== ROOT) {
      builder.onResolve({filter: /^@tensorflow\/[^/]+\//}, ({path, kind, resolveDir}) =>
        resolve(resolveDir) === resolve(ROOT) ? undefined : builder.resolve(path, {kind, resolveDir: ROOT}));
    }
    builder.onResolve({filter: /^tfjs-backend-webgpu-custom(\/node|\/onnx|\/ort)?$/}, ({path}) => {
      const entry = path.split('/')[1] ?? 'index';
      const byPlatform = builder.initialOptions.platform === 'node' ? `node/${entry}` : `${entry}/index`;
      return {path: join(tree, 'src', `${['onnx', 'ort'].includes(entry) ? byPlatform : entry}.ts`)};
    });
  },
});

/** As in dist/, the source shares its onnxruntime-common with no library. They get the ES modules, and it gets the CommonJS. */
const ownOnnxRuntimeCommon = tree => ({
  name: 'own-onnxruntime-common',
  setup(builder) {
    builder.onResolve({filter: /^onnxruntime-common$/}, ({path, importer}) => {
      const format = importer.startsWith(join(tree, 'src')) ? 'cjs' : 'esm';
      return {path: realpathSync(join(ROOT, 'node_modules', path, 'dist', format, 'index.js'))};
    });
  },
});

/**
 * `source` is the entry module's text, with imports relative to the project. `output` is in build/ unless it is absolute, and
 * the backend comes from the source tree `tree`. The last argument adds to esbuild's settings. Returns the bundle's path.
 */
export async function bundle(source, output, platform, tree = ROOT, {plugins = [], ...settings} = {}) {
  const outfile = resolve(ROOT, 'build', output);
  await build({
    stdin: {contents: source, resolveDir: ROOT},
    outfile,
    // Another tree needs no packages of its own.
    nodePaths: [join(ROOT, 'node_modules')],
    bundle: true,
    platform,
    format: platform === 'node' ? 'cjs' : 'iife',
    target: 'es2022',
    external: platform === 'node' ? ['webgpu', '@huggingface/transformers'] : ['node-fetch', 'util', 'crypto', 'worker_threads', 'fs'],
    // Core marks its specs free of side effects, and all but a few would be dropped.
    ignoreAnnotations: true,
    sourcemap: 'linked',
    sourcesContent: false,
    plugins: [...plugins, oneCopyOfTfjs(tree), ownOnnxRuntimeCommon(tree)],
    logLevel: 'error',
    ...settings,
  });
  return outfile;
}
