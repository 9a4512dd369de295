/** What src/backend/patches.ts takes for granted about the stock backend, which a process can load only once, and about Dawn. */
import {execFileSync} from 'node:child_process';
import {requestAdapter} from '../support/adapters.js';

describe('the patches assume that', () => {
  it('the stock package registers one flag through env().registerFlag, and then its kernels in the same turn', () => {
    const script = `
      const tf = require('@tensorflow/tfjs-core');
      const kernels = () => tf.getKernelsForBackend('webgpu').length;
      const {registerFlag} = tf.env();
      const counts = [];
      tf.env().registerFlag = (name, ...rest) => {
        if (name === 'WEBGPU_DEFERRED_SUBMIT_BATCH_SIZE') counts.push(kernels());
        registerFlag.call(tf.env(), name, ...rest);
      };
      require('@tensorflow/tfjs-backend-webgpu');
      console.log(JSON.stringify([...counts, kernels()]));`;
    const [atFlag, afterLoading, ...others] = JSON.parse(execFileSync(process.execPath, ['-e', script], {encoding: 'utf8'}));
    expect([atFlag, afterLoading > 100, others]).toEqual([0, true, []]);
  });

  it('Dawn schedules its polls through the global setImmediate, and calling one finishes a mapping', async () => {
    const device = await (await requestAdapter()).requestDevice();
    const buffer = device.createBuffer({size: 4, usage: GPUBufferUsage.MAP_READ});
    const scheduled = spyOn(globalThis, 'setImmediate').and.callThrough();
    await device.queue.onSubmittedWorkDone();
    await buffer.mapAsync(GPUMapMode.READ);
    const polls = new Set(scheduled.calls.allArgs().map(([poll]) => poll).filter(poll => /native code/.test(poll)));
    buffer.unmap();
    const mapped = buffer.mapAsync(GPUMapMode.READ);
    for (let i = 0; i < 10000 && buffer.mapState === 'pending'; i++) polls.forEach(poll => poll());
    expect(buffer.mapState).toBe('mapped');
    await mapped;
    device.destroy();
  });
});
