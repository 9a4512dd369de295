/** Phases that a model computes from a Fourier transform. */
import {assertValues, describeOnGpu} from '../support/backends.js';
import {data, firstOutputOf, int64, node, oneNode, scalar} from '../support/onnx_models.js';

const constant = (value, length) => data('float32', Array(length).fill(value), [1, length, 1]);

describeOnGpu('ONNX spectra', {}, () => {
  for (const [op, inputs] of [['STFT', ['x', 'length', '', 'length']], ['DFT', ['x', 'length']]]) {
    it(`${op} gives a finite phase for bins that cancel, and +pi for a negative real one`, async () => {
      const nodes = [
        node(op, inputs, 'spectrum', {onesided: 1}), node('Split', ['spectrum', 'halves'], ['real', 'imaginary'], {axis: -1}),
        node('Div', ['imaginary', 'real'], 'ratio'), node('Atan', ['ratio'], 'angle'),
        node('Greater', ['imaginary', 'zero'], 'isAbove'), node('Where', ['isAbove', 'pi', 'minusPi'], 'turn'),
        node('Add', ['angle', 'turn'], 'turned'), node('Less', ['real', 'zero'], 'isLeft'),
        node('Where', ['isLeft', 'turned', 'angle'], 'y'),
      ];
      const weights = {length: scalar(20, 'int64'), halves: int64(1, 1), zero: scalar(0), pi: scalar(Math.PI), minusPi: scalar(-Math.PI)};
      const {values} = await firstOutputOf({nodes, weights, inputs: {x: constant(-0.5, 20)}});
      expect(values.filter(Number.isFinite).length).toBe(11);
      assertValues(values.slice(0, 1), [Math.fround(Math.PI)]);
    });
  }

  it('keeps the zeros of silence, and of a length that is a power of two', async () => {
    expect((await firstOutputOf(oneNode('DFT', [constant(0, 3)]))).values.map(Math.abs)).toEqual([0, 0, 0, 0, 0, 0]);
    expect((await firstOutputOf(oneNode('DFT', [constant(1, 2)]))).values.map(Math.abs)).toEqual([2, 0, 0, 0]);
  });
});
