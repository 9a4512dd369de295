/** Runs the examples of other libraries on top of the built package. The pinned results are those of the cpu backend. */
import assert from 'node:assert/strict';
import {writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {before, describe, it} from 'node:test';
import {ROOT} from '../../scripts/bundle.js';
import {node} from './support/processes.js';

const JOINTS = [
  [73.9, 14.3], [77.8, 12.1], [71.8, 11.9], [83.9, 14.7], [72.6, 13.8], [91.5, 30.7], [66.1, 32.9], [105.8, 50.3], [55.0, 52.8],
  [117.4, 67.1], [36.2, 65.0], [85.1, 71.8], [70.3, 72.4], [86.0, 108.8], [72.8, 108.3], [87.5, 142.8], [74.8, 141.7],
];

function outputOf(name) {
  const output = node(ROOT, `examples/libraries/${name}.js`);
  assert.match(output, /^Backend: webgpu-custom/);
  return output;
}

const numbersIn = (text, pattern) => [...text.matchAll(pattern)].flatMap(match => match.slice(1).map(Number));

function assertNear(got, wanted, tolerance) {
  assert(got.length === wanted.length && got.every((value, i) => Math.abs(value - wanted[i]) <= tolerance), `${got} is not near ${wanted}`);
}

describe('the example of', () => {
  it('tfjs-layers fits a parabola, and the saved model gives the same results', () => {
    const output = outputOf('layers');
    const [trained, loaded] = ['trained', 'loaded'].map(name => numbersIn(output, new RegExp(`${name} .*: (\\S+) (\\S+) (\\S+)`, 'g')));
    assertNear(trained, [0.64, 0, 0.25], 0.05);
    assert.deepEqual(loaded, trained);
  });

  it('tfjs-converter finds the person', () => assertNear(numbersIn(outputOf('converter'), /covers (\S+)%/g), [17.94], 0.015));

  it('pose-detection finds every joint', () =>
    assertNear(numbersIn(outputOf('pose_detection'), / x +(\S+) +y +(\S+)/g), JOINTS.flat(), 0.15));
});

describe('the GPT example', () => {
  const file = join(ROOT, 'build/cycle.txt');
  const CYCLE = 'abcdéf😀';
  before(() => writeFileSync(file, CYCLE.repeat(100)));

  it('learns a text, and goes on with it', () => {
    const sizes = {steps: 150, batch: 2, context: 8, layers: 1, heads: 1, sample: 41};
    const output = node(ROOT, 'examples/gpt.js', file, ...Object.entries(sizes).map(([name, size]) => `--${name}=${size}`));
    const losses = numbersIn(output, /held out (\S+)/g);
    assert(losses.length === 10 && losses[0] > 0.5 && losses.at(-1) < 0.2, output);
    const sample = [...output.split('Sample:\n')[1]];
    assert.equal(sample.length, sizes.sample);
    assert(sample.slice(1).filter((character, i) => CYCLE.repeat(2).includes(sample[i] + character)).length >= 32, output);
  });

  it('says what is wrong with its arguments', () => {
    assert.throws(() => node(ROOT, 'examples/gpt.js'), /Name one text file/);
    assert.throws(() => node(ROOT, 'examples/gpt.js', file), /has 700 characters, and needs 1290/);
    assert.throws(() => node(ROOT, 'examples/gpt.js', file, '--steps', 'many'), /--steps must be a positive integer/);
  });
});
