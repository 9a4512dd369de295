import * as tf from '@tensorflow/tfjs-core';
import {onDevice, requestAdapter} from '../support/adapters.js';
import {assertValues, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {itOnPath, itWhereOffered, PATHS} from '../support/optional_paths.js';

describeOnGpu('subgroups', {}, () => {
  itOnPath(PATHS.subgroups, 'are used by reductions', () => expectSameAsCpu(() => tf.sum(random([3, 5000], 1, 'int32'), 1)));
  itOnPath(PATHS.subgroups, 'are used by scans', () => expectSameAsCpu(() => tf.cumsum(random([3, 5000], 1, 'int32'), 1)));

  const FAULTS = {
    'no fault': code => code,
    'half of each subgroup missing': code => code.replaceAll('subgroupAdd(1u)', 'subgroupAdd(lane & 1u)'),
    'a size that the threads do not fill': code => code.replace(/\* (size|subgroupLength) \+/, '* $1 * 2u +'),
    'a compiler that rejects them': code => code.replace('enable subgroups;', ''),
  };
  for (const [fault, change] of Object.entries(FAULTS)) {
    itWhereOffered(PATHS.subgroups, `are checked at the start, on a device with ${fault}`, async () => {
      const device = await (await requestAdapter()).requestDevice({requiredFeatures: ['subgroups']});
      const create = device.createShaderModule.bind(device);
      device.createShaderModule = ({code}) => create({code: change(code)});
      await onDevice(device, async () => {
        expect(tf.backend().graph.profile.subgroups !== null).toBe(fault === 'no fault');
        const ones = tf.ones([2, 5000], 'int32');
        assertValues(await tf.sum(tf.cumsum(ones, 1), 1).data(), [12502500, 12502500]);
      });
    });
  }
});
