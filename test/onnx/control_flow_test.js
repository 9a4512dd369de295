/** If, Loop and Scan: their results against onnxruntime's, and what they cost. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertValues, countWork, describeOnGpu} from '../support/backends.js';
import {data, firstOutputOf, int64, modelBytes, node, noise, runHere, scalar, tensorsOf} from '../support/onnx_models.js';
import {branch, countReads, expectAgreement, ifNode, loopNode, nodeWithGraphs, onGpu} from '../support/onnx_subgraphs.js';
import {kernelsOf, settle} from '../support/replays.js';

const flag = value => scalar(Number(value), 'bool');
const count = value => scalar(value, 'int64');
const FLOATS = {type: 'float32'};
const TRIP = {trip: count(0), goes: flag(true)};
const GOES_ON = node('Identity', ['goes'], 'goesOn');

function expectRefusal(graph, cause) {
  return expectAsync(firstOutputOf(graph)).toBeRejectedWithError(cause);
}

/** Each trip applies a dense layer from outside, and the loop ends early once the state's sum passes `bound`. */
const GROWING = {
  inputs: {...TRIP, state: FLOATS},
  nodes: [
    node('MatMul', ['state', 'w'], 'mixed'), node('Abs', ['mixed'], 'gain'), node('Add', ['state', 'gain'], 'next'),
    node('ReduceSum', ['next'], 'sum', {keepdims: 0}), node('Less', ['sum', 'bound'], 'goesOn'), node('Neg', ['trip'], 'index'),
    node('Transpose', ['gain'], 'each'),
  ],
  outputs: {goesOn: 'bool', next: 'float32', each: {type: 'float32', shape: [3, 2]}, index: {type: 'int64', shape: []}},
};

/** Adds `x` to the state, and keeps the condition as it is. */
const ADDING = {
  inputs: {...TRIP, state: FLOATS}, nodes: [GOES_ON, node('Add', ['state', 'x'], 'next')], outputs: {goesOn: 'bool', next: 'float32'},
};

function nested(depth) {
  const inner = depth === 1 ? branch('Neg', ['x'], 'y0') : {nodes: [nested(depth - 1)], outputs: {[`y${depth - 1}`]: null}};
  return ifNode('c', `y${depth}`, inner, branch('Abs', ['x'], `other${depth}`));
}

