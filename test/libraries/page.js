/** Runs a sample of docs/libraries.md in a page, and then the library that it set up, on more frames. */
import {body} from '../../node_modules/@vladmandic/human/src/sample.ts';

const SIDE = 300;
const FRAMES = 5;

const xy = ({x, y}) => [x, y];

/** For each library, from what its sample declares to what it finds in a picture, as lists of numbers or names. */
const FINDERS = {
  async 'Human'({human}, image) {
    // By default Human skips its models while the picture changes little.
    const {face, body} = await human().detect(image, {cacheSensitivity: 0});
    return {
      mesh: face.flatMap(({meshRaw}) => meshRaw.flat()),
      emotions: face.flatMap(({emotion}) => emotion.map(each => each.emotion)),
      joints: body.flatMap(({keypoints}) => keypoints.flatMap(({positionRaw}) => positionRaw)),
    };
  },
  async 'nsfwjs'({classifier}, image) {
    const classes = await classifier().classify(image);
    return {names: classes.map(({className}) => className), logarithms: classes.map(({probability}) => Math.log(probability))};
  },
  async 'pose-detection'({detector}, image) {
    const keypoints = (await detector().estimatePoses(image)).flatMap(pose => pose.keypoints);
    return {joints: keypoints.flatMap(xy), scores: keypoints.map(({score}) => score)};
  },
  async 'face-api'({faceapi, options}, image) {
    const faces = await faceapi().detectAllFaces(image, options()).withFaceLandmarks(true);
    return {scores: faces.map(({detection}) => detection.score), points: faces.flatMap(({landmarks}) => landmarks.positions.flatMap(xy))};
  },
};

/** A person, further to the right in each frame, so that a replay with a stale input shows. */
function drawFrame(photo, frame) {
  const canvas = Object.assign(document.createElement('canvas'), {width: SIDE, height: SIDE});
  const context = canvas.getContext('2d', {willReadFrequently: true});
  context.fillRect(0, 0, SIDE, SIDE);
  context.drawImage(photo, 6 * frame, 0, SIDE, SIDE);
  return canvas;
}

/** Every copy of TF.js in a page shares one engine. */
function countKernelCalls() {
  const engine = globalThis._tfengine;
  const run = engine.runKernelFunc.bind(engine);
  const calls = {count: 0};
  engine.runKernelFunc = kernel => {
    calls.count++;
    return run(kernel);
  };
  return calls;
}

function listCompiles() {
  const {prototype} = globalThis.GPUDevice;
  const create = prototype.createComputePipelineAsync;
  const compiling = [];
  prototype.createComputePipelineAsync = function(descriptor) {
    compiling.push(create.call(this, descriptor));
    return compiling.at(-1);
  };
  return compiling;
}

export async function runLibrary(library, sampleUrl) {
  const compiling = listCompiles();
  const photo = await createImageBitmap(new Blob([Uint8Array.from(atob(body), letter => letter.charCodeAt(0))]));
  globalThis.image = drawFrame(photo, 0);
  const {declared} = await import(sampleUrl);
  const calls = countKernelCalls();
  const frames = [];
  for (let frame = 1; frame < FRAMES; frame++) {
    calls.count = 0;
    const found = await FINDERS[library](declared, drawFrame(photo, frame));
    frames.push({found, kernelCalls: calls.count, tensors: globalThis._tfengine.state.numTensors});
    // A model runs eagerly until the shaders of its recording are compiled.
    while (compiling.length > 0) await Promise.all(compiling.splice(0));
  }
  return {frames, isOnThisBackend: globalThis._tfengine.backend instanceof globalThis.WebGPUCustomBackend};
}
