import * as tf from '@tensorflow/tfjs-core';
import {edgePainter} from '../../examples/video/edges.js';
import {assertValues, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {loadStock, STOCK} from '../support/stock.js';

describeOnGpu('in a page', {WEBGPU_CPU_FORWARD: false}, () => {
  it('the video example goes from canvas to canvas with no read-back', async () => {
    const [input, output] = [0, 1].map(() => Object.assign(document.createElement('canvas'), {width: 8, height: 4}));
    const context = input.getContext('2d');
    const paint = edgePainter(output);
    for (const edge of [2, 4, 6]) {
      context.fillStyle = 'white';
      context.fillRect(0, 0, 8, 4);
      context.fillStyle = 'black';
      context.fillRect(0, 0, edge, 4);
      const shown = new OffscreenCanvas(8, 4).getContext('2d');
      const {readBacks} = await countWork(() => {
        paint(input);
        shown.drawImage(output, 0, 0);
      });
      expect(readBacks).toBe(0);
      const colorAt = x => x === edge - 1 || x === edge ? [0, 255, 0, 255] : x < edge ? [0, 0, 0, 255] : [255, 255, 255, 255];
      assertValues(shown.getImageData(0, 1, 8, 1).data, Array.from({length: 8}, (_, x) => colorAt(x)).flat());
    }
  });

  it('tensors move between this backend and stock', async () => {
    loadStock();
    const here = tf.range(0, 4).neg();
    await tf.setBackend(STOCK);
    const there = here.mul(2);
    assertValues(await here.data(), [0, -1, -2, -3]);
    await tf.setBackend(BACKEND);
    assertValues(await there.add(here).data(), [0, -3, -6, -9]);
    expect(tf.findBackend(STOCK).numDataIds()).toBe(0);
  });
});
