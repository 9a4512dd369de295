/** kokoro-js as it is. */
import './local_fetch.js';
import {env as settings} from '@huggingface/transformers';
import {env, KokoroTTS} from 'kokoro-js';

env.wasmPaths = new URL('wasm/transformers3/', location).href;
settings.useBrowserCache = false;

export async function run({model, options, texts}) {
  const tts = await KokoroTTS.from_pretrained(model, options);
  const sounds = [];
  for (const [text, speed] of texts) sounds.push([...(await tts.generate(text, {voice: 'af_heart', speed})).audio]);
  return sounds;
}
