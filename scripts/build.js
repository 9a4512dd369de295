/** Builds dist/: ES modules and their types. The few host kernels taken from the cpu backend are bundled in. */
import {execFileSync} from 'node:child_process';
import {rmSync} from 'node:fs';
import {join} from 'node:path';
import {build} from 'esbuild';
import {ROOT} from './bundle.js';

rmSync(join(ROOT, 'dist'), {recursive: true, force: true});
await build({
  absWorkingDir: ROOT,
  entryPoints: {'index': 'src/index.ts', 'node': 'src/node.ts', 'onnx': 'src/onnx/index.ts', 'onnx-node': 'src/node/onnx.ts'},
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  target: 'es2022',
  external: ['@tensorflow/tfjs-core', '@bufbuild/protobuf', 'onnx-buf', 'webgpu', 'node:*'],
  sourcemap: true,
  logLevel: 'warning',
});
execFileSync(process.execPath, [join(ROOT, 'node_modules/typescript/bin/tsc')], {cwd: ROOT, stdio: 'inherit'});
