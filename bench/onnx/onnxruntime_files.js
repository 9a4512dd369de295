/** Puts onnxruntime-web beside a page. */
import {cpSync} from 'node:fs';
import {join} from 'node:path';
import {ROOT} from '../../scripts/bundle.js';
import {ONNXRUNTIME_FILES} from './names.js';

/** An esbuild plugin, with which a bundle imports that copy. */
export const ONNXRUNTIME_BESIDE = {
  name: 'onnxruntime-beside',
  setup: builder => builder.onResolve({filter: /^onnxruntime-web/}, () => ({path: `./${ONNXRUNTIME_FILES.script}`, external: true})),
};

export function copyOnnxRuntimeTo(folder) {
  for (const file of Object.values(ONNXRUNTIME_FILES)) cpSync(join(ROOT, 'node_modules/onnxruntime-web/dist', file), join(folder, file));
}
