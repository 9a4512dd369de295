import * as tf from '@tensorflow/tfjs-core';
import {capture, registerBackend, warmUp} from 'tfjs-backend-webgpu-custom';
import {assertValues, countWork, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {randomIndices} from '../support/inputs.js';

const {draw, fromPixels} = tf.browser;

function opaquePixels(width, height, seed = 0) {
  const bytes = Uint8ClampedArray.from({length: width * height * 4}, (_, i) => i % 4 === 3 ? 255 : (i * 37 + seed) % 251);
  return new ImageData(bytes, width, height);
}

function newCanvas(width = 1, height = 1) {
  return Object.assign(document.createElement('canvas'), {width, height});
}

function canvasOf(pixels, canvas = newCanvas(pixels.width, pixels.height)) {
  canvas.getContext('2d').putImageData(pixels, 0, 0);
  return canvas;
}

async function imageOf(pixels) {
  const image = Object.assign(new Image(), {src: canvasOf(pixels).toDataURL()});
  await image.decode();
  return image;
}

function bytesOn(canvas) {
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
  context.drawImage(canvas, 0, 0);
  return context.getImageData(0, 0, canvas.width, canvas.height).data;
}

describeOnGpu('fromPixels in a browser', {}, () => {
  it('copies every kind of source on the GPU, at sizes that grow and shrink', async () => {
    const copy = spyOn(tf.backend().device.queue, 'copyExternalImageToTexture').and.callThrough();
    const readBack = spyOn(OffscreenCanvasRenderingContext2D.prototype, 'getImageData').and.callThrough();
    for (const [width, height, channels] of [[5, 3, 3], [64, 9, 4], [131, 2, 1], [1, 1, 2]]) {
      const pixels = opaquePixels(width, height);
      const wanted = pixels.data.filter((_, i) => i % 4 < channels);
      const offscreen = canvasOf(pixels, new OffscreenCanvas(width, height));
      for (const source of [pixels, canvasOf(pixels), offscreen, await createImageBitmap(pixels), await imageOf(pixels)]) {
        const image = fromPixels(source, channels);
        expect(image.shape).toEqual([height, width, channels]);
        assertValues(await image.data(), wanted, 0, source.constructor.name);
      }
    }
    expect(copy).toHaveBeenCalledTimes(16);
    expect(readBack).not.toHaveBeenCalled();
  });

  it('reads a video\'s frame', async () => {
    const canvas = newCanvas(32, 18);
    const video = Object.assign(document.createElement('video'), {muted: true, srcObject: canvas.captureStream()});
    const context = Object.assign(canvas.getContext('2d'), {fillStyle: 'rgb(200, 100, 50)'});
    const painting = setInterval(() => context.fillRect(0, 0, 32, 18), 20);
    try {
      await video.play();
      await new Promise(resolve => video.requestVideoFrameCallback(resolve));
      const image = fromPixels(video);
      expect(image.shape).toEqual([18, 32, 3]);
      assertValues(await image.data(), Array.from({length: image.size}, (_, i) => [200, 100, 50][i % 3]), 0.05);
    } finally {
      clearInterval(painting);
      video.srcObject.getTracks().forEach(track => track.stop());
    }
  });

  it('does not premultiply alpha', () => {
    const canvas = canvasOf(new ImageData(Uint8ClampedArray.of(255, 100, 0, 51), 1, 1));
    return expectSameAsCpu(() => fromPixels(canvas, 4));
  });

  it('scales an image to the size of its element', async () => {
    const image = Object.assign(await imageOf(opaquePixels(8, 8)), {width: 4, height: 12});
    await expectSameAsCpu(() => fromPixels(image));
  });

  it('reads a canvas that is blank, or wider than any texture', async () => {
    const wide = canvasOf(opaquePixels(tf.backend().device.limits.maxTextureDimension2D + 1, 1));
    await expectSameAsCpu(() => [newCanvas(3, 2), new OffscreenCanvas(3, 2), wide].map(canvas => fromPixels(canvas, 4)));
  });

  it('draws a source that WebGPU refuses', async () => {
    spyOn(tf.backend().device.queue, 'copyExternalImageToTexture').and.throwError(new TypeError('Not a source.'));
    const pixels = opaquePixels(7, 5);
    assertValues(await fromPixels(canvasOf(pixels), 4).data(), pixels.data);
  });

  it('takes a snapshot at each call', async () => {
    const canvas = newCanvas(9, 4);
    const frames = [0, 1, 2].map(seed => opaquePixels(9, 4, seed));
    const images = frames.map(pixels => fromPixels(canvasOf(pixels, canvas), 4));
    canvas.width = 1;
    for (const [i, image] of images.entries()) assertValues(await image.data(), frames[i].data);
  });

  it('creates and leaks nothing once it is warm', async () => {
    const [source, target] = [canvasOf(opaquePixels(70, 20)), newCanvas()];
    const frame = async () => {
      const image = tf.tidy(() => tf.sub(tf.scalar(255, 'int32'), fromPixels(source)));
      draw(image, target);
      await image.data();
      image.dispose();
    };
    await frame();
    await frame();
    const createTexture = spyOn(tf.backend().device, 'createTexture').and.callThrough();
    const configure = spyOn(GPUCanvasContext.prototype, 'configure').and.callThrough();
    const {bytesInUse} = tf.backend().graph.runtime.pool;
    expect(await countWork(frame)).toEqual(jasmine.objectContaining({buffersCreated: 0, pipelinesCreated: 0, plansMade: 0}));
    expect(createTexture).not.toHaveBeenCalled();
    expect(configure).not.toHaveBeenCalled();
    expect(tf.backend().graph.runtime.pool.bytesInUse).toBe(bytesInUse);
  });

  it('names a source that has no pixels', async () => {
    const bitmap = await createImageBitmap(opaquePixels(2, 2));
    bitmap.close();
    for (const source of [bitmap, document.createElement('video')]) expect(() => fromPixels(source)).toThrowError(/0 by 0 pixels/);
  });

  it('cannot be captured, and neither can draw', () => {
    expect(() => capture(() => fromPixels(opaquePixels(2, 2)))()).toThrowError(/calls fromPixels/);
    expect(() => capture(image => draw(image, newCanvas()))(tf.zeros([2, 2, 3]))).toThrowError(/calls draw/);
  });

  it('works in a worker, and so does draw', async () => {
    const pixels = opaquePixels(6, 5);
    const worker = new Worker('/base/build/test/pixels_worker.js');
    try {
      worker.postMessage(await createImageBitmap(pixels));
      const {data} = await new Promise((onmessage, onerror) => Object.assign(worker, {onmessage, onerror}));
      expect(data.error).toBeUndefined();
      assertValues(data.values, pixels.data);
    } finally {
      worker.terminate();
    }
  });
});

describeOnGpu('draw', {}, () => {
  for (const contextType of ['webgpu', '2d']) {
    it(`shows what toPixels computes on a ${contextType} canvas, and reads nothing back`, async () => {
      for (const canvas of [newCanvas(), new OffscreenCanvas(1, 1)]) {
        for (const shape of [[3, 70, 3], [9, 5], [2, 64, 1]]) {
          const bytes = randomIndices(shape, 256);
          for (const image of [bytes, tf.div(tf.cast(bytes, 'float32'), 256)]) {
            const wanted = await tf.browser.toPixels(image);
            let shown;
            const {readBacks} = await countWork(() => {
              draw(image, canvas, {contextOptions: {contextType}});
              shown = bytesOn(canvas);
            });
            expect([readBacks, canvas.height, canvas.width]).toEqual([0, shape[0], shape[1]]);
            assertValues(shown, wanted);
          }
        }
        expect(canvas.getContext(contextType)).not.toBeNull();
      }
    });
  }

  it('replaces what a 2D canvas held, whatever state it was left in', () => {
    const canvas = canvasOf(opaquePixels(2, 1));
    canvas.getContext('2d').translate(1, 0);
    draw(tf.tensor3d([255, 0, 0, 51, 9, 9, 9, 0], [1, 2, 4], 'int32'), canvas);
    assertValues(bytesOn(canvas), [255, 0, 0, 51, 0, 0, 0, 0]);
  });

  it('clamps values that are out of range', () => {
    const canvas = newCanvas();
    draw(tf.tensor3d([-1, 2, NaN, Infinity, -Infinity, 0.5], [1, 2, 3]), canvas);
    assertValues(bytesOn(canvas), [0, 255, 0, 255, 255, 0, 128, 255]);
  });

  it('names what it cannot draw on, and leaks nothing', () => {
    const image = tf.fill([1, 1], 0.5);
    const taken = newCanvas();
    taken.getContext('bitmaprenderer');
    draw(image, newCanvas());
    const {bytesInUse} = tf.backend().graph.runtime.pool;
    expect(() => draw(image, taken)).toThrowError(/not webgpu or 2d/);
    expect(() => draw(image, newCanvas(), {contextOptions: {contextType: 'webgl'}})).toThrowError(/webgl is not supported/);
    expect(() => draw(tf.zeros([0, 2]), newCanvas())).toThrowError(/empty image/);
    expect(tf.backend().graph.runtime.pool.bytesInUse).toBe(bytesInUse);
  });
});

describeOnGpu('the first frame that is drawn', {WEBGPU_CPU_FORWARD: false}, () => {
  /** On a new device, which has compiled nothing yet. */
  async function compilesOf(work) {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    registerBackend({name: 'own', device, priority: 0});
    await tf.setBackend('own');
    try {
      const spies = ['createComputePipeline', 'createComputePipelineAsync'].map(name => spyOn(device, name).and.callThrough());
      const {pipelinesCreated} = await countWork(work);
      expect(pipelinesCreated).toBeGreaterThan(2);
      const [blocking, parallel] = spies.map(spy => spy.calls.count());
      return {blocking, parallel, pipelinesCreated};
    } finally {
      tf.removeBackend('own');
      device.destroy();
    }
  }

  /** It changes nothing, in as many dispatches as `steps`. */
  const filter = (image, steps) => {
    let result = tf.reshape(tf.cast(image, 'float32'), [-1, 3]);
    for (let i = 0; i < steps; i++) result = tf.matMul(result, tf.tensor2d([1, 0, 0, 0, 1, 0, 0, 0, 1], [3, 3]));
    return tf.reshape(tf.cast(result, 'int32'), image.shape);
  };

  for (const [name, wrap] of Object.entries({plain: fn => fn, captured: capture})) {
    for (const contextType of ['webgpu', '2d']) {
      it(`compiles nothing synchronously in warmUp: ${name}, on a ${contextType} canvas`, async () => {
        const frames = [0, 1, 2].map(seed => opaquePixels(9, 4, seed));
        const [source, targets] = [newCanvas(9, 4), frames.map(() => newCanvas())];
        const {blocking, parallel, pipelinesCreated} = await compilesOf(async () => {
          const model = wrap(image => filter(image, 2));
          const options = {contextOptions: {contextType}};
          const frame = i => tf.tidy(() => draw(model(fromPixels(canvasOf(frames[i], source))), targets[i], options));
          await warmUp(() => [0, 1].forEach(frame));
          frame(2);
          targets.forEach((target, i) => assertValues(bytesOn(target), frames[i].data));
        });
        expect([blocking, parallel]).toEqual([0, pipelinesCreated]);
      });
    }

    it(`shows at once without warmUp, with Chromium compiling in parallel meanwhile: ${name}`, async () => {
      const [pixels, target] = [opaquePixels(9, 4), newCanvas()];
      const {blocking, parallel, pipelinesCreated} = await compilesOf(async () => {
        tf.tidy(() => draw(wrap(image => filter(image, 80))(fromPixels(canvasOf(pixels))), target));
        assertValues(bytesOn(target), pixels.data);
        await tf.nextFrame();
      });
      if (navigator.userAgent.includes('Firefox')) return expect(blocking + parallel).toBe(pipelinesCreated);
      // The shader that is needed first gains nothing from a head start.
      expect(parallel).toBeGreaterThanOrEqual(pipelinesCreated - 1);
      expect(Math.max(blocking, parallel)).toBeLessThanOrEqual(pipelinesCreated);
    });
  }
});
