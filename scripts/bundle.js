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
    builder.onResolve({filter: /^tfjs-backend-webgpu-custom(\/node|\/onnx)?$/}, ({path}) => {
      const onnx = builder.initialOptions.platform === 'node' ? 'src/node/onnx.ts' : 'src/onnx/index.ts';
      return {path: join(tree, {node: 'src/node.ts', onnx}[path.split('/')[1]] ?? 'src/index.ts')};
    });
  },
});

/**
 * `source` is the entry module's text, with imports relative to the project. `output` is in build/ unless it is absolute, and
 * the backend comes from the source tree `tree`. Returns the bundle's path.
 */
export async function bundle(source, output, platform, tree = ROOT) {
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
    external: platform === 'node' ? ['webgpu'] : ['node-fetch', 'util', 'crypto', 'worker_threads', 'fs'],
    // Core marks its specs free of side effects, and all but a few would be dropped.
    ignoreAnnotations: true,
    sourcemap: 'linked',
    sourcesContent: false,
    plugins: [oneCopyOfTfjs(tree)],
    logLevel: 'error',
  });
  return outfile;
}
