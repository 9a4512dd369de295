/** Floats of 16 bits, worked out in doubles, and a GPU that flushes their subnormals. */
import * as tf from '@tensorflow/tfjs-core';
import {MAY_FLUSH} from '../../src/wgsl/short_floats';

function rounded(number, mantissaBits, mostExponent) {
  if (!Number.isFinite(number)) return number;
  const spacing = 2 ** (Math.max(Math.floor(Math.log2(Math.abs(number))), 1 - mostExponent) - mantissaBits);
  const steps = Math.abs(number) / spacing;
  const magnitude = (steps % 1 === 0.5 ? 2 * Math.round(steps / 2) : Math.round(steps)) * spacing;
  return Math.sign(number) * (magnitude >= 2 ** (mostExponent + 1) ? Infinity : magnitude);
}

export const roundedToHalf = number => rounded(number, 10, 15);
export const roundedToBfloat = number => rounded(number, 7, 127);

export function halfBits(number) {
  const magnitude = Math.abs(roundedToHalf(number));
  const exponent = Math.max(Math.floor(Math.log2(magnitude)), -14);
  const bits = Number.isFinite(magnitude) ? (exponent + 14) * 1024 + magnitude / 2 ** (exponent - 10) : magnitude > 0 ? 0x7c00 : 0x7e00;
  return bits | (number < 0 ? 0x8000 : 0);
}

/** A described float32 tensor as a file has it in float16. Any other stays as it is. */
export function inFloat16(tensor) {
  return tensor.type === 'float32' ? {...tensor, type: 'float16', values: tensor.values?.map(halfBits)} : tensor;
}

const FLUSHING = `fn flushed(word: u32) -> vec2<f32> {
  let floats = unpack2x16float(word);
  return select(floats, vec2(0.0), (abs(floats) < vec2(${2 ** -14})) & (floats != vec2(0.0)));
}`;

/** For the specs of the present `describe`. Each must compile a shader that unpacks halves. */
export function flushSubnormals() {
  let spy;
  beforeEach(() => {
    const {device} = tf.backend();
    const create = device.createShaderModule.bind(device);
    // Such a GPU is none of those for which the pipeline's constant is false.
    const flushing = code => `${code.replaceAll('unpack2x16float', 'flushed').replace(`, ${MAY_FLUSH.name})`, ', true)')}\n${FLUSHING}`;
    spy = spyOn(device, 'createShaderModule').and.callFake(({code}) =>
      create({code: code.includes('unpack2x16float') ? flushing(code) : code}));
  });
  afterEach(() => expect(spy.calls.allArgs().some(([{code}]) => code.includes('unpack2x16float'))).toBeTrue());
}
