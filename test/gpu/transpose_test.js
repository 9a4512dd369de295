import * as tf from '@tensorflow/tfjs-core';
import {describeOnBothDevices, expectSameAsCpu} from '../support/backends.js';
import {random} from '../support/inputs.js';

describeOnBothDevices('a large transpose', () => {
  it('is right at the edges of its tiles, alone and fused', () => expectSameAsCpu(() => [
    tf.transpose(random([301, 259], 1, 'int32')),
    tf.transpose(random([3, 36, 20, 33], 2), [0, 3, 1, 2]).add(random([33, 1, 1], 3)).relu(),
    tf.transpose(random([20, 7, 17, 40], 4), [3, 1, 2, 0]).reverse(0),
  ]));
});
