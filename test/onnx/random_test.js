/** The operators that draw random numbers. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {data, firstOutputOf, modelBytes, node, noise, oneNode, tensorsOf} from '../support/onnx_models.js';
import {kernelsOf, settle} from '../support/replays.js';

const COUNT = 4000;
const SHAPE = [2, COUNT / 2];
const ZEROS = data('float32', new Float32Array(COUNT), SHAPE);

/** Each node, with the mean and the deviation of its draws. */
const DRAWS = [
  ['RandomUniform', [], {shape: SHAPE, low: -1, high: 5}, 2, Math.sqrt(3)],
  ['RandomUniformLike', [ZEROS], {}, 0.5, Math.sqrt(1 / 12)],
  ['RandomNormal', [], {shape: SHAPE}, 0, 1],
  ['RandomNormalLike', [data('int64', ZEROS.values, SHAPE)], {dtype: 1, mean: 4, scale: 2}, 4, 2],
  ['Bernoulli', [data('float32', ZEROS.values.map(() => 0.2), SHAPE)], {}, 0.2, 0.4],
  ['Multinomial', [data('float32', [1, -Infinity, 3, 5, 0, 15].map(weight => Math.log(Math.max(weight, 0))), [2, 3])],
    {sample_size: COUNT / 2}, 1.5, Math.sqrt(0.75)],
];

describeOnGpu('random ONNX operators', {}, () => {
  for (const [op, inputs, attributes, mean, deviation] of DRAWS) {
    for (const backend of ['cpu', BACKEND]) {
      it(`on ${backend}: ${op} has its distribution`, async () => {
        await tf.setBackend(backend);
        const {shape, values} = await firstOutputOf(oneNode(op, inputs, attributes));
        const average = numbers => numbers.reduce((a, b) => a + b) / COUNT;
        expect(shape).toEqual(SHAPE);
        // Both are over six standard errors.
        expect(Math.abs(average(values) - mean)).toBeLessThan(0.1 * deviation);
        expect(Math.abs(Math.sqrt(average(values.map(value => (value - mean) ** 2))) - deviation)).toBeLessThan(0.1 * deviation);
      });
    }

    it(`${op} of constants draws anew in each node, run and replay`, async () => {
      const {nodes: [first], weights} = oneNode(op, inputs, attributes, {place: 'weights'});
      const nodes = [first, {...first, output: ['z']}, node('Neg', ['x'], 'other')];
      const graph = {nodes, weights, inputs: {x: noise([2])}, outputs: {y: null, z: null, other: null}};
      const [model, tensors] = [await loadOnnxModel(modelBytes(graph)), tensorsOf(graph.inputs)];
      const draws = [];
      const drawTwice = async () => {
        for (const {y, z} of [model.execute(tensors), model.execute(tensors)]) draws.push(`${await y.data()}`, `${await z.data()}`);
      };
      await drawTwice();
      expect(await settle(model, () => model.execute(tensors))).toBeNull();
      expect(await kernelsOf(drawTwice)).toEqual([]);
      expect(new Set(draws).size).toBe(8);
      model.dispose();
    });

    it(`${op} with a seed draws one series in every load, eager, replayed or captured`, async () => {
      const seriesOf = async (seed, wrap) => {
        const graph = oneNode(op, inputs, {...attributes, seed});
        const [model, tensors] = [await loadOnnxModel(modelBytes(graph)), tensorsOf(graph.inputs)];
        const run = wrap(() => model.execute(tensors).y);
        const draws = [];
        for (let i = 0; i < 8; i++) draws.push(`${await run().data()}`);
        run.dispose?.();
        model.dispose();
        return draws;
      };
      const plain = run => run;
      // Nothing replays under a gradient tape.
      const taped = run => () => {
        let y;
        tf.grad(x => (y = tf.keep(run()), tf.neg(x)))(tf.scalar(1));
        return y;
      };
      const series = await seriesOf(0, taped);
      expect(new Set([...series, ...await seriesOf(1, plain)]).size).toBe(16);
      expect(await seriesOf(0, plain)).toEqual(series);
      expect(await seriesOf(0, capture)).toEqual(series);
      await tf.setBackend('cpu');
      const onCpu = await seriesOf(0, plain);
      expect(new Set(onCpu).size).toBe(8);
      expect(await seriesOf(0, plain)).toEqual(onCpu);
    });
  }

  it('keep their series where a replay draws several times, and drops some draws', async () => {
    const bytes = modelBytes(oneNode('RandomUniform', [], {shape: [3], seed: 7}));
    const seriesOf = async wrap => {
      const model = await loadOnnxModel(bytes);
      const run = wrap(() => {
        const [first, , third] = [0, 1, 2, 3].map(() => model.execute({}).y);
        return tf.concat([third, first]);
      });
      const draws = [];
      for (let i = 0; i < 3; i++) draws.push(await run().array());
      run.dispose?.();
      model.dispose();
      return draws;
    };
    expect(await seriesOf(capture)).toEqual(await seriesOf(run => run));
  });

  it('give what is certain', async () => {
    const chances = data('float32', [0, 1, 1, 0]);
    expect(await firstOutputOf(oneNode('Bernoulli', [chances], {dtype: 9}))).toEqual({shape: [4], dtype: 'bool', values: [0, 1, 1, 0]});
    expect(await firstOutputOf(oneNode('Multinomial', [noise([2, 1])]))).toEqual({shape: [2, 1], dtype: 'int32', values: [0, 0]});
  });
});