describeOnGpu('ONNX control flow', {WEBGPU_CPU_FORWARD: false}, () => {
  it('takes a branch by data, with values from one and two graphs further out', async () => {
    const inner = ifNode('c', 'picked', branch('Mul', ['doubled', 'w'], 'a'), branch('Concat', ['x', 'doubled'], 'b', {axis: 0}));
    const nodes = [
      node('ReduceSum', ['x'], 'sum', {keepdims: 0}), node('Greater', ['sum', 'zero'], 'isPositive'),
      ifNode('isPositive', ['y', 'z'],
          {nodes: [node('Add', ['x', 'x'], 'doubled'), inner, node('Shape', ['picked'], 'shape')], outputs: {picked: null, shape: null}},
          {weights: {own: noise([70], 3), sizes: int64(7)}, outputs: {own: noise([70]), sizes: int64(0)}}),
    ];
    for (const [sign, c] of [[1, true], [1, false], [-1, true]]) {
      const inputs = {x: data('float32', [sign, 2 * sign]), c: flag(c)};
      await expectAgreement({nodes, inputs, weights: {w: noise([2]), zero: scalar(0)}, outputs: {y: 'float32', z: 'int64'}});
    }
  });

  it('loops by a count, a condition or both, and not at all', async () => {
    const cases = [
      [4, null, 1e9], [null, true, 12], [9, true, 12], [2, true, 1e9], [9, null, 12], [0, true, 12], [-1, null, 1], [3, false, 12],
    ];
    for (const [limit, condition, bound] of cases) {
      const inputs = {x: noise([2, 3]), bound: scalar(bound), limit: count(limit ?? 0), c: flag(condition)};
      const nodes = [loopNode([limit === null ? '' : 'limit', condition === null ? '' : 'c', 'x'], ['y', 'all', 'indices'], GROWING)];
      await expectAgreement({nodes, inputs, weights: {w: noise([3, 3], 1)}, outputs: {y: 'float32', all: 'float32', indices: 'int64'}});
    }
  });

  it('nests loops, and carries values that swap places or grow', async () => {
    const body = {
      inputs: {outerTrip: count(0), outerGoes: flag(true), a: FLOATS, b: FLOATS, history: FLOATS},
      nodes: [
        loopNode(['outerTrip', '', 'a'], 'raised', ADDING), node('Concat', ['history', 'raised'], 'longer', {axis: 0}),
        node('Identity', ['b'], 'swapped'), node('Identity', ['outerGoes'], 'outerGoesOn'),
      ],
      outputs: {outerGoesOn: 'bool', swapped: 'float32', raised: 'float32', longer: 'float32'},
    };
    await expectAgreement({
      nodes: [loopNode(['n', '', 'x', 'w', 'x'], ['p', 'q', 'y'], body)], inputs: {x: noise([3]), n: count(4)}, weights: {w: noise([3], 1)},
      outputs: {p: 'float32', q: 'float32', y: 'float32'},
    });
  });

  const SCAN_BODY = {
    inputs: {state: FLOATS, a: FLOATS, b: FLOATS},
    nodes: [
      node('Add', ['state', 'a'], 'sum'), node('Mul', ['sum', 'b'], 'next'), node('Neg', ['sum'], 'first'), node('Abs', ['b'], 'second'),
    ],
    outputs: {next: 'float32', first: 'float32', second: 'float32'},
  };
  const SCAN_OUTPUTS = {last: 'float32', y: 'float32', z: 'float32'};

  it('scans along any axes, in either direction', async () => {
    for (let seed = 0; seed < 8; seed++) {
      const bits = [0, 1, 2, 3].map(i => (seed * 5 + 3) >> i & 1);
      const axes = [seed % 3, (seed + 1) % 3 - 3];
      const scanned = axis => noise([2, 3].toSpliced((axis + 3) % 3, 0, 1 + seed % 4), seed + axis + 3);
      const attributes = {
        num_scan_inputs: 2, scan_input_axes: axes, scan_input_directions: bits.slice(0, 2),
        scan_output_axes: [(seed + 2) % 3, -1 - seed % 2], scan_output_directions: bits.slice(2),
      };
      const nodes = [nodeWithGraphs('Scan', ['start', 'p', 'q'], Object.keys(SCAN_OUTPUTS), {body: SCAN_BODY}, attributes)];
      await expectAgreement({nodes, inputs: {start: noise([2, 3]), p: scanned(axes[0]), q: scanned(axes[1])}, outputs: SCAN_OUTPUTS});
    }
  });

  it('scans batches of uneven lengths, at opset 8', async () => {
    const attributes = {num_scan_inputs: 2, directions: [0, 1]};
    const nodes = [nodeWithGraphs('Scan', ['lengths', 'start', 'p', 'q'], Object.keys(SCAN_OUTPUTS), {body: SCAN_BODY}, attributes)];
    const inputs = {lengths: int64(3, 1), start: noise([2, 4]), p: noise([2, 3, 4], 1), q: noise([2, 3, 4], 2)};
    await expectAgreement({opset: 8, nodes, inputs, outputs: SCAN_OUTPUTS});
  });

  it('replays for each value of a condition or a count that is on the host, with no read', async () => {
    const nodes = [loopNode(['n', '', 'x'], 'sum', ADDING), ifNode('c', 'y', branch('Neg', ['sum'], 'a'), branch('Abs', ['sum'], 'b'))];
    const model = await loadOnnxModel(modelBytes({nodes, inputs: {x: noise([3]), n: count(0), c: flag(true)}}));
    const cases = [[2, true], [2, false], [3, true]];
    const inputsFor = (n, c, x) => tensorsOf({x: data('float32', x), n: count(n), c: flag(c)});
    for (const [n, c] of cases) expect(await settle(model, () => model.execute(inputsFor(n, c, [1, 1, 1])))).toBeNull();
    for (const [n, c] of cases) {
      let y;
      expect(await kernelsOf(async () => ({y} = await model.executeAsync(inputsFor(n, c, [1, 2, 3]))))).toEqual([]);
      assertValues(await y.data(), [1, 2, 3].map(value => value * (n + 1) * (c ? -1 : 1)));
    }
    expect((await countReads(() => model.execute(inputsFor(7, false, [1, 2, 3])))).reads).toEqual({blocking: 0, awaited: 0});
    model.dispose();
  });

  it('reads a condition that is on the GPU in each call, and replays the branch that it chose', async () => {
    const nodes = [ifNode('c', 'y', branch('Neg', ['x'], 'a'), branch('Abs', ['x'], 'b'))];
    const model = await loadOnnxModel(modelBytes({nodes, inputs: {x: scalar(0), c: flag(true)}}));
    for (const c of [true, true, true, false, true]) {
      const {result, reads} = await countReads(() => model.executeAsync({x: tf.scalar(2), c: onGpu(tf.scalar(c))}));
      expect([...await result.y.data(), reads]).toEqual([c ? -2 : 2, {blocking: 0, awaited: 1}]);
    }
    for (const c of [false, true]) {
      const inputs = {x: tf.scalar(-3), c: onGpu(tf.scalar(c))};
      expect(await kernelsOf(() => model.executeAsync(inputs))).toEqual([]);
    }
    model.dispose();
  });

  it('fuses across trips and branches whose counts and conditions come from shapes, under capture too', async () => {
    const nodes = [
      node('Size', ['x'], 'n'), loopNode(['n', '', 'x'], 'sum', ADDING), node('Greater', ['n', 'four'], 'isLong'),
      ifNode('isLong', 'y', branch('Neg', ['sum'], 'a'), branch('Abs', ['sum'], 'b')),
    ];
    const model = await loadOnnxModel(modelBytes({nodes, inputs: {x: {type: 'float32', shape: ['n']}}, weights: {four: count(4)}}));
    const x = tf.tensor1d([1, 2, 3, 4, 5]);
    expect((await countWork(() => model.execute({x}).y.data())).dispatches).toBe(1);
    const step = capture(input => model.execute({x: input}).y);
    step(x);
    assertValues(await step(tf.neg(x)).data(), [6, 12, 18, 24, 30]);
    step.dispose();
    model.dispose();
  });

  it('folds constants in subgraphs, and drops the branch that a constant rules out', async () => {
    const scaled = {nodes: [node('Exp', ['w'], 'folded'), node('Mul', ['x', 'folded'], 'a')], outputs: {a: null}};
    const nodes = [
      ifNode('always', 'inner', branch('Sqrt', ['w'], 'root'), branch('Neg', ['unused'], 'negated')),
      ifNode('c', 'y', scaled, {nodes: [node('Exp', ['inner'], 'more'), node('Add', ['x', 'more'], 'b')], outputs: {b: null}}),
    ];
    const weights = {w: data('float32', new Array(100).fill(4)), unused: noise([100]), always: flag(true)};
    const {numBytes} = tf.memory();
    const model = await loadOnnxModel(modelBytes({nodes, weights, inputs: {x: noise([100]), c: flag(true)}}));
    expect(tf.memory().numBytes - numBytes).toBe(800);
    for (const [c, kernel, wanted] of [[true, 'Multiply', Math.exp(4)], [false, 'Add', 1 + Math.exp(2)]]) {
      const inputs = {x: tf.ones([100]), c: tf.scalar(c)};
      let y;
      expect(await kernelsOf(() => ({y} = model.execute(inputs)))).toEqual([kernel]);
      assertValues(await y.data(), new Array(100).fill(wanted), 1e-5);
    }
    model.dispose();
  });

  it('stores a weight once that both branches prepare alike, and apart where they do not', async () => {
    const layers = (name, pads) => ({
      nodes: [
        node('Conv', ['x', 'filter'], `${name}1`, {pads}), node('Constant', [], `${name}Sizes`, {value: int64(4, 100)}),
        node('Reshape', ['table', `${name}Sizes`], `${name}2`), node('Exp', [`${name}2`], `${name}3`),
        node('Slice', [`${name}1`, 'zero', 'four', 'last'], `${name}4`), node('MatMul', [`${name}4`, `${name}3`], name),
      ],
      outputs: {[name]: null},
    });
    const weights = {filter: noise([10, 10, 3]), table: noise([400], 1), zero: int64(0), four: int64(4), last: int64(-1)};
    const graphOf = (pads, c) =>
      ({nodes: [ifNode('c', 'y', layers('a', [1, 1]), layers('b', pads))], weights, inputs: {x: noise([1, 10, 6], 2), c: flag(c)}});
    const {numBytes} = tf.memory();
    const model = await loadOnnxModel(modelBytes(graphOf([1, 1], true)));
    expect(tf.memory().numBytes - numBytes).toBeLessThan((300 + 400) * 4 + 100);
    model.dispose();
    for (const pads of [[1, 1], [2, 0]]) await expectAgreement(graphOf(pads, false));
  });

  it('fails for constants that do not fit each other only in a branch that runs', async () => {
    const graphOf = c => ({
      nodes: [ifNode('c', 'y', branch('Add', ['two', 'three'], 'a'), branch('Neg', ['two'], 'b'))],
      weights: {two: data('float32', [1, 2]), three: noise([3])}, inputs: {c: flag(c)},
    });
    expect((await firstOutputOf(graphOf(false))).values).toEqual([-1, -2]);
    await expectRefusal(graphOf(true), /execute.*'y' \(If\).*'a' \(Add\): the shapes \[2\] and \[3\] do not broadcast/);
  });

  it('is refused at load where a weight of a branch is damaged', async () => {
    const weights = {w: {...noise([2]), fields: {dims: [3n]}}};
    const nodes = [ifNode('c', 'y', {...branch('Neg', ['w'], 'a'), weights}, branch('Abs', ['x'], 'b'))];
    await expectRefusal({nodes, inputs: {x: noise([2]), c: flag(false)}}, /Cannot load.*tensor 'w': its declared shape/);
  });

  it('finds the weights of branches in an external file, though they have one name', async () => {
    const branchAt = (offset, name) => {
      const externalData = [{key: 'location', value: 'w.bin'}, {key: 'offset', value: String(offset)}];
      return {...branch('Neg', ['w'], name), weights: {w: {...scalar(0), fields: {rawData: undefined, dataLocation: 1, externalData}}}};
    };
    const bytes = modelBytes({nodes: [ifNode('c', 'y', branchAt(0, 'a'), branchAt(4, 'b'))], inputs: {c: flag(true)}});
    for (const [c, wanted] of [[true, -2], [false, -3]]) {
      assertValues((await runHere(bytes, {c: flag(c)}, {externalData: {'w.bin': Float32Array.of(2, 3)}}))[0].values, [wanted]);
    }
  });

  it('passes gradients through a small input that also steers it', async () => {
    const nodes = [node('Greater', ['x', 'zero'], 'c'), ifNode('c', 'y', branch('Mul', ['x', 'x'], 'a'), branch('Neg', ['x'], 'b'))];
    const model = await loadOnnxModel(modelBytes({nodes, inputs: {x: scalar(0)}, weights: {zero: scalar(0)}}));
    const slope = tf.grad(x => model.execute({x}).y);
    expect([3, -3].map(x => slope(tf.scalar(x)).dataSync()[0])).toEqual([6, -1]);
    model.dispose();
  });

  it('orders a node after those that its subgraph reads, and lets an inner name hide an outer one', async () => {
    const body = {inputs: {...TRIP, x: FLOATS}, nodes: [node('Add', ['x', 'late'], 'next')], outputs: {goes: 'bool', next: null}};
    const nodes = [loopNode(['n', '', 'x'], 'y', body), node('Mul', ['x', 'x'], 'late')];
    expect((await firstOutputOf({nodes, inputs: {x: scalar(3), n: count(2)}})).values).toEqual([21]);
  });

  it('is refused where it is invalid', async () => {
    const inputs = {x: noise([2]), c: flag(true), n: count(2)};
    const [negated, same] = [branch('Neg', ['x'], 'a'), branch('Identity', ['x'], 'b')];
    const body = (outputs, ...nodes) => ({inputs: ADDING.inputs, nodes, outputs: Object.fromEntries(outputs.map(name => [name, null]))});
    for (const [cause, invalid] of [
      [/not supported at opset 21:\n {2}Fold, in 'a'\n {2}Staple, in 'b'$/,
        ifNode('c', 'y', branch('Fold', ['x'], 'a'), branch('Staple', ['x'], 'b'))],
      [/condition must be bool, not int64/, ifNode('n', 'y', negated, same)],
      [/branches give float and int64/, ifNode('c', 'y', negated, branch('Shape', ['x'], 'b'))],
      [/2 outputs, and its branches have 1 and 1/, ifNode('c', ['y', 'z'], negated, same)],
      [/graph 'else_branch' is missing/, nodeWithGraphs('If', ['c'], 'y', {then_branch: negated})],
      [/reads 'a', which nothing defines/, ifNode('c', 'y', negated, branch('Neg', ['a'], 'b'))],
      [/cycle/, ifNode('c', 'y', negated, branch('Neg', ['y'], 'b'))],
      [/attribute 'extra' is not supported/, nodeWithGraphs('Neg', ['x'], 'y', {extra: negated})],
      [/body has 3 inputs, not 4/, loopNode(['n', '', 'x', 'x'], 'y', ADDING)],
      [/body has 1 outputs, and needs at least 2/, loopNode(['n', '', 'x'], 'y', body(['goes']))],
      [/carried value of type float into int64/, loopNode(['n', '', 'x'], 'y', body(['goes', 'trip']))],
      [/2 outputs, and gives 1/, loopNode(['n', '', 'x'], ['y', 'z'], ADDING)],
      [/shapes \[4\] and \[8\] cannot be stacked/,
        loopNode(['n', '', 'x'], ['z', 'y'], body(
            ['goes', 'long', 'all'], node('Concat', ['state', 'state'], 'long', {axis: 0}), node('Neg', ['long'], 'all')))],
      [/num_scan_inputs is 2, for 1 inputs/, nodeWithGraphs('Scan', ['x'], 'y', {body: negated}, {num_scan_inputs: 2})],
    ]) {
      await expectRefusal({nodes: [invalid], inputs}, cause);
    }
  });

  it('nests up to its limit', async () => {
    const graphOf = depth => ({nodes: [nested(depth)], inputs: {x: scalar(2), c: flag(true)}, outputs: {[`y${depth}`]: null}});
    expect((await firstOutputOf(graphOf(24))).values).toEqual([-2]);
    await expectRefusal(graphOf(25), /25 levels of subgraphs, and the limit is 24/);
  });
});

