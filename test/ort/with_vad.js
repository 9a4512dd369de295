/** vad-web as it is, on a vowel between two silences. */
import {NonRealTimeVAD} from '@ricky0123/vad-web';

const RATE = 16000;

/** The harmonics of a gliding pitch, under three formants. */
function vowelAt(time) {
  let sum = 0;
  for (let harmonic = 1; harmonic <= 24; harmonic++) {
    const gain = [700, 1200, 2600].reduce((total, formant) => total + 1 / (1 + ((harmonic * 130 - formant) / 120) ** 2), 0);
    sum += gain * Math.sin(2 * Math.PI * harmonic * (120 * time + 40 * time ** 2));
  }
  return 0.1 * sum;
}

export async function run() {
  const ortConfig = ({env}) => env.wasm.wasmPaths = new URL('.', location).href;
  const vad = await NonRealTimeVAD.new({modelURL: 'silero_vad_legacy.onnx', ortConfig, minSpeechMs: 100, redemptionMs: 100});
  const [chances, segments] = [[], []];
  const {modelProcessFunc} = vad.frameProcessor;
  vad.frameProcessor.modelProcessFunc = async frame => {
    const result = await modelProcessFunc(frame);
    chances.push(result.isSpeech);
    return result;
  };
  const audio = Float32Array.from({length: RATE}, (_, i) => i > 0.2 * RATE && i < 0.6 * RATE ? vowelAt(i / RATE) : 0);
  for await (const {start, end} of vad.run(audio, RATE)) segments.push([start, end]);
  return {chances, segments, isOnThisEngine: vad.ort.env.versions.web === undefined};
}
