/** An ONNX model from cold, with a new length at each call: this package's `/ort` against onnxruntime-web, through the same code. */
import {relativeError} from '../../../bench/frames.js';
import {onnxRuntimeEngine} from '../../../bench/onnx/worker/onnxruntime_engine.js';
import {profiled} from '../../../bench/profiling.js';
import {coldTimes} from '../../../bench/rows/cold_times.js';
import {hash} from '../../../bench/seeded.js';
import {elapsedMs} from '../../../bench/timing.js';
import {importOnnxRuntime, startOnnxRuntime} from '../own/onnxruntime.js';
import {encoderBytes, VOCABULARY} from './encoder.js';

const TOLERANCE = 1e-3;
/** Those of sentences: distinct, and in no order. */
const LENGTHS = Array.from({length: 24}, (_, i) => 4 + (i * 37 + 11) % 53);

const createSession = (ort, bytes, provider) => ort.InferenceSession.create(bytes, {executionProviders: [provider], logSeverityLevel: 3});

async function embed(ort, session, length) {
  const tokens = BigInt64Array.from({length}, (_, i) => BigInt(hash(i, length) % VOCABULARY));
  return (await session.run({input_ids: new ort.Tensor('int64', tokens, [1, length])})).last_hidden_state.data;
}

export const COLD_ONNX_ROW = {
  group: 'changing sizes in ONNX',
  name: 'text encoder, a new length each call',
  contenders: ['custom', 'onnxruntime'],
  checkedAgainst: 'every output of onnxruntime-web on the CPU',
  isFromCold: true,
  tolerance: TOLERANCE,
  /** An engine's own download, its device and its WebAssembly are ready before the timing. */
  async start(key) {
    if (key === 'onnxruntime') return {...await startOnnxRuntime(), ort: await importOnnxRuntime()};
    const ort = await import('tfjs-backend-webgpu-custom/ort');
    return {...await onnxRuntimeEngine(ort, false), ort};
  },
  async reference() {
    const ort = await importOnnxRuntime();
    const session = await createSession(ort, encoderBytes(), 'wasm');
    const outputs = [];
    for (const length of LENGTHS) outputs.push(await embed(ort, session, length));
    return outputs;
  },
  async measure({ort}, {reference}) {
    const bytes = encoderBytes();
    const [times, outputs] = [[], []];
    let session;
    await profiled('first pass', async () => {
      for (const length of LENGTHS) {
        times.push(await elapsedMs(async () => {
          // The first call pays for the load, as an engine may compile in either.
          session ??= await createSession(ort, bytes, 'webgpu');
          outputs.push(await embed(ort, session, length));
        }));
      }
    });
    const error = relativeError(outputs, reference);
    if (!(error <= TOLERANCE)) throw new Error(`wrong result, off by ${error}`);
    return {error, ...coldTimes(times), lengths: LENGTHS, times};
  },
};
