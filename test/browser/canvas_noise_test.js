import * as tf from '@tensorflow/tfjs-core';
import {registerBackend} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {hash} from '../support/seeded.js';

const NAMES_THE_CANVAS = /canvas.*await tensor\.data\(\)/;
const {getImageData} = OffscreenCanvasRenderingContext2D.prototype;
/** Around the ends of a block, of a small page, of the small canvas's reach and of a large page. */
const SIZES = [1, 45, 46, 47, 1503, 1504, 3007, 3008, 12031, 12032, 385023, 385024, 800000];

/** A new device each time, because a device's reader remembers that it met noise. */
function describeOnNewDevices(name, specs) {
  describeOnGpu(name, {WEBGPU_CPU_FORWARD: false}, () => {
    let device;
    beforeEach(async () => {
      device = await (await navigator.gpu.requestAdapter()).requestDevice();
      registerBackend({name: 'own', device, priority: 0});
      await tf.setBackend('own');
    });
    afterEach(() => {
      tf.removeBackend('own');
      device.destroy();
    });
    specs();
  });
}

/** A tensor that only the GPU has, and its values, which use all 32 bits. */
function computed(size, seed = 0) {
  const wanted = Int32Array.from({length: size}, (_, i) => Math.imul(i + seed + 1, 0x9e3779b1));
  return [tf.reverse(tf.tensor1d(wanted.slice().reverse(), 'int32')), wanted];
}

function alterPixels(alter) {
  return spyOn(OffscreenCanvasRenderingContext2D.prototype, 'getImageData').and.callFake(function(...area) {
    const image = getImageData.apply(this, area);
    alter(image.data);
    return image;
  });
}

function expectExactReads() {
  for (const size of SIZES) {
    const [tensor, wanted] = computed(size);
    assertValues(tensor.dataSync(), wanted, 0, `a read of ${size}`);
  }
}

/** Each result has a check of its own pending when the synchronous read comes. */
async function expectGoodTensorsToLast(readSync) {
  const cases = Array.from({length: 40}, (_, i) => computed(100 + 300 * i, i));
  tf.backend().flush();
  readSync(...computed(10));
  for (const [tensor, wanted] of cases) assertValues(await tensor.data(), wanted);
}

function specsForNoise() {
  it('dataSync is exact', expectExactReads);
  it('no good tensor fails', () => expectGoodTensorsToLast((tensor, wanted) => assertValues(tensor.dataSync(), wanted)));
}

function specsForHiding() {
  it('dataSync names the canvas and not the device, and data() works', async () => {
    const [tensor, wanted] = computed(100);
    expect(() => tensor.dataSync()).toThrowMatching(({message}) => NAMES_THE_CANVAS.test(message) && !/lost/.test(message));
    assertValues(await tensor.data(), wanted);
  });

  it('no good tensor fails', () => expectGoodTensorsToLast(tensor => expect(() => tensor.dataSync()).toThrowError(NAMES_THE_CANVAS)));

  it('a loop may run more unproven work than there are flags to check it', async () => {
    let count = tf.zeros([3]);
    for (let i = 0; i < 1100; i++) {
      count = tf.add(tf.reverse(count), 1);
      tf.backend().flush();
    }
    assertValues(await count.data(), [1100, 1100, 1100]);
  });
}

const {privacy} = globalThis.__karma__.config;
if (privacy !== undefined) {
  describeOnNewDevices(`with Firefox's setting for ${privacy} canvases`, () => {
    it('the setting is in effect', () => {
      const context = new OffscreenCanvas(64, 64).getContext('2d');
      const bytes = new Uint8ClampedArray(64 * 64 * 4).map((_, i) => i % 4 === 3 ? 255 : i % 251);
      context.putImageData(new ImageData(bytes, 64), 0, 0);
      expect(context.getImageData(0, 0, 64, 64).data.some((byte, i) => byte !== bytes[i])).toBeTrue();
    });
    (privacy === 'noise' ? specsForNoise : specsForHiding)();
  });
} else {
  let draws = 0;
  const below = bound => hash(draws++, 0) % bound;

  describeOnNewDevices('with exact canvases', () => {
    specsForNoise();

    it('a read takes its pixels once', () => {
      const tensors = [computed(1000)[0], computed(1000)[0]];
      tf.backend().flush();
      tensors[0].dataSync();
      const reads = alterPixels(() => {});
      tensors[1].dataSync();
      expect(reads).toHaveBeenCalledTimes(1);
    });

    it('one wrong bit anywhere is noticed', () => {
      let flip = null;
      alterPixels(data => flip?.(data));
      for (let trial = 0; trial < 100; trial++) {
        const [tensor, wanted] = computed(1000, trial);
        // The 1,000 words reach this far at either depth.
        const [channel, bit] = [(2 + below(1300)) * 4 + below(3), 0x10 << below(4)];
        flip = data => data[channel] ^= bit;
        expect(() => tensor.dataSync()).toThrowError(NAMES_THE_CANVAS);
        flip = null;
        assertValues(tensor.dataSync(), wanted);
      }
    });

    it('what an earlier read left on the canvas is not taken', () => {
      const tensors = Array.from({length: 70}, (_, i) => computed(10, i)[0]);
      tf.backend().flush();
      tensors.pop().dataSync();
      let left;
      alterPixels(data => data.set((left ??= data.slice()).subarray(0, data.length)));
      tensors.pop().dataSync();
      for (const tensor of tensors) expect(() => tensor.dataSync()).toThrowError(NAMES_THE_CANVAS);
    });
  });

  const NOISES = {
    'a few low bits flipped': data => {
      for (let i = 0; i < 20; i++) data[below(data.length / 4) * 4 + below(3)] ^= 1 + below(2);
    },
    'every level moved by up to 7': data => data.forEach((level, i) => data[i] = level + i * 7 % 15 - 7),
  };
  for (const [name, noise] of Object.entries(NOISES)) {
    describeOnNewDevices(`with canvases that have ${name}`, () => {
      beforeEach(() => alterPixels(noise));
      specsForNoise();
    });
  }

  for (const [name, hide] of Object.entries({random: () => below(256), white: () => 255, blank: () => 0})) {
    describeOnNewDevices(`with canvases that read as ${name}`, () => {
      beforeEach(() => alterPixels(data => data.set(data.map(hide))));
      specsForHiding();
    });
  }
}
