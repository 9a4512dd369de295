/** Builds the benchmark page into static files, and serves a folder of them. */
import {cpSync, rmSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {build, context} from 'esbuild';
import {encode} from 'jpeg-js';
import {copyModels} from '../bench/model_files.js';
import {copyOnnxRuntimeTo, ONNXRUNTIME_BESIDE} from '../bench/onnx/onnxruntime_files.js';
import {TRANSFORMERS_FILE} from '../demo/text_names.js';
import {loadPicture} from '../examples/libraries/picture.js';
import {ROOT} from './bundle.js';

/** A file of its own, which loads only when it is asked for. It imports the onnxruntime-web that lies beside it. */
async function buildTransformers(folder) {
  await build({
    stdin: {contents: 'export {env, pipeline, TextStreamer} from \'@huggingface/transformers\';', resolveDir: ROOT},
    outfile: join(folder, TRANSFORMERS_FILE),
    plugins: [ONNXRUNTIME_BESIDE],
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2022',
    logLevel: 'error',
  });
  cpSync(join(ROOT, 'node_modules/@huggingface/transformers/LICENSE'), join(folder, 'transformers.LICENSE.txt'));
}

/** Replaces `folder`. */
export async function buildSite(folder) {
  rmSync(folder, {recursive: true, force: true});
  await build({
    absWorkingDir: ROOT,
    entryPoints: {index: 'demo/index.html', style: 'demo/styles/index.css', page: 'demo/page/main.js', worker: 'demo/worker/main.js'},
    outdir: folder,
    loader: {'.html': 'copy'},
    alias: {
      'tfjs-backend-webgpu-custom/onnx': './src/onnx/index.ts',
      'tfjs-backend-webgpu-custom/ort': './src/ort/index.ts',
      'tfjs-backend-webgpu-custom': './src/index.ts',
    },
    // The package's own list of files with side effects names what is in dist/, and this bundles the source.
    ignoreAnnotations: true,
    bundle: true,
    minify: true,
    target: 'es2022',
    legalComments: 'linked',
    logLevel: 'error',
  });
  await buildTransformers(folder);
  copyModels(join(folder, 'models'));
  copyOnnxRuntimeTo(folder);
  writeFileSync(join(folder, 'figure.jpg'), encode(loadPicture(), 95).data);
}

/** On loopback only. With no `port` it takes the first free one from 8000. */
export async function serveFolder(folder, port) {
  const server = await context({logLevel: 'silent'});
  const address = await server.serve({servedir: folder, host: '127.0.0.1', port});
  return {url: `http://127.0.0.1:${address.port}/`, close: () => server.dispose()};
}
