/** A whole library, end to end: `human.detect` finds a face, its mesh, its emotion and a body in a picture that is on the GPU. */
import * as tf from '@tensorflow/tfjs-core';
import * as custom from 'tfjs-backend-webgpu-custom';
import {CUSTOM} from '../backend_names.js';
import {relativeError} from '../frames.js';
import {profiled} from '../profiling.js';
import {runUntilReplaying} from '../replaying.js';
import {elapsedMs, medianMs} from '../timing.js';

/** Human rounds its boxes to whole pixels and its emotions to hundredths. */
const TOLERANCE = 0.02;
const SCHEME = 'bench://';
const SHRINK = 3;
const OFF = {enabled: false};

/** Human's own picture of a person, as 400x400 pixels. */
async function loadPicture() {
  const [{decode}, {body}] = await Promise.all([import('jpeg-js'), import('../../node_modules/@vladmandic/human/src/sample.ts')]);
  const {data, width, height} = decode(Uint8Array.from(atob(body), letter => letter.charCodeAt(0)), {useTArray: true, formatAsRGBA: false});
  const picture = tf.buffer([1, height / SHRINK, width / SHRINK, 3]);
  for (let i = 0; i < picture.size; i++) {
    const [, y, x, channel] = picture.indexToLoc(i);
    picture.values[i] = data[(y * width + x) * SHRINK * 3 + channel];
  }
  return picture.toTensor();
}

/** Gives the library, and a function that runs a frame and lists what it found. */
async function startHuman(loadModel) {
  // This build uses the TF.js of the other rows. It registers more backends, so they must not import it.
  const {Human} = await import('../../node_modules/@vladmandic/human/dist/human.esm-nobundle.js');
  tf.io.registerLoadRouter(url => url.startsWith?.(SCHEME) ? {
    async load() {
      const model = await loadModel(url.slice(SCHEME.length, -'.json'.length));
      model.dispose();
      return model.artifacts;
    },
  } : null);
  const human = new Human({
    backend: tf.getBackend(), modelBasePath: SCHEME, cacheModels: false,
    // By default Human skips its models while the picture stays the same.
    cacheSensitivity: 0,
    face: {iris: OFF, description: OFF}, hand: OFF,
  });
  await human.load();
  const picture = await loadPicture();
  async function detect() {
    const {face: [face], body: [body]} = await human.detect(picture);
    if (face === undefined || body === undefined) throw new Error('wrong result, with no face or no body');
    return [face.mesh.flat(), face.emotion.map(({score}) => score), body.keypoints.flatMap(({positionRaw}) => positionRaw)];
  }
  return {human, detect};
}

export const HUMAN_ROW = {
  group: 'libraries',
  name: 'human.detect',
  needsOwnProcess: true,
  reference: async ({loadModel}) => (await startHuman(loadModel)).detect(),
  async measure(engine, {budgetMs, reference, loadModel}) {
    const {human, detect} = await startHuman(loadModel);
    const check = found => {
      if (tf.getBackend() !== engine.name) throw new Error(`Human changed the backend to ${tf.getBackend()}`);
      const error = relativeError(found, reference);
      if (!(error <= TOLERANCE)) throw new Error(`wrong result, off by ${error}`);
      return error;
    };
    const frameMs = async part => {
      const ms = await medianMs(detect, budgetMs, {warmUpMs: budgetMs, part});
      check(await detect());
      return ms;
    };
    let found;
    const firstMs = await profiled('first frame', () => elapsedMs(async () => found = await detect()));
    const result = {error: check(found), firstMs, ms: await frameMs('steady'), peakBytes: engine.memory.peakBytes};
    // An older source tree lacks the export.
    if (engine.name === CUSTOM && custom.accelerate !== undefined) {
      custom.accelerate(human.tf);
      await runUntilReplaying(Object.values(human.models.models).filter(Boolean), detect);
      result.acceleratedMs = await frameMs('accelerated');
    }
    return result;
  },
  async rehearse(engine, {loadModel, heading}) {
    const {human} = await startHuman(loadModel);
    heading('up to the detectors, since with no results Human goes no further');
    await human.detect(await loadPicture());
  },
};
