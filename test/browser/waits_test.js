import * as tf from '@tensorflow/tfjs-core';
import {describeOnGpu} from '../support/backends.js';

const isFirefox = navigator.userAgent.includes('Firefox');

describeOnGpu('a wait for the GPU', {WEBGPU_CPU_FORWARD: false}, () => {
  const work = () => tf.neg(tf.tensor1d([1, 2, 3]));
  const WAITS = {
    'a read': () => work().data(),
    'finished work': () => {
      work();
      return tf.backend().checkCompileCompletionAsync();
    },
    'tf.time': () => tf.time(work),
  };

  for (const [name, wait] of Object.entries(WAITS)) {
    it(`makes empty submits in Firefox, which polls only then, and none elsewhere: ${name}`, async () => {
      const submit = spyOn(tf.backend().device.queue, 'submit').and.callThrough();
      await wait();
      expect(submit.calls.allArgs().some(([commands]) => commands.length === 0)).toBe(isFirefox);
      await tf.nextFrame();
      submit.calls.reset();
      await new Promise(resolve => setTimeout(resolve, 50));
      expect(submit).not.toHaveBeenCalled();
    });
  }
});
