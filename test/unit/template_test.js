import fc from 'fast-check';
import {Compiler} from '../../src/compiler/compiler';
import {BASELINE_PROFILE} from '../../src/device_profile';
import {Graph} from '../../src/graph/graph';
import {operand} from '../../src/graph/operand';
import {Snapshot} from '../../src/graph/snapshot';
import {Value} from '../../src/graph/value';
import {concat} from '../../src/ops/concat';
import {apply} from '../../src/ops/elementwise';
import {matMul} from '../../src/ops/products';
import {reduce, softmax} from '../../src/ops/reduce';
import {pad, reshape, slice, transpose} from '../../src/ops/views';
import {Choices} from '../../src/tuning/choices';

const leaf = shape => operand(new Value(shape.reduce((a, b) => a * b), 'float32'), shape);
const newGraph = (isCompiled = () => true, countUncompiled = () => 0) =>
  new Graph({profile: BASELINE_PROFILE, choices: new Choices(), isCompiled, canRun: () => true, countUncompiled});
const snapshotOf = operands => new Snapshot([operands].flat().map(({value}) => value), true);
const newCompiler = () => new Compiler(BASELINE_PROFILE, new Choices());

/** Each keeps the shape [rows, columns]. */
const OPS = [
  (graph, a, b) => apply(graph, 'Add', a, b),
  (graph, a) => apply(graph, 'Multiply', a, leaf([a.shape[1]])),
  (graph, a) => apply(graph, 'Exp', a),
  (graph, a) => transpose(graph, apply(graph, 'Neg', transpose(graph, a, [1, 0])), [1, 0]),
  (graph, a, b) => matMul(graph, matMul(graph, a, b, false, true), a),
  (graph, a, b) => apply(graph, 'Sub', a, reduce(graph, b, 'mean', [1], true)),
  (graph, a, b) => apply(graph, 'Sub', a, reduce(graph, b, 'max', [0], true)),
  (graph, a) => softmax(graph, a, 1),
  (graph, a, b) => slice(graph, concat(graph, [a, b], 1), [0, 1], a.shape),
  (graph, a) => slice(graph, pad(graph, a, [[1, 0], [0, 4]]), [0, 2], a.shape),
];

function scriptAt(lines, shape) {
  const graph = newGraph();
  const made = [leaf(shape)];
  const recent = back => made.at(-1 - back % made.length);
  for (const [op, a, b] of lines) made.push(OPS[op](graph, recent(a), recent(b)));
  return snapshotOf(made.at(-1)).describe();
}

/** One query against a cache that has grown to this length. */
function attend(graph, length) {
  const keys = concat(graph, [leaf([6, length - 1, 64]), leaf([6, 1, 64])], 1);
  const weights = softmax(graph, matMul(graph, leaf([6, 1, 64]), keys, false, true), 2);
  return snapshotOf([weights, matMul(graph, weights, keys)]);
}

describe('a template', () => {
  it('binds any sizes to the shaders and uniforms that compiling afresh gives', () => {
    const script = fc.array(fc.tuple(fc.nat(OPS.length - 1), fc.nat(2), fc.nat(5)), {minLength: 1, maxLength: 12});
    const size = fc.constantFrom(2, 3, 4, 5, 8, 12, 17, 64, 300, 301);
    let reused = 0;
    fc.assert(fc.property(script, fc.array(fc.tuple(size, size), {minLength: 6, maxLength: 6}), (lines, shapes) => {
      const compiler = newCompiler();
      for (const shape of shapes) {
        const {templatesMade} = compiler;
        const [bound, fresh] = [compiler, newCompiler()].map(each => each.compile(scriptAt(lines, shape), 'eager').plan);
        // Sizes that are equal by chance let a fresh compile fuse more.
        if (String(bound.steps.map(step => step.slots)) !== String(fresh.steps.map(step => step.slots))) continue;
        if (compiler.templatesMade === templatesMade) reused++;
        if (JSON.stringify(bound) !== JSON.stringify(fresh)) return false;
      }
      return true;
    }), {seed: 2, numRuns: 150, endOnFailure: true});
    expect(reused).toBeGreaterThan(400);
  });

  it('is not used where sizes were equal only by chance', () => {
    const compiler = newCompiler();
    const stepsAt = (rows, columns) => {
      const graph = newGraph();
      const x = leaf([rows, columns]);
      const sums = reshape(reduce(graph, x, 'sum', [1]), [rows, 1]);
      const centred = apply(graph, 'Sub', reshape(x, [rows, columns]), sums);
      const scaled = apply(graph, 'Multiply', leaf([rows, 8]), sums);
      return compiler.compile(snapshotOf([centred, scaled]).describe(), 'eager').plan.steps.length;
    };
    expect([stepsAt(4, 8), stepsAt(4, 12), stepsAt(6, 8)]).toEqual([1, 2, 2]);
  });

  it('serves a cache of every length, with a few shaders', () => {
    const graph = newGraph();
    const shaders = new Set();
    let early;
    for (let length = 2; length <= 500; length++) {
      for (const {code} of graph.plans.planFor(attend(graph, length)).steps) shaders.add(code);
      if (length === 3) early = {shaders: shaders.size, templates: graph.plans.compiler.templatesMade};
    }
    expect(shaders.size - early.shaders).toBeLessThanOrEqual(2);
    expect(graph.plans.compiler.templatesMade).toBe(early.templates);
  });

  it('gives way to exact shaders once the sizes stay, and those have compiled', () => {
    let isCompiled = false;
    const graph = newGraph(() => isCompiled);
    const codeAt = length => String(graph.plans.planFor(attend(graph, length)).steps.map(step => step.code));
    const exact = String(newCompiler().compile(attend(graph, 32).describe(), 'eager').plan.steps.map(step => step.code));
    codeAt(9);
    for (let i = 0; i < 20; i++) expect(codeAt(32) === exact).toBe(false);
    isCompiled = true;
    expect(codeAt(32) === exact).toBe(true);
  });

  it('takes the exact shaders in a loop that awaits only settled promises, where no compile can end', async () => {
    const graph = newGraph(() => false);
    const codeAt = length => String(graph.plans.planFor(attend(graph, length)).steps.map(step => step.code));
    const time = spyOn(performance, 'now').and.returnValue(0);
    codeAt(9);
    const general = codeAt(32);
    for (let i = 0; i < 50; i++) expect(await codeAt(32) === general).toBe(true);
    time.and.returnValue(5000);
    expect(codeAt(32) === general).toBe(false);
  });

  it('runs a product of a new size with the shader that it has, until a better one has compiled', async () => {
    const compiled = new Set();
    const countUncompiled = ({steps}) => steps.filter(({code}) => !compiled.has(code)).length;
    const graph = newGraph(plan => countUncompiled(plan) === 0, countUncompiled);
    const codeAt = rows => graph.plans.planFor(snapshotOf(matMul(graph, leaf([rows, 256]), leaf([256, 256])))).steps.map(step => step.code);
    const first = codeAt(8);
    first.forEach(code => compiled.add(code));
    for (const rows of [3, 70, 1001, 4096]) expect(String(codeAt(rows)) === String(first)).withContext(`${rows} rows`).toBe(true);
    await null;
    // A caller that never yields lets no compile end, and so waits for the better one.
    for (let i = 0; i < 40; i++) codeAt(4096);
    expect(String(codeAt(4096)) === String(first)).toBe(false);
    await null;
    spyOn(compiled, 'has').and.returnValue(true);
    expect(String(codeAt(1001)) === String(first)).toBe(false);
  });
});
