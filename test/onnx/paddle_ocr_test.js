import {readFileSync} from 'node:fs';
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {MODEL_PATHS, readText} from '../../examples/ocr/reader.js';
import {assertSameResults, assertValues, describeOnGpu} from '../support/backends.js';
import {data, execute, runOnOnnxRuntime, tensorsOf} from '../support/onnx_models.js';
import {kernelsOfCall} from '../support/onnx_symbolic.js';
import {loadPicture} from '../support/picture.js';

const SIZES = {detector: [[2, 64, 96], [1, 96, 192]], orienter: [[3, 48, 100], [1, 48, 192]], recognizer: [[2, 48, 72], [1, 48, 160]]};

describeOnGpu('PaddleOCR', {}, () => {
  const picture = loadPicture('examples/ocr/sign.jpg');

  /** Parts of a picture of text, because in noise the detector finds nothing and every output is near 0. */
  function inputOf([batch, height, width]) {
    const values = Array.from({length: batch * 3 * height * width}, (_, i) => {
      const [x, y, plane] = [i % width, Math.floor(i / width) % height, Math.floor(i / width / height)];
      return picture.data[(y * picture.width + x + 30 * Math.floor(plane / 3)) * 4 + plane % 3] / 127.5 - 1;
    });
    return {x: data('float32', values, [batch, 3, height, width])};
  }

  for (const [name, sizes] of Object.entries(SIZES)) {
    it(`its ${name} agrees with onnxruntime at two sizes, with one recording`, async () => {
      const model = await loadOnnxModel(MODEL_PATHS[name]);
      for (const [call, inputs] of sizes.map(inputOf).entries()) {
        const wanted = await runOnOnnxRuntime(readFileSync(MODEL_PATHS[name]), inputs);
        expect(wanted[0].values.some(value => value > 0.5)).toBe(true);
        const kernels = await kernelsOfCall(async () => assertSameResults(await execute(model, inputs), wanted, 2e-4));
        if (call > 0) expect(kernels).toEqual([]);
      }
      model.dispose();
    });
  }

  it('its orienter, whose shapes are dynamic, can be captured', async () => {
    const model = await loadOnnxModel(MODEL_PATHS.orienter);
    const inputs = inputOf(SIZES.orienter[1]);
    const step = capture(x => Object.values(model.execute({x}))[0]);
    step(tf.zeros(inputs.x.shape));
    assertValues(await step(tensorsOf(inputs).x).data(), (await execute(model, inputs))[0].values, 1e-5);
    step.dispose();
    model.dispose();
  });

  it('the example reads a sign, with a line that is upside down', async () => {
    expect(await readText(picture)).toEqual(['Platform 42', 'Mind the gap']);
  });
});
