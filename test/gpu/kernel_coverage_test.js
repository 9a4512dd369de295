import * as tf from '@tensorflow/tfjs-core';
import {BACKEND} from '../support/backends.js';

const FOR_ONNX = ['ByteScale', 'ExactDiv', 'Quantize', 'PackedFromBytes', 'PackedHalvesOfBytes', 'PackedScaled', 'PackedTranspose'];

describe('the kernel registry', () => {
  it('has the cpu backend\'s 172 kernels, FromPixels, and those that ONNX models use', () => {
    const namesOf = backend => tf.getKernelsForBackend(backend).map(({kernelName}) => kernelName);
    expect(namesOf(BACKEND).sort()).toEqual([...namesOf('cpu'), 'FromPixels', ...FOR_ONNX].sort());
    expect(namesOf('cpu').length).toBe(172);
  });
});
