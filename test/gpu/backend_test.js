import * as tf from '@tensorflow/tfjs-core';
import {assertValues, BACKEND, countWork, describeOnBothDevices, describeOnGpu} from '../support/backends.js';
import {random, randomValues} from '../support/inputs.js';
import {expectingGpuErrors} from '../support/run_checks.js';

function run(program, inputs, dtype) {
  return tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, inputs, dtype));
}

describeOnBothDevices('the backend', () => {
  it('takes a snapshot of an array that the caller changes later', async () => {
    for (const size of [3, 100000]) {
      const values = new Float32Array(size).fill(1);
      const x = tf.tensor1d(values);
      values.fill(2);
      (await x.data()).fill(3);
      assertValues(await x.sum().data(), [size]);
    }
  });

  it('reads every bit synchronously, at any size', () => {
    for (const size of [1, 5, 3072, 20001, 900001]) {
      const values = Int32Array.from({length: size}, (_, i) => Math.imul(i + 1, 0x9e3779b1));
      assertValues(tf.tensor1d(values, 'int32').add(tf.scalar(0, 'int32')).dataSync(), values);
    }
    assertValues(tf.tensor1d([NaN, -Infinity, 1e-30]).neg().dataSync(), [NaN, Infinity, Math.fround(-1e-30)]);
  });

  it('submits on flush, and at the end of the task', async () => {
    const {runtime} = tf.backend().graph;
    expect((await countWork(() => void random([50]).neg())).dispatches).toBe(1);
    const before = runtime.counters.dispatches;
    random([50]).neg();
    expect(runtime.counters.dispatches).toBe(before);
    await new Promise(resolve => setTimeout(resolve, 50));
    expect(runtime.counters.dispatches).toBe(before + 1);
  });

  it('finishes a read whose tensor is disposed meanwhile', async () => {
    const y = tf.tensor1d([1, 2]).neg();
    const reading = y.data();
    y.dispose();
    tf.tensor1d([7, 8]).neg().dataSync();
    assertValues(await reading, [-1, -2]);
  });

  it('keeps uploads in order behind work that is still compiling', async () => {
    const values = randomValues(20000, 1);
    const first = tf.tidy(() => tf.tensor1d(values).mul(3).floor().sign().add(0.125)).data();
    await Promise.resolve();
    const second = tf.tidy(() => tf.tensor1d(values.map(() => 5)).neg()).data();
    assertValues(await first, values.map(value => Math.sign(Math.floor(Math.fround(value * 3))) + 0.125));
    assertValues(await second, values.map(() => -5));
  });

  it('moves tensors to and from another backend', async () => {
    const onGpu = tf.tensor1d([1, 2]).neg();
    await tf.setBackend('cpu');
    const onCpu = onGpu.mul(2);
    await tf.setBackend(BACKEND);
    assertValues(await onCpu.add(onGpu).data(), [-3, -6]);
  });

  it('does not let small kept slices pin their large sources without bound', () => {
    const before = tf.memory().numBytesInGPU;
    const kept = Array.from({length: 40}, () => tf.tidy(() => tf.tensor1d(new Float32Array(2 ** 20)).slice(5, 4)));
    expect(tf.memory().numBytesInGPU - before).toBeLessThan(80 * 2 ** 20);
    assertValues(tf.concat(kept).dataSync(), new Float32Array(160));
  });

  it('keeps a disposed source where its pending results would take more memory', async () => {
    const size = 17 * 2 ** 20;
    const source = tf.tensor1d(new Float32Array(size).fill(3));
    const views = [1, 2, 3].map(start => source.slice(start));
    source.dispose();
    const before = tf.memory().numBytesInGPU;
    const ends = views.map(view => view.slice(0, 2).neg());
    expect(tf.memory().numBytesInGPU - before).toBeLessThan(2 ** 20);
    tf.dispose(views);
    assertValues(await tf.concat(ends).data(), new Array(6).fill(-3));
  });

  it('adds a thousand tensors', async () => {
    assertValues(await tf.addN(Array.from({length: 1000}, (_, i) => tf.tensor1d([i, 1], 'int32'))).data(), [499500, 1000]);
  });

  it('gives GPU times', async () => {
    const x = random([64, 64]);
    const {kernelMs, wallMs} = await tf.time(() => x.matMul(x));
    expect(kernelMs).toBeGreaterThan(0);
    expect(kernelMs).toBeLessThanOrEqual(wallMs);
    const {kernels} = await tf.profile(() => x.matMul(x).sum());
    expect(kernels.map(({name, kernelTimeMs}) => [name, kernelTimeMs >= 0])).toEqual([['BatchMatMul', true], ['Sum', true]]);
  });

  for (const [outputShape, dispatchLayout, dispatch] of [
    [[2, 3, 2, 2, 3, 2, 2, 3], {x: [7, 2, 4], y: [0, 6], z: [1, 3, 5]}, [18, 4, 12]],
    [[2, 70000], {x: [0], y: [1]}, [2, 70000, 1]],
    [[70000, 1, 2], {x: [2], y: [1], z: [0]}, [2, 1, 70000]],
  ]) {
    it(`gives a program its coordinates in [${outputShape}]`, async () => {
      const coords = outputShape.map((_, axis) => `at.${'xyzwuv'[axis] ?? `d${axis}`}`).join(', ');
      const program = {
        variableNames: ['x'], outputShape, dispatchLayout, dispatch, workgroupSize: [1, 1, 1],
        getUserCode: () => `fn main() { let at = getOutputCoords(); let index = readX(${coords}); store(index, -index); }`,
      };
      const size = tf.util.sizeFromShape(outputShape);
      assertValues(await run(program, [tf.range(0, size, 1, 'int32').reshape(outputShape)]).data(),
          Array.from({length: size}, (_, i) => -i));
    });
  }
});

