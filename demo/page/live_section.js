/** Runs MoveNet on a picture or the camera, frame after frame. */
import {median} from '../../bench/timing.js';
import {canRace} from './adapter.js';
import {byId, showError} from './dom.js';
import {formatMs} from './format.js';
import {runningTurn, stoppedWords, takeGpuTurn} from './gpu_turn.js';
import {showLiveBackends} from './live_backends.js';
import {watchForPictures} from './picture_drop.js';
import {openCamera, openPicture, openSample} from './sources.js';
import {holdFrame, showFrame} from './stage.js';
import {openWorker} from './workers.js';

const FRAMES_IN_MEDIAN = 30;

let chosenBackend;
let source;
/** The last picture, which is shown again when the camera closes. */
let picture;
/** The source that was asked for last. The camera may be allowed long after a picture was chosen in its place. */
let wanted;
let running;

const showFault = error => showError(byId('live-error'), error.message);

function showSource(next) {
  source?.close?.();
  source = next;
  if (source === undefined) return;
  if (source.close === undefined) picture = source;
  holdFrame(source);
  showFrame();
}

async function runFrames({backend, isCaptured, isAccelerated, showTime}, signal) {
  if (source === undefined) showSource(await openSample());
  const call = openWorker(signal);
  await call('pose.startPose', {backend, isCaptured, isAccelerated});
  let firstMs;
  for (let times = []; ; await new Promise(requestAnimationFrame)) {
    signal.throwIfAborted();
    const watched = source;
    watched.throwIfEnded?.();
    const {joints, ms} = await call('pose.findPose', {pixels: holdFrame(watched)});
    if (firstMs !== undefined) showTime(median(times = [...times, ms].slice(-FRAMES_IN_MEDIAN)));
    firstMs ??= ms;
    if (watched === source) byId('live-status').textContent = `${showFrame(joints)} of 17 joints. First frame ${formatMs(firstMs)}.`;
  }
}

async function run() {
  const turn = running = takeGpuTurn('the pose view');
  byId('live-toggle').textContent = 'Stop';
  byId('live-error').textContent = '';
  byId('live-status').textContent = 'Compiling…';
  await runFrames(chosenBackend(), turn.signal).catch(error => turn.signal.aborted || showFault(error));
  turn.abort();
  // A switch of backend has started another run, which goes on with the source.
  if (running !== turn) return;
  running = undefined;
  if (source !== picture) showSource(picture);
  byId('live-toggle').textContent = 'Run';
  byId('live-status').textContent = turn.stoppedFor === undefined ? '' : `${stoppedWords(turn)}.`;
}

/** A new source never stops another activity. Only Run does. */
function runWhenGpuIsFree() {
  if (running !== undefined || chosenBackend() === undefined) return;
  const other = runningTurn();
  if (other === undefined) return run();
  byId('live-status').textContent = `The pose follows when ${other.name} ends. Run stops that, and starts now.`;
  other.signal.addEventListener('abort', () => setTimeout(() => {
    if (other.stoppedFor === undefined) runWhenGpuIsFree();
    else if (running === undefined) byId('live-status').textContent = '';
  }));
}

async function watch(opening) {
  wanted = opening;
  byId('live-error').textContent = '';
  try {
    const opened = await opening;
    if (wanted !== opening) return opened.close?.();
    const other = running === undefined ? runningTurn() : undefined;
    if (other !== undefined && opened.close !== undefined) {
      opened.close();
      byId('live-status').textContent = `The camera is allowed, and would slow ${other.name}. Press Camera again when that ends.`;
      return;
    }
    showSource(opened);
    runWhenGpuIsFree();
  } catch (error) {
    if (wanted === opening) showFault(error);
  }
}

export async function setUpLiveView(adapter) {
  chosenBackend = showLiveBackends(adapter, () => running && run());
  byId('live-toggle').disabled = byId('use-camera').disabled = !canRace(adapter);
  byId('live-toggle').onclick = () => running === undefined ? run() : running.abort();
  byId('use-sample').onclick = () => watch(openSample());
  byId('use-camera').onclick = () => watch(openCamera());
  watchForPictures(file => watch(openPicture(file)));
  try {
    const sample = await openSample();
    if (source === undefined) showSource(sample);
  } catch (error) {
    byId('live-error').textContent = error.message;
  }
}
