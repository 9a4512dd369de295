/** node examples/libraries/layers.js: fits a tfjs-layers model to a parabola, saves it, and loads it again. */
import * as tf from '@tensorflow/tfjs';
import 'tfjs-backend-webgpu-custom/node';
import {modelFile} from './files.js';

await tf.setBackend('webgpu-custom');
console.log(`Backend: ${tf.getBackend()}`);

const model = tf.sequential({layers: [
  tf.layers.dense({inputShape: [1], units: 16, activation: 'tanh', kernelInitializer: tf.initializers.randomNormal({stddev: 1, seed: 1})}),
  tf.layers.dense({units: 1, kernelInitializer: 'zeros'}),
]});
model.compile({optimizer: tf.train.adam(0.05), loss: 'meanSquaredError'});

const x = tf.linspace(-1, 1, 64).reshape([64, 1]);
const {history} = await model.fit(x, x.square(), {epochs: 120, batchSize: 64, verbose: 0});
console.log(`Loss: ${history.loss[0].toFixed(4)} at first, ${history.loss.at(-1).toFixed(4)} at last`);

const file = modelFile('build/parabola/model.json');
await model.save(file);
const loaded = await tf.loadLayersModel(file);

const points = tf.tensor([[-0.8], [0], [0.5]]);
for (const [name, each] of Object.entries({trained: model, loaded})) {
  const squares = await each.predict(points).data();
  console.log(`The ${name} model's squares of -0.8, 0 and 0.5: ${Array.from(squares, value => value.toFixed(4)).join(' ')}`);
}
