import fc from 'fast-check';
import {Compiler} from '../../src/compiler/compiler';
import {BASELINE_PROFILE} from '../../src/device_profile';
import {Graph} from '../../src/graph/graph';
import {addNode, operand} from '../../src/graph/operand';
import {Snapshot} from '../../src/graph/snapshot';
import {Value} from '../../src/graph/value';
import {apply} from '../../src/ops/elementwise';
import {pool} from '../../src/ops/pools';
import {matMul} from '../../src/ops/products';
import {reduce} from '../../src/ops/reduce';
import {reshape} from '../../src/ops/views';
import {MatMulProblem} from '../../src/programs/gemm/mat_mul';
import {STAGED_QUADS, STAGED_THREADS} from '../../src/programs/gemm/staged';
import {Choices} from '../../src/tuning/choices';
import {stagedLayout} from '../../src/tuning/gemm';

const leaf = (...shape) => operand(new Value(shape.reduce((a, b) => a * b), 'float32'), shape);

function stepsOf(build, level = 'replayed') {
  const graph = new Graph({profile: BASELINE_PROFILE, choices: new Choices()});
  const snapshot = new Snapshot([build(graph)].flat().map(({value}) => value), true);
  return new Compiler(BASELINE_PROFILE, new Choices()).compile(snapshot.describe(), level).plan.steps;
}

const windowOf = (side, channels) => ({
  batch: 1, inChannels: channels, outChannels: channels, input: [side, side], output: [side, side],
  filter: [3, 3], strides: [1, 1], dilations: [1, 1], pads: [1, 1],
});
const spread = (graph, side, channels) =>
  addNode(graph, 'depthwise', windowOf(side, channels), [leaf(1, side, side, channels), leaf(3, 3, channels, 1)],
      [side * side, channels], 'float32');
const separable = (side, channels, columns) => graph =>
  matMul(graph, apply(graph, 'Relu', spread(graph, side, channels)), leaf(channels, columns));
const pooled = graph => reshape(pool(graph, leaf(1, 4, 4, 8), windowOf(4, 8), 'max'), [16, 8]);
const dense = graph => matMul(graph, leaf(16, 4), leaf(4, 8));

describe('the rewrite into products', () => {
  it('joins a depthwise convolution to its 1x1 in a replayed plan only', () => {
    expect(stepsOf(separable(12, 32, 64)).length).toBe(1);
    expect(stepsOf(separable(12, 32, 64), 'eager').length).toBe(2);
  });

  it('gives layers of other sizes the same shader', () => {
    expect(stepsOf(separable(32, 24, 48))[0].code).toBe(stepsOf(separable(56, 16, 24))[0].code);
  });

  it('leaves a large product, and a long one with few rows, to the programs that fill the device', () => {
    expect(stepsOf(separable(64, 256, 256)).length).toBe(2);
    expect(stepsOf(separable(1, 1024, 2048))[0].code).toContain('weightAt');
  });

  it('adds no barrier to a product that fills the device without one', () => {
    expect(stepsOf(separable(128, 24, 24)).map(step => step.code.includes('workgroupBarrier'))).toEqual([false, false]);
  });

  it('does not compute for each of two products what both read', () => {
    expect(stepsOf(graph => {
      const x = spread(graph, 4, 8);
      return [matMul(graph, x, leaf(8, 8)), matMul(graph, x, leaf(8, 4))];
    }).length).toBe(3);
  });

  it('leaves the end of a normalization with its reduction', () => {
    const build = graph => {
      const x = leaf(16, 32);
      return matMul(graph, apply(graph, 'Sub', x, reduce(graph, x, 'mean', [1], true)), leaf(32, 8));
    };
    expect(stepsOf(build).map(step => step.code)).toEqual(stepsOf(build, 'eager').map(step => step.code));
  });

  it('computes no element more than four times, and stays within a workgroup', () => {
    const size = max => fc.oneof(fc.integer({min: 1, max: 40}), fc.integer({min: 1, max}));
    let staged = 0;
    fc.assert(fc.property(size(20000), size(1200), size(5000), fc.constantFrom(16384, 65536), (rows, quads, columns, threadsToFill) => {
      const [a, b] = [{along: 'depth', isShared: true}, {along: 'outer', isShared: true}];
      const problem = new MatMulProblem({batches: 1, rows, columns, depth: quads * 4, a, b});
      const layout = stagedLayout(problem, {...BASELINE_PROFILE, threadsToFill});
      if (layout === null) return true;
      staged++;
      const {rowsPerThread, rowThreads, columnThreads, depthLanes} = layout;
      return Object.values(layout).every(count => Number.isInteger(count) && count >= 1) && columns <= 4 * columnThreads * 4 &&
          rowThreads * columnThreads * depthLanes <= STAGED_THREADS &&
          rowsPerThread * Math.max(rowThreads * quads, STAGED_THREADS) <= STAGED_QUADS;
    }), {numRuns: 2000, seed: 1});
    expect(staged).toBeGreaterThan(200);
  });
});

describe('the rewrite into stores', () => {
  it('computes a pooled shortcut where it is added, in a replayed plan only', () => {
    const build = graph => apply(graph, 'Add', dense(graph), pooled(graph));
    expect(stepsOf(build).length).toBe(1);
    expect(stepsOf(build, 'eager').length).toBe(2);
  });

  it('does not compute twice a pool that is used twice', () => {
    expect(stepsOf(graph => {
      const shortcut = pooled(graph);
      return [apply(graph, 'Add', dense(graph), shortcut), apply(graph, 'Sub', dense(graph), shortcut)];
    }).filter(step => step.code.includes('fn pool')).length).toBe(1);
  });
});
