import * as tf from '@tensorflow/tfjs-core';
import {describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {itOnPath, PATHS} from '../support/optional_paths.js';

describeOnGpu('subgroups', {}, () => {
  itOnPath(PATHS.subgroups, 'are used by reductions', () => expectSameAsCpu(() => tf.sum(random([3, 5000], 1, 'int32'), 1)));
  itOnPath(PATHS.subgroups, 'are used by scans', () => expectSameAsCpu(() => tf.cumsum(random([3, 5000], 1, 'int32'), 1)));
});
