/** Memory follows the values that are live together, and neither a repeat nor a smaller size needs more. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {DeviceBuffer} from '../../src/runtime/memory/device_buffer';
import {assertValues} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends, MIB, uploaded} from '../support/fresh_backend.js';
import {data, modelBytes, node} from '../support/onnx_models.js';

const ROWS = 16384;
const allocated = () => tf.memory().numBytesAllocatedInGPU;
/** A product with it gives each column the mean of a row. */
const averaging = (from, to) => new Float32Array(from * to).fill(1 / from);
const rowsOf = (rows, width) => tf.tensor2d(Float32Array.from({length: rows * width}, (_, i) => Math.floor(i / width) % 7), [rows, width]);

describeOnFreshBackends('planned memory', {}, () => {
  let [meter, created] = [];
  beforeEach(() => {
    meter = meterMemory(tf.backend().device);
    meter.refuses = () => void created++;
  });
  afterEach(() => meter.stop());

  /** Returns how many buffers the frame created. */
  async function frame(step, rows, factor = 1) {
    created = 0;
    const x = rowsOf(rows, 4);
    const y = tf.tidy(() => step(x));
    const values = await y.data();
    assertValues(values, values.map((_, i) => factor * (Math.floor(i / y.shape[1]) % 7)), 1e-5);
    tf.dispose([x, y]);
    return created;
  }

  const WIDTHS = [4, 32, 4, 48, 4, 60, 4, 72, 4, 84, 4, 96, 4];
  const chain = () => {
    const weights = WIDTHS.slice(1).map((width, i) => tf.tensor2d(averaging(WIDTHS[i], width), [WIDTHS[i], width]));
    return x => weights.reduce((y, each) => y.matMul(each), x);
  };

  /** One wide value, then six of a sixth of its width that live together. */
  const branches = () => {
    const [wide, narrow, branch, back] = [[4, 96], [96, 4], [4, 16], [16, 4]].map(shape => tf.tensor2d(averaging(...shape), shape));
    return x => {
      const trunk = x.matMul(wide).matMul(narrow);
      const parts = [1, 2, 3, 4, 5, 6].map(factor => trunk.mul(factor).matMul(branch));
      return tf.addN(parts.map(part => part.matMul(back)));
    };
  };

  for (const [way, wrap] of [['eager', step => step], ['captured', capture]]) {
    for (const [form, make, factor, liveColumns] of [['a chain', chain, 1, 96 + 4], ['branches', branches, 21, 96 + 8]]) {
      it(`holds little more than is live in ${form}, ${way}, and creates nothing in a steady frame`, async () => {
        const step = wrap(make());
        const made = [];
        for (let i = 0; i < 4; i++) made.push(await frame(step, ROWS, factor));
        expect(made.slice(2)).toEqual([0, 0]);
        expect(allocated()).toBeLessThan(1.25 * ROWS * (4 + liveColumns) * 4);
        step.dispose?.();
      });
    }

    it(`creates nothing for a size below the largest so far, ${way}`, async () => {
      const step = wrap(chain());
      for (let i = 0; i < 2; i++) await frame(step, ROWS);
      const made = [];
      for (const rows of [12000, 5000, 16000, 700]) made.push(await frame(step, rows));
      expect(made).toEqual([0, 0, 0, 0]);
      step.dispose?.();
    });
  }

  it('leaves large free buffers to the large tensors of a step that keeps many', () => {
    const keep = (count, bytes) => Array.from({length: count}, () => uploaded(bytes));
    keep(1, MIB);
    tf.dispose(keep(32, 8 * MIB));
    const before = allocated();
    keep(12, MIB);
    keep(32, 8 * MIB);
    expect(allocated() - before).toBeLessThan((12 + 16) * MIB);
  });

  function loadChain() {
    const nodes = WIDTHS.slice(1).map((_, i) => node('MatMul', [`v${i}`, `w${i}`], i === WIDTHS.length - 2 ? 'y' : `v${i + 1}`));
    const weights = WIDTHS.slice(1).map((width, i) => [`w${i}`, data('float32', averaging(WIDTHS[i], width), [WIDTHS[i], width])]);
    return loadOnnxModel(modelBytes({nodes, inputs: {v0: {type: 'float32', shape: ['rows', 4]}}, weights: Object.fromEntries(weights)}));
  }

  it('follows an ONNX model\'s largest size, and creates nothing below it', async () => {
    const model = await loadChain();
    const step = x => model.execute({v0: x}).y;
    for (const rows of [9000, 14000, 20000, 30000, 2 * ROWS]) await frame(step, rows);
    expect(allocated()).toBeLessThan(1.25 * 2 * ROWS * (4 + 96 + 4) * 4 + 4 * MIB);
    const made = [];
    for (const rows of [31000, 700, 9001, 25000, 2 * ROWS]) made.push(await frame(step, rows));
    expect(made).toEqual([0, 0, 0, 0, 0]);
    model.dispose();
  });

  it('keeps the parts of a divided buffer apart as an ONNX model\'s sizes move', async () => {
    const factors = [1, 2, 3, 4, 5, 6];
    const matrices = {wide: [4, 96], narrow: [96, 4], branch: [4, 16], back: [16, 4]};
    const weights = Object.fromEntries([
      ...Object.entries(matrices).map(([name, shape]) => [name, data('float32', averaging(...shape), shape)]),
      ...factors.map(i => [`factor${i}`, data('float32', [i])]),
    ]);
    const nodes = [
      node('MatMul', ['x', 'wide'], 'widened'), node('MatMul', ['widened', 'narrow'], 'trunk'),
      ...factors.flatMap(i => [node('Mul', ['trunk', `factor${i}`], `a${i}`), node('MatMul', [`a${i}`, 'branch'], `b${i}`)]),
      ...factors.map(i => node('MatMul', [`b${i}`, 'back'], `c${i}`)), node('Sum', factors.map(i => `c${i}`), 'y'),
    ];
    const model = await loadOnnxModel(modelBytes({nodes, weights, inputs: {x: {type: 'float32', shape: ['rows', 4]}}}));
    const divide = spyOn(DeviceBuffer.prototype, 'part').and.callThrough();
    for (const rows of [17001, 20003, 16500, 301, 23000]) await frame(x => model.execute({x}).y, rows, 21);
    expect(divide).toHaveBeenCalled();
    model.dispose();
  });

  it('is given back by an idle model, however large its weights are', async () => {
    uploaded(32 * MIB);
    const step = capture(chain());
    jasmine.clock().withMock(() => {
      for (let i = 0; i < 3; i++) tf.tidy(() => void step(rowsOf(2 * ROWS, 4)).dataSync());
      expect(meter.bytes).toBeGreaterThan(44 * MIB);
      jasmine.clock().tick(8000);
    });
    expect(meter.bytes).toBeLessThan(36 * MIB);
    await frame(step, ROWS);
    step.dispose();
  });
});
