import * as tf from '@tensorflow/tfjs-core';
import {assertValues, countWork, describeOnGpu} from '../support/backends.js';
import {expectingGpuErrors} from '../support/run_checks.js';

let count = 0;

function misspelt(x) {
  const code = `fn main(i: i32) { store(i, loadX(i) + missing${count++}); }`;
  const program = {variableNames: ['x'], outputShape: x.shape, workgroupSize: [x.size, 1, 1], dispatch: [1, 1, 1], getUserCode: () => code};
  return tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, [x]));
}

describeOnGpu('a failure', {}, () => {
  for (const isKnown of [true, false]) {
    it(`that is ${isKnown ? 'known' : 'not known yet'} spares the results that share a dispatch with its consumers`, () =>
      expectingGpuErrors(async () => {
        const x = tf.tensor2d([[1, 2], [3, 4]]);
        const bad = misspelt(x);
        if (isKnown) await expectAsync(bad.data()).toBeRejected();
        const pairs = [
          [() => [x.neg(), bad.abs()], [-1, -2, -3, -4]],
          [() => [x.square(), x.add(bad)], [1, 4, 9, 16]],
          [() => [x.matMul(x)].flatMap(product => [product, product.add(bad)]), [7, 10, 15, 22]],
          [() => [x.sum(1), x.mul(bad).sum(1)], [3, 7]],
        ];
        const results = [];
        tf.backend().flush();
        for (const [build, wanted] of pairs) {
          const before = tf.backend().graph.runtime.counters.dispatches;
          results.push([...tf.tidy(build), wanted]);
          tf.backend().flush();
          expect(tf.backend().graph.runtime.counters.dispatches - before).toBe(1);
        }
        for (const [good, spoilt, wanted] of results) {
          assertValues(await good.data(), wanted);
          await expectAsync(spoilt.data()).toBeRejectedWithError(/missing/);
        }
      }));
  }

  it('of a destroyed GPUBuffer spares the work that was pending beside it', () => expectingGpuErrors(async () => {
    const buffer = tf.backend().device.createBuffer({size: 16, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC});
    const foreign = tf.tensor({buffer, zeroCopy: true}, [4], 'float32');
    const work = () => [tf.tensor1d([1, 2, 3, 4]).neg(), tf.tensor1d([1, 2]).sum(), foreign.abs()];
    await Promise.all(work().map(tensor => tensor.data()));
    buffer.destroy();
    const [packed, other, spoilt] = work();
    await expectAsync(spoilt.data()).toBeRejectedWithError(/destroyed/);
    assertValues([...await packed.data(), ...await other.data()], [-1, -2, -3, -4, 3]);
  }));

  it('to plan one op spares the rest of the flush, and later flushes', () => expectingGpuErrors(async () => {
    const {plans} = tf.backend().graph;
    const {planFor} = plans;
    spyOn(plans, 'planFor').and.callFake(snapshot => {
      if (snapshot.values.some(value => value.operation !== null && value.kernel === 'Sign')) throw new Error('no plan');
      return planFor.call(plans, snapshot);
    });
    const good = tf.tensor1d([1, 2]).neg();
    const [derived, unrelated] = [tf.tidy(() => good.sign().abs()), good.sum()];
    await expectAsync(derived.data()).toBeRejectedWithError(/Sign could not be planned: no plan/);
    assertValues([...await good.data(), ...await unrelated.data()], [-1, -2, -3]);
    expect((await countWork(() => good.abs())).dispatches).toBe(1);
  }));
});
