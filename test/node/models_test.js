import * as tf from '@tensorflow/tfjs-core';
import {accelerate, capture, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {inputMaker, loadModel, relativeError, runFrame} from '../support/models.js';
import {contentsOf, expectSameContents, kernelsOf} from '../support/replays.js';

/** The quick ones. `npm run models` checks them all. */
const MODELS = ['blazeface', 'facemesh', 'movenet-lightning'];

describeOnGpu('pretrained model', {WEBGPU_CPU_FORWARD: true}, () => {
  for (const name of MODELS) {
    it(`${name} agrees with the cpu backend, eager, captured and accelerated, and a steady frame builds nothing`, async () => {
      await tf.setBackend('cpu');
      const onCpu = loadModel(name);
      const reference = await runFrame(input => onCpu.execute(input), inputMaker(onCpu));
      onCpu.dispose();

      await tf.setBackend(BACKEND);
      const model = loadModel(name);
      const frame = () => runFrame(input => model.execute(input), inputMaker(model));
      expect(relativeError(await frame(), reference)).toBeLessThan(1e-3);
      await frame();
      await frame();
      const work = await countWork(async () => expect(relativeError(await frame(), reference)).toBeLessThan(1e-3));
      expect(work).toEqual(jasmine.objectContaining(
          {plansMade: 0, pipelinesCreated: 0, buffersCreated: 0, bindGroupsCreated: 0, readBacks: 1}));
      const step = capture(input => model.execute(input));
      expect(relativeError(await runFrame(step, inputMaker(model)), reference)).toBeLessThan(1e-3);
      step.dispose();
      accelerate(model);
      for (let i = 0; i < 2; i++) expect(relativeError(await frame(), reference)).toBeLessThan(1e-3);
      expect(whyEager(model)).toBeNull();
      model.dispose();
    });
  }

  it('handtrack replays the parts around its loop and its suppressions', async () => {
    const model = loadModel('handtrack');
    const image = tf.tidy(() => tf.randomUniform([1, 320, 320, 3], 0, 255, 'int32', 1));
    const frame = async () => {
      const {numTensors} = tf.memory();
      let outputs;
      const kernels = await kernelsOf(async () => outputs = await model.executeAsync(image));
      const contents = await contentsOf(outputs);
      tf.dispose(outputs);
      return {kernels, contents, leaked: tf.memory().numTensors - numTensors};
    };
    const plain = await frame();
    accelerate(model);
    await warmUp(() => model.executeAsync(image));
    const replayed = await frame();
    expect([whyEager(model), replayed.leaked, replayed.kernels.filter(name => /Conv/.test(name))]).toEqual([null, 0, []]);
    expect(replayed.kernels.length).toBeLessThan(plain.kernels.length / 10);
    expectSameContents(replayed.contents, plain.contents);
    model.dispose();
  });
});
