import * as tfl from '@tensorflow/tfjs-layers';
import {accelerate} from 'tfjs-backend-webgpu-custom';
import {describeOnGpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {contentsOf, expectSameContents, kernelsOf, settle} from '../support/replays.js';

const {layers} = tfl;

/** A plain model, and an accelerated one with the same weights. */
function twins(make, options) {
  const [plain, model] = [make(), make()];
  model.setWeights(plain.getWeights());
  return [plain, accelerate(model, options)];
}

async function expectSame([plain, model], call) {
  expectSameContents(await contentsOf(call(model)), await contentsOf(call(plain)));
}

const stack = (...list) => tfl.sequential({layers: list});
const dense = () => stack(layers.dense({units: 4, inputShape: [3], activation: 'tanh'}), layers.dropout({rate: 0.5}),
    layers.batchNormalization(), layers.dense({units: 2, activation: 'softmax'}));
const statefulLstm = () => stack(layers.lstm({units: 3, stateful: true, batchInputShape: [2, 2, 5]}));

describeOnGpu('accelerate, of a LayersModel', {WEBGPU_CPU_FORWARD: true}, () => {
  for (const [name, make, shape] of [['dense layers', dense, [20, 3]], ['a stateful LSTM', statefulLstm, [2, 2, 5]]]) {
    it(`replays ${name}`, async () => {
      const both = twins(make);
      const [plain, model] = both;
      const x = random(shape);
      expect(await settle(model, () => [model.predict(x), plain.predict(x)])).toBeNull();
      expect(await kernelsOf(() => model.predict(x))).toEqual([]);
      plain.predict(x);
      await expectSame(both, each => each.predict(x.neg()));
    });
  }
});
