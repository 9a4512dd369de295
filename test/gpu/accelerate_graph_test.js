import {accelerate} from 'tfjs-backend-webgpu-custom';
import {describeOnGpu} from '../support/backends.js';
import {graphModel} from '../support/graph_models.js';
import {random} from '../support/inputs.js';
import {contentsOf, expectSameContents, kernelsOf, settle} from '../support/replays.js';

const DENSE = {
  inputs: {x: 'float32', y: 'float32'},
  weights: {w: [[3, 2], [1, -2, 3, 4, -5, 6]]},
  nodes: {product: ['MatMul', ['x', 'w']], sum: ['AddV2', ['product', 'y']], out: ['Relu', ['sum']]},
};

const inputs = (rows = 20) => ({x: random([rows, 3]), y: random([rows, 2])});

describeOnGpu('accelerate, of a GraphModel', {WEBGPU_CPU_FORWARD: true}, () => {
  const CALLS = {
    'execute with names': (model, given) => model.execute(given),
    'execute with a list': (model, {x, y}) => model.execute([x, y], ['product', 'out']),
    'execute from a node in the middle': (model, {y}) => model.execute({sum: y}, 'out'),
    'executeAsync': (model, given) => model.executeAsync(given, ['out', 'sum']),
    'predict': (model, given) => model.predict(given),
    'predictAsync': (model, given) => model.predictAsync(given),
  };
  for (const [name, call] of Object.entries(CALLS)) {
    it(`replays ${name}`, async () => {
      const [plain, model] = [graphModel(DENSE), accelerate(graphModel(DENSE))];
      expect(await settle(model, () => call(model, inputs()))).toBeNull();
      const given = inputs();
      let result;
      expect(await kernelsOf(async () => result = await call(model, given))).toEqual([]);
      expectSameContents(await contentsOf(result), await contentsOf(await call(plain, given)));
    });
  }
});
