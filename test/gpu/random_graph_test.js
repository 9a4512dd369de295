import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, BACKEND, describeOnBothDevices} from '../support/backends.js';
import {forAll, random} from '../support/inputs.js';

/** Each takes square tensors and gives one of ordinary magnitude. All are smooth, so rounding cannot flip a gradient. */
const OPS = [
  (a, b) => a.add(b).mul(0.5),
  (a, b) => a.mul(b).add(0.1),
  (a, b) => a.sub(b.slice(1, 1)).tanh(),
  a => a.transpose(),
  (a, b) => a.matMul(b).div(a.shape[0]),
  (a, b) => a.sub(b.mean(1, true)).mul(0.5),
  (a, b) => a.mul(b.square().mean(0).add(1).rsqrt()),
  a => a.softmax(),
  a => a.slice([0, 1]).pad([[0, 0], [1, 0]], 0.25),
  (a, b) => tf.concat([a.slice(2), b.slice(0, 2)]),
  (a, b) => a.sigmoid().mul(b.mean()),
  a => a.clone(),
];
const ACTIONS = ['op', 'op', 'op', 'op', 'tidy', 'keep', 'dispose', 'assign', 'gradient', 'dataSync', 'data', 'flush', 'yield'];
const scripts = fc.tuple(fc.constantFrom(4, 5, 8),
    fc.array(fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(OPS.length - 1), fc.nat(OPS.length - 1), fc.nat(2), fc.nat(9)),
        {minLength: 15, maxLength: 30}));

/** Everything that the script reads on the way, and every tensor that it leaves. */
async function runScript(backend, [side, lines]) {
  await tf.setBackend(backend);
  const seen = [];
  const variable = tf.tidy(() => tf.variable(random([side, side], 1)));
  const live = [random([side, side], 2), random([side, side], 3)];
  for (const [action, first, second, near, far] of lines) {
    const a = live.at(-1 - near % live.length);
    const b = far > 7 ? variable : live[far % live.length];
    const twoOps = x => OPS[second](OPS[first](x, b), x);
    if (action === 'op') live.push(tf.tidy(() => OPS[first](a, b)));
    if (action === 'tidy') live.push(tf.tidy(() => (seen.push(OPS[first](b, a).dataSync()), twoOps(a))));
    if (action === 'keep') tf.tidy(() => void live.push(tf.keep(OPS[second](a, b))));
    if (action === 'dispose' && live.length > 2) live.splice(far % live.length, 1)[0].dispose();
    if (action === 'assign') tf.tidy(() => variable.assign(OPS[first](variable, a)));
    if (action === 'gradient') live.push(tf.tidy(() => tf.grad(x => twoOps(x).mul(x).sum())(a).tanh()));
    if (action === 'dataSync') seen.push(a.dataSync());
    if (action === 'data') seen.push(b.data());
    if (action === 'flush') tf.backend().flush?.();
    if (action === 'yield') await new Promise(resolve => setTimeout(resolve));
  }
  seen.push(...[variable, ...live].map(tensor => tensor.data()));
  tf.dispose([variable, live]);
  const values = await Promise.all(seen);
  await tf.setBackend(BACKEND);
  return values.flatMap(each => [...each]);
}

describeOnBothDevices('a random graph', () => {
  it('gives the same results fused, unfused and on the cpu backend, and leaks nothing', () => forAll(scripts, async script => {
    const wanted = await runScript('cpu', script);
    const bytesBefore = tf.memory().numBytesInGPU;
    for (const fusion of [false, true]) {
      tf.env().set('WEBGPU_CUSTOM_FUSION', fusion);
      assertValues(await runScript(BACKEND, script), wanted, 1e-4, fusion ? 'fused' : 'unfused');
      expect(tf.memory().numBytesInGPU).toBe(bytesBefore);
    }
  }, 8));
});
