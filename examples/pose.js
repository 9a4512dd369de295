/** npm start [-- PICTURE.jpg]: finds a person's joints with MoveNet, on this backend and on stock. */
import * as tf from '@tensorflow/tfjs-core';
import {CUSTOM, startEngine, STOCK} from '../bench/engines.js';
import {elapsedMs, medianMs} from '../bench/timing.js';
import {loadModel} from '../test/support/models.js';
import {loadPicture} from '../test/support/picture.js';

const JOINTS = ['nose',
    ...['eye', 'ear', 'shoulder', 'elbow', 'wrist', 'hip', 'knee', 'ankle'].flatMap(part => [`left ${part}`, `right ${part}`])];
const INPUT_SIDE = 192;

async function findPose(model, image) {
  const joints = tf.tidy(() => {
    const resized = tf.image.resizeBilinear(image, [INPUT_SIDE, INPUT_SIDE]);
    return tf.reshape(model.execute(tf.cast(tf.expandDims(resized), 'int32')), [JOINTS.length, 3]);
  });
  const rows = await joints.array();
  joints.dispose();
  return rows;
}

function pixelsAsTensor({data, width, height}) {
  return tf.tensor3d(Int32Array.from(data.filter((_, i) => i % 4 !== 3)), [height, width, 3], 'int32');
}

/** A frame takes seconds on a software adapter, so there it is timed once. */
function timeFrame(frame, isSoftware) {
  return isSoftware ? elapsedMs(frame) : medianMs(frame, 2000);
}

async function main() {
  const picture = loadPicture(process.argv[2]);
  const frameMs = {};
  for (const backend of [CUSTOM, STOCK]) {
    const {adapter} = await startEngine(backend);
    const model = loadModel('movenet-lightning');
    const image = pixelsAsTensor(picture);
    const joints = await findPose(model, image);
    if (backend === CUSTOM) {
      console.log(`Adapter: ${adapter.name}`);
      if (adapter.isSoftware) console.log('No GPU: this software adapter is slow, and its times say nothing about a GPU.');
      console.log(`\nMoveNet Lightning on a ${picture.width}x${picture.height} picture:`);
      joints.forEach(([y, x, score], i) => console.log(
          `  ${JOINTS[i].padEnd(15)} x ${(x * picture.width).toFixed(0).padStart(4)}  y ${(y * picture.height).toFixed(0).padStart(4)}` +
          `  ${(score * 100).toFixed(0).padStart(3)}% sure`));
      console.log('\nTime for a frame:');
    }
    frameMs[backend] = await timeFrame(() => findPose(model, image), adapter.isSoftware);
    console.log(`  ${(backend === STOCK ? 'stock webgpu' : backend).padEnd(15)} ${frameMs[backend].toFixed(1)} ms`);
  }
  console.log(`  stock takes ${(frameMs[STOCK] / frameMs[CUSTOM]).toFixed(1)} times as long`);
}

main().catch(error => {
  console.error(error.message);
  process.exitCode = 1;
});
