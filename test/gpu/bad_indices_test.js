import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {assertValues, countWork, describeOnBothDevices, describeOnGpu} from '../support/backends.js';
import {onGpuOnly, sequence} from '../support/indexing.js';

const ints = (values, shape) => onGpuOnly(tf.tensor(values, shape, 'int32'));
const table = () => tf.tensor(sequence(20, i => i), [10, 2]);
const expectFailure = (tensor, message) => expectAsync(tensor.data()).toBeRejectedWithError(message);
const FIFTY = 'GatherV2: the index value 50 is not in [0, 9]';

describeOnGpu('an index out of range that only the GPU has', {}, () => {
  const CASES = {
    'gather': [() => tf.gather(table(), ints([1, 50, 2])), FIFTY],
    'a negative gather': [() => tf.gather(table(), ints([-1]), 1), 'GatherV2: the index value -1 is not in [0, 1]'],
    'a batched gather': [() => tf.gather(tf.zeros([2, 10]), ints([[0], [50]]), 1, 1), FIFTY],
    'a gather\'s gradient': [() => tf.grad(x => tf.sum(tf.gather(x, ints([1, 50]))))(table()), FIFTY],
    'gatherND': [() => tf.gatherND(table(), ints([[9, 1], [0, 2]])), 'GatherNd: the index value 2 is not in [0, 1]'],
    'scatterND': [() => tf.scatterND(ints([[1], [3]]), [1, 2], [3]), 'ScatterNd: the index value 3 is not in [0, 2]'],
    'tensorScatterUpdate': [() => tf.tensorScatterUpdate(table(), ints([[10, 0]]), [1]), /^TensorScatterUpdate: .* 10 is not in \[0, 9]/],
    'sparseToDense': [() => tf.sparseToDense(ints([[4]]), [1], [4]), /^SparseToDense: .* 4 is not in \[0, 3]/],
    'bincount': [() => tf.bincount(ints([7, -2]), [], 3), /non-negative! It has -2/],
    'a segment\'s row': [() => tf.sparse.sparseSegmentSum(table(), ints([10]), ints([0])), /^SparseSegmentSum: .* 10 is not in \[0, 9]/],
    'a negative segment': [() => tf.sparse.sparseSegmentMean(table(), ints([0, 0]), ints([-1, 1])), /-1 is not in \[0, 1]/],
    'unsorted segments': [() => tf.sparse.sparseSegmentSum(table(), ints([0, 0, 0]), ints([1, 0, 1])), /not increasing/],
  };
  for (const [name, [build, message]] of Object.entries(CASES)) {
    it(`fails every read of ${name}, and of what follows`, async () => {
      const result = build();
      await expectFailure(result, message);
      expect(() => result.dataSync()).toThrowError(message);
      await expectFailure(tf.neg(result), message);
      expect(() => build().dataSync()).toThrowError(message);
    });
  }

  it('is refused at once if the axis is empty', () => {
    expect(() => tf.gather(tf.zeros([0, 2]), ints([0]))).toThrowError(/empty axis/);
  });

  it('keeps its meaning where an op defines one', async () => {
    const ids = ints([-1, 1, 5]);
    assertValues(await tf.oneHot(ids, 2).data(), [0, 0, 0, 1, 0, 0]);
    assertValues(await tf.unsortedSegmentSum([1, 2, 4], ids, 2).data(), [0, 2]);
    assertValues(await tf.bincount(tf.abs(ids), [], 2).data(), [0, 2]);
  });

  it('fails no other result of its flush, and no later call', async () => {
    const [bad, good] = [ints([50]), ints([3])];
    const [failing, sound, indices] = [tf.gather(table(), bad), tf.gather(table(), good), tf.add(bad, good)];
    const [first, second] = [tf.neg(failing), tf.neg(sound)];
    await Promise.all([expectFailure(first, FIFTY), second.data().then(values => assertValues(values, [-6, -7]))]);
    assertValues(await indices.data(), [53]);
    tf.dispose([failing, first]);
    assertValues(await tf.gather(table(), good).data(), [6, 7]);
  });

  it('fails only its own replay, whichever is read first and whatever is read ahead', async () => {
    const x = table();
    const pick = capture(ids => [tf.neg(ids), tf.gather(x, ids)]);
    for (const index of [1, 50, 1, 1, 50, 50, 1]) {
      const [negated, rows] = pick(tf.tensor1d([index], 'int32'));
      assertValues(await negated.data(), [-index]);
      if (index === 50) await expectFailure(rows, FIFTY);
      else assertValues(await rows.data(), [2, 3]);
    }
    const [[, before], [, failing], [, after]] = [1, 50, 2].map(index => pick(tf.tensor1d([index], 'int32')));
    assertValues(after.dataSync(), [4, 5]);
    expect(() => failing.dataSync()).toThrowError(FIFTY);
    assertValues(before.dataSync(), [2, 3]);
    pick.dispose();
  });

  it('fails the copy that dataToGPU makes', async () => {
    const rows = tf.gather(table(), ints([50]));
    await expectFailure(rows.dataToGPU().tensorRef, FIFTY);
    expect(() => rows.dataToGPU()).toThrowError(FIFTY);
  });

  it('leaves the older views of a growing cache readable', async () => {
    const rows = tf.ones([10, 1024]);
    let cache = tf.ones([1024, 1024]);
    const grow = index => tf.concat([cache, tf.gather(rows, ints([index]))]);
    for (let i = 0; i < 3; i++) await tf.sum(cache = grow(i)).data();
    await expectFailure(tf.sum(grow(50)), FIFTY);
    assertValues(await tf.sum(grow(1)).data(), [1028 * 1024]);
  });

  it('does not reach a replayed step\'s variables from an argument that the host has', async () => {
    const [x, total] = [table(), tf.variable(tf.zeros([1, 2]))];
    const step = capture(ids => void total.assign(tf.add(total, tf.gather(x, tf.cast(ids, 'int32')))));
    for (let i = 0; i < 3; i++) step(tf.tensor([9.5]));
    expect(() => step(tf.tensor([50]))).toThrowError(FIFTY);
    step(tf.tensor([1]));
    assertValues(await total.data(), [56, 60]);
    step.dispose();
  });

  it('does not drop the update of a replayed step whose loss is never read', async () => {
    const [rows, optimizer] = [tf.variable(tf.zeros([10, 1])), tf.train.sgd(1)];
    const step = capture(ids => void optimizer.minimize(() => tf.sum(tf.gather(rows, ids)), false, [rows]));
    const stepAt = index => step(tf.tensor1d([index], 'int32'));
    [0, 0, 1].forEach(stepAt);
    expect(() => stepAt(50)).toThrowError(FIFTY);
    assertValues((await rows.data()).slice(0, 3), [-2, -1, 0]);
    step.dispose();
  });

  it('is remembered through a long loop that never reads, in bounded memory', async () => {
    const x = table();
    const [total, other] = [tf.variable(tf.zeros([1, 2])), tf.variable(tf.zeros([1, 2]))];
    const step = capture((ids, otherIds) => {
      total.assign(tf.add(total, tf.gather(x, ids)));
      other.assign(tf.add(other, tf.gather(x, otherIds)));
    });
    const [good, bad] = [tf.tensor1d([1], 'int32'), ints([50])];
    const {faults} = tf.backend().graph.runtime;
    let most = 0;
    for (let i = 0; i < 1500; i++) {
      step(i === 5 ? bad : good, tf.clone(good));
      most = Math.max(most, faults.unsettled.size);
      if (i % 100 === 0) await tf.backend().checkCompileCompletionAsync();
    }
    expect(most).toBeLessThan(700);
    await expectFailure(total, FIFTY);
    assertValues(await other.data(), [3000, 4500]);
    step.dispose();
  });

  it('is found past the first page of the fault buffer, in a loop that never yields', async () => {
    const x = table();
    const pick = capture(ids => tf.gather(x, ids));
    const [good, bad] = [1, 50].map(index => tf.tensor1d([index], 'int32'));
    const results = sequence(2200, i => pick(i === 1500 ? bad : good));
    await expectFailure(results[1500], FIFTY);
    for (const i of [476, 1499, 2199]) assertValues(await results[i].data(), [2, 3]);
    expect(tf.backend().graph.runtime.faults.fullPages.size).toBe(0);
    pick.dispose();
  });

  it('costs no dispatch, submit, read or bind group', async () => {
    const [x, ids] = [table(), ints([1, 2, 3])];
    await ids.data().then(() => tf.backend().operandOf(ids).value.host = null);
    const frame = async () => {
      const rows = tf.gather(x, ids);
      await rows.data();
      rows.dispose();
    };
    for (let i = 0; i < 8; i++) await frame();
    expect(await countWork(frame)).toEqual(jasmine.objectContaining({dispatches: 1, submits: 1, readBacks: 1, bindGroupsCreated: 0}));
  });
});

describeOnBothDevices('the assertion on indices', () => {
  it('finds a binding in a dispatch that is full', async () => {
    const sum = (count, make) => sequence(count, make).reduce((a, b) => tf.add(a, b));
    for (const last of [0, 50]) {
      const rows = tf.tidy(() => {
        const ids = sum(6, i => tf.tensor1d([0, i === 0 ? last : 0], 'int32'));
        return tf.add(tf.gather(table(), ids), sum(7, () => tf.tensor([[1, 1], [1, 1]])));
      });
      if (last === 50) await expectFailure(rows, FIFTY);
      else assertValues(await rows.data(), [7, 8, 7, 8]);
    }
  });
});
