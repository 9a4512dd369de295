/** npm run ocr [-- PICTURE.jpg]: prints the text in a picture. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom/node';
import {loadPicture} from '../../test/support/picture.js';
import {readText} from './reader.js';

async function main() {
  const picture = loadPicture(process.argv[2] ?? 'examples/ocr/sign.jpg');
  if (!await tf.setBackend('webgpu-custom')) throw new Error('The backend did not start.');
  console.log((await readText(picture)).join('\n') || 'The picture has no text.');
}

main().catch(error => {
  console.error(error.message);
  process.exitCode = 1;
});