describeOnGpu('a shader that does not compile', {}, () => {
  let count = 0;
  class Misspelt {
    variableNames = ['x'];
    outputShape = [2];
    workgroupSize = [2, 1, 1];
    dispatch = [1, 1, 1];
    code = `fn main(i: i32) {\n  store(i, loadX(i) + unknown${count++});\n}`;

    getUserCode() {
      return this.code;
    }
  }

  const graph = () => {
    const good = tf.tensor1d([1, 2]).neg();
    const bad = run(new Misspelt(), [good]);
    return {bad, derived: bad.reshape([1, 2]).matMul([[1], [1]]), good, unrelated: good.sum()};
  };

  it('rejects the reads that depend on it, with its name and line, and no others', () => expectingGpuErrors(async () => {
    for (const flushesFirst of [false, true]) {
      const {bad, derived, good, unrelated} = graph();
      if (flushesFirst) tf.backend().flush();
      // The compiler's own words come between the number of the line and its text.
      const message = /Misspelt: WGSL error at line 2: .+\n.*loadX\(i\) \+ unknown\d+\);$/s;
      const reads = [bad, derived].map(tensor => expectAsync(tensor.data()).toBeRejectedWithError(message));
      assertValues([...await good.data(), ...await unrelated.data()], [-1, -2, -3]);
      await Promise.all(reads);
      await expectAsync(derived.add(1).data()).toBeRejectedWithError(/Misspelt/);
    }
  }));

  it('throws from dataSync, every time', () => expectingGpuErrors(() => {
    const {bad, derived, unrelated} = graph();
    expect(() => derived.dataSync()).toThrowError(/Misspelt/);
    expect(() => bad.dataSync()).toThrowError(/Misspelt/);
    assertValues(unrelated.dataSync(), [-3]);
    count--;
    expect(() => graph().bad.dataSync()).toThrowError(/Misspelt/);
  }));

  it('does not spoil the buffer that it was given', () => expectingGpuErrors(async () => {
    const tensors = graph();
    await expectAsync(tensors.bad.data()).toBeRejected();
    tf.dispose(tensors);
    assertValues(await tf.stack([1, 2, 3, 4].map(i => tf.tensor1d([i, i]).sum())).data(), [2, 4, 6, 8]);
  }));
});

describeOnGpu('a validation error', {}, () => {
  it('never reads back as data', () => expectingGpuErrors(async () => {
    const buffer = tf.backend().device.createBuffer({size: 16, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC});
    const x = tf.tensor({buffer, zeroCopy: true}, [4], 'float32');
    assertValues(await x.exp().data(), [1, 1, 1, 1], 1e-6);
    buffer.destroy();
    await expectAsync(x.exp().data()).toBeRejectedWithError(/Exp.*destroyed/s);
    expect(() => x.exp().dataSync()).toThrowError(/Exp/);
    await expectAsync(x.data()).toBeRejectedWithError(/destroyed/);
  }));
});
