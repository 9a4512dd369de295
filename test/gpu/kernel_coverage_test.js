import * as tf from '@tensorflow/tfjs-core';
import {BACKEND} from '../support/backends.js';

describe('the kernel registry', () => {
  it('has the cpu backend\'s 172 kernels and FromPixels', () => {
    const namesOf = backend => tf.getKernelsForBackend(backend).map(({kernelName}) => kernelName);
    expect(namesOf(BACKEND).sort()).toEqual([...namesOf('cpu'), 'FromPixels'].sort());
    expect(namesOf(BACKEND).length).toBe(173);
  });
});
