/** Bundles a test, benchmark or example against the source. */
import {realpathSync} from 'node:fs';
import {join} from 'node:path';
import {fileURLToPath} from 'node:url';
import {build} from 'esbuild';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

const TFJS_PACKAGES = /^@tensorflow\/tfjs-[a-z-]+$/;

/** For Node, esbuild would take core's CommonJS build as well as the modules that deep imports name. */
const oneCopyOfTfjs = {
  name: 'one-copy-of-tfjs',
  setup(builder) {
    builder.onResolve({filter: TFJS_PACKAGES}, ({path}) => ({path: realpathSync(join(ROOT, 'node_modules', path, 'dist/index.js'))}));
    builder.onResolve({filter: /^tfjs-backend-webgpu-custom(\/node|\/onnx)?$/}, ({path}) => {
      const onnx = builder.initialOptions.platform === 'node' ? 'src/node/onnx.ts' : 'src/onnx/index.ts';
      return {path: join(ROOT, {node: 'src/node.ts', onnx}[path.split('/')[1]] ?? 'src/index.ts')};
    });
  },
};

/** `source` is the entry module's text, with imports relative to the project. Returns the bundle's path. */
export async function bundle(source, output, platform) {
  const outfile = join(ROOT, 'build', output);
  await build({
    stdin: {contents: source, resolveDir: ROOT},
    outfile,
    bundle: true,
    platform,
    format: platform === 'node' ? 'cjs' : 'iife',
    target: 'es2022',
    external: platform === 'node' ? ['webgpu'] : ['node-fetch', 'util', 'crypto', 'worker_threads', 'fs'],
    // Core marks its specs free of side effects, and all but a few would be dropped.
    ignoreAnnotations: true,
    sourcemap: 'linked',
    sourcesContent: false,
    plugins: [oneCopyOfTfjs],
    logLevel: 'error',
  });
  return outfile;
}
