import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {inputMaker, loadModel, relativeError, runFrame} from '../support/models.js';

/** The model on this backend, and a function that runs a frame and compares it with the cpu backend's. */
async function checked(name) {
  await tf.setBackend('cpu');
  const onCpu = loadModel(name);
  const reference = await runFrame(input => onCpu.execute(input), inputMaker(onCpu));
  onCpu.dispose();
  await tf.setBackend(BACKEND);
  const model = loadModel(name);
  const frame = async (execute = input => model.execute(input)) =>
    expect(relativeError(await runFrame(execute, inputMaker(model)), reference)).toBeLessThan(1e-3);
  return {model, frame};
}

/** These are the quick ones. `npm run models` checks them all. */
describeOnGpu('pretrained model', {WEBGPU_CPU_FORWARD: true}, () => {
  for (const name of ['blazeface', 'movenet-lightning']) {
    it(`${name} agrees with the cpu backend`, async () => {
      const {model, frame} = await checked(name);
      await frame();
      model.dispose();
    });
  }

  it('facemesh agrees with the cpu backend, eager and captured, and a steady frame builds nothing', async () => {
    const {model, frame} = await checked('facemesh');
    await frame();
    await frame();
    expect(await countWork(frame)).toEqual(
        jasmine.objectContaining({plansMade: 0, pipelinesCreated: 0, buffersCreated: 0, bindGroupsCreated: 0, readBacks: 1}));
    const step = capture(input => model.execute(input));
    await frame(step);
    step.dispose();
    model.dispose();
  });
});
