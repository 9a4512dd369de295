/** Where pretrained models are kept, and the download of those that need no export. */
import {existsSync, mkdirSync, renameSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {MINILM, pathOf} from '../../bench/pretrained_models.js';

export * from '../../bench/pretrained_models.js';

export const KOKORO = 'onnx-community/Kokoro-82M-v1.0-ONNX';
export const KOKORO_SETTINGS = ['config.json', 'tokenizer.json', 'tokenizer_config.json'];
export const WHISPER = 'openai/whisper-tiny';
/** By the names of build_decoders.py. */
export const BUILT_FAMILIES = ['llama', 'qwen3', 'qwen3_5', 'gemma3', 'gemma4', 'lfm2', 'gpt_oss', 'lfm2_moe', 'qwen3_5_moe'];
export const BUILT_FOLDER = 'build/decoders';

export const pathOfBuilt = (family, file) => join(BUILT_FOLDER, family, file);

export async function download(repository, file) {
  const path = pathOf(repository, file);
  if (existsSync(path)) return;
  const url = `${process.env.HF_ENDPOINT ?? 'https://huggingface.co'}/${repository}/resolve/main/${file}`;
  const response = await fetch(url).catch(error => {
    throw new Error(`Cannot download ${url}: ${error.cause?.message ?? error.message}`);
  });
  if (!response.ok) throw new Error(`Cannot download ${url}: status ${response.status}`);
  // Another suite may be downloading it too, and neither may see half a file.
  const unfinished = `${path}.${process.pid}`;
  mkdirSync(dirname(path), {recursive: true});
  writeFileSync(unfinished, new Uint8Array(await response.arrayBuffer()));
  renameSync(unfinished, path);
}

export function downloadMiniLm() {
  const files = ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'onnx/model.onnx', 'onnx/model_quantized.onnx'];
  return Promise.all(files.map(file => download(MINILM, file)));
}
