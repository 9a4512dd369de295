/** @gutenye/ocr-browser as it is. */
import './local_fetch.js';
import Ocr from '@gutenye/ocr-browser';
import {env} from 'onnxruntime-web';

env.wasm.wasmPaths = new URL('wasm/shared/', location).href;

export async function run() {
  const ocr = await Ocr.create({models: {
    detectionPath: 'ocr/ch_PP-OCRv4_det_infer.onnx', recognitionPath: 'ocr/ch_PP-OCRv4_rec_infer.onnx',
    dictionaryPath: 'ocr/ppocr_keys_v1.txt',
  }});
  return ocr.detect('sign.jpg');
}