describeOnGpu('executeAsync', {WEBGPU_CPU_FORWARD: false}, () => {
  const IDLE = {inputs: {...TRIP, state: FLOATS}, outputs: {goes: null, state: null}};
  const READING = {...ADDING, nodes: [ADDING.nodes[1], node('Equal', ['next', 'next'], 'goesOn')]};
  const endless = body => modelBytes({nodes: [loopNode(['', '', 'x'], 'y', body)], inputs: {x: scalar(1)}});

  for (const [kind, body] of Object.entries({'does nothing': IDLE, 'only computes': ADDING, 'reads its condition': READING})) {
    it(`aborts an endless loop that ${kind}, and frees what it made`, async () => {
      const x = onGpu(tf.scalar(1));
      const model = await loadOnnxModel(endless(body));
      const {numTensors} = tf.memory();
      const signal = AbortSignal.timeout(20);
      expect(await model.executeAsync({x}, {signal}).catch(error => error)).toBe(signal.reason);
      expect(await model.executeAsync({x}, {signal}).catch(error => error)).toBe(signal.reason);
      const running = model.executeAsync({x});
      model.dispose();
      await expectAsync(running).toBeRejectedWithError('Cannot execute the ONNX model: it is disposed');
      expect(tf.memory().numTensors).toBe(numTensors);
    });
  }

  it('counts each empty sequence of a batch as a trip, at opset 8', async () => {
    const body = {inputs: {part: FLOATS}, nodes: [node('Neg', ['part'], 'each')], outputs: {each: {type: 'float32', shape: []}}};
    const nodes = [nodeWithGraphs('Scan', ['', 'x'], 'y', {body}, {num_scan_inputs: 1})];
    const overBatchOf = size => ({opset: 8, nodes, inputs: {x: data('float32', [], [size, 0])}});
    expect((await firstOutputOf(overBatchOf(3))).shape).toEqual([3, 0]);
    await expectRefusal(overBatchOf(2 ** 29), /too many trips: the limit is 100000/);
  });

  it('makes more trips than execute may', async () => {
    await expectAsync(runHere(endless(IDLE), {x: scalar(1)})).toBeRejectedWithError(/too many trips: the limit is 100000/);
    const model = await loadOnnxModel(modelBytes({nodes: [loopNode(['n', '', 'x'], 'y', IDLE)], inputs: {x: scalar(1), n: count(0)}}));
    for (let call = 0; call < 2; call++) {
      assertValues(await (await model.executeAsync(tensorsOf({x: scalar(5), n: count(100001)}))).y.data(), [5]);
    }
    model.dispose();
  });

  it('reads a size that comes from data without blocking, before doubles lose precision too', async () => {
    const nodes = [
      node('Cast', ['size'], 'real', {to: 11}), node('Mul', ['real', 'factor'], 'scaled'), node('Cast', ['scaled'], 'sizes', {to: 7}),
      node('Expand', ['x', 'sizes'], 'wide'), node('TopK', ['wide', 'k'], ['y', 'places']),
    ];
    const inputs = {x: scalar(2), size: int64(90, 10), k: int64(3)};
    await expectAgreement({nodes, inputs, weights: {factor: scalar(0.7, 'float64')}});
  });

  it('runs calls side by side, which outlive their inputs and the scope that they began in', async () => {
    const nodes = [loopNode(['', '', 'x'], ['y', 'all', 'indices'], GROWING)];
    const graph = {nodes, inputs: {x: noise([2, 3]), bound: scalar(0)}, weights: {w: noise([3, 3], 1)}};
    const model = await loadOnnxModel(modelBytes(graph));
    const calls = [];
    const inputsFor = bound => ({x: onGpu(tensorsOf(graph.inputs).x), bound: tf.scalar(bound)});
    for (const bound of [10, 40]) tf.tidy(() => void calls.push(model.executeAsync(inputsFor(bound))));
    for (const [i, bound] of [10, 40].entries()) {
      assertValues(await (await calls[i]).y.data(), await model.execute(inputsFor(bound)).y.data(), 1e-5);
    }
    await expectAsync(model.executeAsync({})).toBeRejectedWithError(/input 'x' is missing/);
    model.dispose();
  });
});
