/** npm run ocr [-- PICTURE.jpg]: prints the text in a picture. */
import {readFileSync} from 'node:fs';
import * as tf from '@tensorflow/tfjs-core';
import jpeg from 'jpeg-js';
import 'tfjs-backend-webgpu-custom/node';
import {readText} from './reader.js';

async function main() {
  const picture = jpeg.decode(readFileSync(process.argv[2] ?? 'examples/ocr/sign.jpg'), {useTArray: true});
  if (!await tf.setBackend('webgpu-custom')) throw new Error('The backend did not start.');
  console.log((await readText(picture)).join('\n') || 'The picture has no text.');
}

main().catch(error => {
  console.error(error.message);
  process.exitCode = 1;
});
