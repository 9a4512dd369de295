/** Puts onnxruntime-web beside a race's page. */
import {cpSync} from 'node:fs';
import {join} from 'node:path';
import {ROOT} from '../../scripts/bundle.js';
import {ONNXRUNTIME_FILES} from './names.js';

export function copyOnnxRuntimeTo(folder) {
  for (const file of Object.values(ONNXRUNTIME_FILES)) cpSync(join(ROOT, 'node_modules/onnxruntime-web/dist', file), join(folder, file));
}
