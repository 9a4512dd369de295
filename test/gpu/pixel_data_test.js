import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, countWork, describeOnBothDevices, expectSameAsCpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {perAxis} from '../support/windows.js';

function pixelData(height, width, byteOffset = 0) {
  const bytes = Uint8Array.from({length: byteOffset + height * width * 4}, (_, i) => i * 37 + (i >> 8));
  return {data: bytes.subarray(byteOffset), width, height};
}

describeOnBothDevices('fromPixels of pixel data', () => {
  it('unpacks any size, channel count and alignment', () => forAll(
      fc.tuple(fc.oneof(perAxis(2, 0, 5), perAxis(2, 120, 150)), fc.integer({min: 1, max: 4}), fc.integer({min: 0, max: 4})),
      ([size, channels, byteOffset]) => expectSameAsCpu(() => tf.browser.fromPixels(pixelData(...size, byteOffset), channels)), 16));

  it('takes a snapshot', async () => {
    for (const side of [1, 4, 200]) {
      const pixels = pixelData(side, side);
      const before = pixels.data.slice();
      const image = tf.browser.fromPixels(pixels, 4);
      pixels.data.fill(0);
      assertValues(await image.data(), before);
    }
  });

  it('shares a dispatch with the maths after it', async () => {
    const work = await countWork(() => tf.tidy(() => tf.div(tf.cast(tf.browser.fromPixels(pixelData(200, 200)), 'float32'), 255)));
    expect(work.dispatches).toBe(1);
  });

  it('refuses too few bytes', () => {
    expect(() => tf.browser.fromPixels({data: new Uint8Array(12), width: 2, height: 2})).toThrowError(/needs 16 bytes .* got 12/);
  });
});
