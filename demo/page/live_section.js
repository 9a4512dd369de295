/** Runs MoveNet on a picture or the camera, frame after frame. */
import {median} from '../../bench/timing.js';
import {byId} from './dom.js';
import {formatMs} from './format.js';
import {takeGpuTurn} from './gpu_turn.js';
import {showLiveBackends} from './live_backends.js';
import {openCamera, openPicture, openSample} from './sources.js';
import {holdFrame, showFrame} from './stage.js';
import {openWorker} from './workers.js';

const FRAMES_IN_MEDIAN = 30;

let chosenBackend;
let source;
/** The last picture, which is shown again when the camera closes. */
let picture;
let running;

function showSource(next) {
  source?.close?.();
  source = next;
  if (source.close === undefined) picture = source;
  holdFrame(source);
  showFrame();
}

async function runFrames({backend, isCaptured, showTime}, signal) {
  const call = openWorker(signal);
  await call('pose.startPose', {backend, isCaptured});
  let firstMs;
  for (let times = []; ; await new Promise(requestAnimationFrame)) {
    signal.throwIfAborted();
    const watched = source;
    const {joints, ms} = await call('pose.findPose', {pixels: holdFrame(watched)});
    if (firstMs !== undefined) showTime(median(times = [...times, ms].slice(-FRAMES_IN_MEDIAN)));
    firstMs ??= ms;
    if (watched === source) byId('live-status').textContent = `${showFrame(joints)} of 17 joints. First frame ${formatMs(firstMs)}.`;
  }
}

async function run() {
  const turn = running = takeGpuTurn();
  byId('live-toggle').textContent = 'Stop';
  byId('live-error').textContent = '';
  byId('live-status').textContent = 'Compiling…';
  await runFrames(chosenBackend(), turn.signal).catch(error => {
    if (!turn.signal.aborted) byId('live-error').textContent = error.message;
  });
  turn.abort();
  // A switch of backend has started another run, which goes on with the source.
  if (running !== turn) return;
  running = undefined;
  if (source !== picture) showSource(picture);
  byId('live-toggle').textContent = 'Run';
  byId('live-status').textContent = '';
}

async function watch(opening) {
  byId('live-error').textContent = '';
  try {
    showSource(await opening);
    if (running === undefined) run();
  } catch (error) {
    byId('live-error').textContent = error.message;
  }
}

export async function setUpLiveView(adapter) {
  chosenBackend = showLiveBackends(adapter, () => running && run());
  showSource(await openSample());
  byId('live-toggle').onclick = () => running === undefined ? run() : running.abort();
  byId('use-sample').onclick = () => watch(openSample());
  byId('use-camera').onclick = () => watch(openCamera());
  byId('use-picture').onchange = ({target}) => {
    if (target.files.length > 0) watch(openPicture(target.files[0]));
    target.value = '';
  };
}
