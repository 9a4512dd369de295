/** npm run soak: runs for minutes with changing shapes, checks every result, and fails if memory or frame time rises. */
import {parseArgs} from 'node:util';
import {getHeapCodeStatistics, setFlagsFromString} from 'node:v8';
import {runInNewContext} from 'node:vm';
import {relativeError} from './frames.js';
import {CUSTOM, startEngine} from './engines.js';
import {FEWEST_WINDOWS, risesIn} from './soak/flatness.js';
import {startInference, startNewOnnxShapes, startNewShapes, startTraining} from './soak/workloads.js';
import {median} from './timing.js';

const USAGE = `npm run soak -- [--frames N] [--steps N] [--new-shapes N] [--onnx-shapes N] [--shapes N] [--seconds N] [--ignore-time]
  --frames       inference frames, plain and captured in turn (default 100000)
  --steps        training steps, plain and captured in turn (default 20000)
  --new-shapes   frames that each need a new plan, so that the caches evict (default 15000)
  --onnx-shapes  frames of an ONNX model, each with a new shape (default 20000)
  --shapes       how many shapes the first two go round (default 48)
  --seconds      the time limit, which the four share (default 480)
  --ignore-time  do not fail on a rise in frame time, for a busy machine`;
const DEFAULTS = {'frames': 100000, 'steps': 20000, 'new-shapes': 15000, 'onnx-shapes': 20000, 'shapes': 48, 'seconds': 480};
const WINDOWS = 20;
const TOLERANCE = 1e-3;
const COLUMNS = ['frames', 'median ms', 'GPU KiB', 'heap KiB', 'process MiB'];

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const printRow = cells => console.log(cells.map(cell => String(cell).padStart(12)).join(''));

async function measureMemory(engine) {
  await engine.finished();
  // Dawn's objects go in finalizers, which run in a later task and leave garbage of their own.
  collectGarbage();
  await new Promise(resolve => setTimeout(resolve, 10));
  collectGarbage();
  const {heapUsed, arrayBuffers, rss} = process.memoryUsage();
  // The JIT's code grows for thousands of steps, and is no leak.
  const jitBytes = getHeapCodeStatistics().code_and_metadata_size;
  return {gpuBytes: engine.memory.bytes, heapBytes: heapUsed - jitBytes + arrayBuffers, rss};
}

/** Returns the windows from the point where the caches are full. Each is whole periods, so all hold the same work. */
async function runWindows(engine, {frame, period, settle}, count, limitMs) {
  const deadline = performance.now() + limitMs;
  const windows = [];
  let done = 0;
  printRow(COLUMNS);
  while (done < count && performance.now() < deadline) {
    const times = [];
    const windowEnd = performance.now() + limitMs / WINDOWS;
    const isFull = () => done % period === 0 && (times.length >= count / WINDOWS || performance.now() > windowEnd);
    do {
      const start = performance.now();
      const [got, wanted] = await frame(done++);
      times.push(performance.now() - start);
      const error = relativeError(got, wanted);
      if (!(error <= TOLERANCE)) throw new Error(`Frame ${done} is wrong: off by ${error}.`);
    } while (done < count && performance.now() < deadline && !isFull());
    const window = {medianMs: median(times.splice(0)), ...await measureMemory(engine)};
    const [gpu, heap, rss] = [window.gpuBytes, window.heapBytes, window.rss / 1024].map(bytes => Math.round(bytes / 1024));
    printRow([done, window.medianMs.toFixed(3), gpu, heap, rss]);
    if (done >= settle && done % period === 0) windows.push(window);
  }
  if (done < count) console.log(`The time limit ended it after ${done} of ${count}.`);
  return windows;
}

function readOptions() {
  const numbers = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, {type: 'string', default: String(value)}]));
  const {values} = parseArgs({options: {...numbers, 'ignore-time': {type: 'boolean'}, 'help': {type: 'boolean'}}});
  for (const name of Object.keys(DEFAULTS)) {
    const least = name === 'shapes' || name === 'seconds' ? 1 : 0;
    const isValid = /^\d+$/.test(values[name]) && values[name] >= least;
    if (!isValid) throw new Error(`--${name} takes a whole number from ${least}, not ${values[name]}.`);
    values[name] = Number(values[name]);
  }
  return values;
}

async function main() {
  const options = readOptions();
  if (options.help) return console.log(USAGE);
  const deadline = performance.now() + options.seconds * 1000;
  const engine = await startEngine(CUSTOM);
  console.log(`Adapter: ${engine.adapter.name}`);
  const measures = ['gpuBytes', 'heapBytes', ...options['ignore-time'] ? [] : ['medianMs']];
  const phases = [
    ['training', options.steps, startTraining],
    ['inference', options.frames, startInference],
    ['new ONNX shapes', options['onnx-shapes'], startNewOnnxShapes],
    // Last, because caches that it left full could hide a leak as they emptied.
    ['new shapes', options['new-shapes'], startNewShapes],
  ].filter(([, count]) => count > 0);
  for (const [i, [name, count, start]] of phases.entries()) {
    console.log(`\n${name}`);
    const work = await start(options.shapes);
    const windows = await runWindows(engine, work, count, (deadline - performance.now()) / (phases.length - i));
    const rises = windows.length < FEWEST_WINDOWS ? null : risesIn(windows, measures);
    const verdict = rises === null ? 'too short to judge' : rises.length === 0 ? 'flat' : `FAILED: ${rises.join('; ')}`;
    console.log(`${name}: results right, ${verdict}`);
    if (rises?.length > 0) process.exitCode = 1;
  }
}

main().catch(error => {
  console.error(error.code?.startsWith('ERR_PARSE_ARGS') ? `${error.message}\n${USAGE}` : error.message);
  process.exit(2);
});
