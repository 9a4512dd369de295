import fc from 'fast-check';
import {Compiler} from '../../src/compiler/compiler';
import {BASELINE_PROFILE} from '../../src/device_profile';
import {Graph} from '../../src/graph/graph';
import {operand} from '../../src/graph/operand';
import {Snapshot} from '../../src/graph/snapshot';
import {memoize} from '../../src/memoize';
import {Value} from '../../src/graph/value';
import {concat} from '../../src/ops/concat';
import {apply} from '../../src/ops/elementwise';
import {matMul} from '../../src/ops/products';
import {reduce} from '../../src/ops/reduce';
import {scalar, transpose} from '../../src/ops/views';
import {Choices} from '../../src/tuning/choices';

const SIDE = 8;
const leaf = (shape = [SIDE, SIDE]) => operand(new Value(shape.reduce((a, b) => a * b), 'float32'), shape);

/** Planning needs a device's description, and no device. */
function planOf(build, fusion = 'eager', profile = BASELINE_PROFILE) {
  const graph = new Graph({profile, choices: new Choices()});
  const snapshot = new Snapshot([build(graph)].flat().map(({value}) => value), true);
  return {...new Compiler(profile, new Choices()).compile(snapshot.describe(), fusion).plan, snapshot};
}

describe('the planner', () => {
  it('gives graphs that differ only in a scalar the same signature', () => {
    const signatureOf = (number, shape) => planOf(graph => apply(graph, 'Multiply', leaf(shape), scalar(graph, number))).snapshot.signature;
    expect(signatureOf(2)).toEqual(signatureOf(NaN));
    expect(signatureOf(2)).not.toEqual(signatureOf(2, [3, 5]));
  });

  it('writes only what is wanted or read later', () => {
    const {steps} = planOf(graph => apply(graph, 'Relu', apply(graph, 'Add', matMul(graph, leaf(), leaf()), leaf([SIDE]))));
    expect(steps.map(({slots, readCount}) => [readCount, slots.length - readCount])).toEqual([[3, 1]]);
  });

  it('gives small products one shader, however many threads share their depth', () => {
    const steps = [[2048, 8, 16], [256, 32, 32], [16, 128, 32]].map(([rows, depth, columns]) =>
      planOf(graph => matMul(graph, leaf([rows, depth]), leaf([depth, columns]))).steps[0]);
    expect(steps.map(step => step.threads)).toEqual([8192, 8192, 2048]);
    expect(new Set(steps.map(step => step.code)).size).toBe(1);
  });

  it('slices a product only above the bound on work, and leaves each slice enough threads', () => {
    const roomy = {...BASELINE_PROFILE, maxBindingBytes: 2 ** 30};
    const stepOf = (rows, depth, columns) =>
      planOf(graph => matMul(graph, leaf([rows, depth]), leaf([depth, columns])), 'eager', roomy).steps[0];
    expect(stepOf(2048, 2048, 2048).slices).toBe(1);
    expect(stepOf(2048, 2048, 2048).code).toBe(stepOf(1024, 2048, 2048).code);
    for (const [rows, depth, columns] of [[4096, 4096, 4096], [1024, 65536, 1024], [512, 2 ** 18, 512]]) {
      const {slices, threads} = stepOf(rows, depth, columns);
      expect(rows * depth * columns / slices).toBeLessThanOrEqual(BASELINE_PROFILE.maxDispatchWork);
      expect(threads / slices).toBeGreaterThanOrEqual(BASELINE_PROFILE.threadsToFill / 4);
    }
  });

  it('orders any graph so that each step reads what exists, within the bindings, and frees each buffer once', () => {
    const ops = [
      (graph, a, b) => apply(graph, 'Add', a, b),
      (graph, a, b) => apply(graph, 'Multiply', a, b),
      (graph, a) => apply(graph, 'Add', a, leaf()),
      (graph, a) => apply(graph, 'Exp', a),
      (graph, a) => transpose(graph, a, [1, 0]),
      (graph, a, b) => matMul(graph, a, b),
      (graph, a, b) => apply(graph, 'Sub', a, reduce(graph, b, 'mean', [1], true)),
      (graph, a, b) => apply(graph, 'Sub', a, apply(graph, 'Exp', reduce(graph, b, 'sum', [0], true))),
      (graph, a, b) => matMul(graph, concat(graph, [a, b], 1), leaf([2 * SIDE, SIDE])),
    ];
    const script = fc.array(fc.tuple(fc.nat(ops.length - 1), fc.nat(3), fc.nat(12), fc.nat(4)), {minLength: 1, maxLength: 60, size: 'max'});
    fc.assert(fc.property(script, fc.constantFrom('off', 'eager'), (lines, fusion) => {
      let wanted;
      const {steps, inputs, outputs} = planOf(graph => {
        const made = [leaf()];
        const recent = back => made.at(-1 - back % made.length);
        for (const [op, a, b] of lines) made.push(ops[op](graph, recent(a), recent(b)));
        return wanted = made.slice(1).filter((_, i) => lines[i][3] === 0 || i === lines.length - 1);
      }, fusion);
      const existing = new Set(inputs);
      for (const {slots, readCount, releases} of steps) {
        if (slots.length > BASELINE_PROFILE.maxBindings || slots.length === readCount) return false;
        if (!slots.every((slot, i) => existing.has(slot) === i < readCount)) return false;
        slots.forEach(slot => existing.add(slot));
        if (!releases.every(slot => existing.delete(slot))) return false;
      }
      return existing.size === outputs.length && outputs.length === wanted.length && wanted.every(({value}) => existing.has(value.slot));
    }), {seed: 1, numRuns: 400, endOnFailure: true});
    expect().nothing();
  });

  it('tells keys apart by every number, class and nesting', () => {
    class Other {
      size = 1;
    }
    let made = 0;
    const idOf = memoize(() => ++made);
    const keys = () => [0, -0, NaN, Infinity, -Infinity, null, '0', [[1], 2], [[1, 2]], [1, [2]], {size: 1}, {rank: 1}, new Other()];
    const ids = keys().map(key => idOf(key));
    expect(new Set(ids).size).toBe(ids.length);
    expect(keys().map(key => idOf(key))).toEqual(ids);
  });
});
