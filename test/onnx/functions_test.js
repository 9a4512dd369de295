/** Local functions. */
import {AttributeProto_AttributeType as Kind} from 'onnx-buf';
import {range} from '../../src/arithmetic';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {data, int64, node, noise, runHere, runOnOnnxRuntime, scalar} from '../support/onnx_models.js';
import {branch, bytesWithFunctions, ifNode, LOCAL, nodeWithGraphs} from '../support/onnx_subgraphs.js';

const call = (name, input, output, attributes, fields) => node(name, input, output, attributes, {domain: LOCAL, ...fields});
const defined = (name, input, output, nodes, fields) => ({name, input, output, node: nodes, ...fields});
const referring = (plain, name, refAttrName, type = Kind.FLOAT) => ({...plain, attribute: [...plain.attribute, {name, refAttrName, type}]});

const LEAKY = defined('Leaky', ['x'], ['y'], [referring(node('LeakyRelu', ['x'], 'y'), 'alpha', 'beta')], {attribute: ['beta']});
const inputs = {x: noise([2, 3]), c: scalar(1, 'bool')};

async function expectSameAsOnnxRuntime(graph) {
  const bytes = bytesWithFunctions({inputs, ...graph});
  assertSameResults(await runHere(bytes, inputs), await runOnOnnxRuntime(bytes, inputs), 1e-5);
}

async function valuesOf(graph) {
  return (await runHere(bytesWithFunctions({inputs: {x: scalar(0)}, ...graph}), {x: scalar(-2)})).map(({values}) => [...values]);
}

describeOnGpu('ONNX functions', {}, () => {
  it('pass attributes on through calls and subgraphs, with their own defaults and the operator\'s', async () => {
    const inner = {nodes: [referring(call('Leaky', ['x'], 'a'), 'beta', 'gamma')], outputs: {a: 'float32'}};
    const outer = defined('Outer', ['c', 'x'], ['y'], [ifNode('c', 'y', inner, branch('Abs', ['x'], 'b'))],
        {attributeProto: node('', [], [], {gamma: 0.25}).attribute});
    const nodes = [call('Outer', ['c', 'x'], 'y'), call('Outer', ['c', 'y'], 'z', {gamma: 3}), call('Leaky', ['x'], 'a')];
    await expectSameAsOnnxRuntime({nodes, functions: [outer, LEAKY], outputs: {y: 'float32', z: 'float32', a: 'float32'}});
  });

  it('take optional inputs, give some of their outputs, and keep their names to themselves', async () => {
    const both = defined('Both', ['y', 'low', 'high'], ['x', 'w'], [node('Clip', ['y', 'low', 'high'], 'x'), node('Neg', ['x'], 'w')]);
    const nodes = [call('Both', ['x', 'w'], ['a', 'spare']), call('Both', ['x', '', 'w'], ['unused', 'b']), node('Add', ['a', 'b'], 'y')];
    await expectSameAsOnnxRuntime({nodes, functions: [both], weights: {w: scalar(0.1)}});
  });

  it('give every call the whole of a list in an attribute', async () => {
    const layer = node('RNN', ['x', 'w', 'w'], ['', 'y'], {hidden_size: 1, activations: ['LeakyRelu'], activation_alpha: [0.5]});
    const nodes = [node('Mul', ['x', 'w'], 'a'), call('Layer', ['a', 'w'], 'b'), call('Layer', ['b', 'w'], 'y')];
    const weights = {w: data('float32', [1], [1, 1, 1])};
    expect(await valuesOf({nodes, weights, functions: [defined('Layer', ['x', 'w'], ['y'], [layer])]})).toEqual([[-0.5]]);
  });

  it('have their own opsets, and overloads', async () => {
    const functions = [
      defined('Widen', ['x'], ['y'], [node('Unsqueeze', ['x'], 'y', {axes: [0]})], {opset: 11}),
      defined('Widen', ['x'], ['y'], [node('Constant', [], 'n', {value: int64(3)}), node('Tile', ['x', 'n'], 'y')], {overload: 'more'}),
    ];
    expect(await valuesOf({nodes: [call('Widen', ['x'], 'a'), call('Widen', ['a'], 'y', {}, {overload: 'more'})], functions}))
        .toEqual([[-2, -2, -2]]);
  });

  it('may give an input back, and take a graph that reads the caller\'s values', async () => {
    const halfGiven = nodeWithGraphs('If', ['c'], 'picked', {else_branch: branch('Abs', ['x'], 'b')});
    const choosing = referring(halfGiven, 'then_branch', 'given', Kind.GRAPH);
    const functions = [defined('Choose', ['c', 'x'], ['picked', 'x'], [choosing])];
    const nodes = [nodeWithGraphs('Choose', ['yes', 'w'], ['y', 'z'], {given: branch('Neg', ['x'], 'a')}, {}, {domain: LOCAL})];
    expect(await valuesOf({nodes, functions, weights: {yes: scalar(1, 'bool'), w: scalar(7)}, outputs: {y: null, z: null}}))
        .toEqual([[2], [7]]);
  });

  it('count a graph that they are given each time that they use it', async () => {
    const given = branch('Sum', new Array(10_000).fill('x'), 'sum');
    const choices = range(60).map(i => ['then_branch', 'else_branch']
        .reduce((choice, name) => referring(choice, name, 'given', Kind.GRAPH), node('If', ['c'], `y${i}`)));
    const nodes = [nodeWithGraphs('Many', ['yes'], ['y'], {given}, {}, {domain: LOCAL})];
    await expectAsync(valuesOf({nodes, functions: [defined('Many', ['c'], ['y0'], choices)], weights: {yes: scalar(1, 'bool')}}))
        .toBeRejectedWithError(/to unfold its functions, and the limit is/);
  });

  it('are refused where they are invalid, or unfold without bound', async () => {
    const chain = (length, calls) => range(length).map(i => defined(`F${i}`, ['v0'], [`v${calls}`], range(calls).map(j =>
      i + 1 < length ? call(`F${i + 1}`, [`v${j}`], `v${j + 1}`) : node('Neg', [`v${j}`], `v${j + 1}`))));
    const nodes = [call('F0', ['x'], 'y')];
    expect(await valuesOf({nodes, functions: chain(64, 1)})).toEqual([[2]]);
    for (const [cause, functions] of [
      [/65 levels of function calls, and the limit is 64/, chain(65, 1)],
      [/to unfold its functions, and the limit is/, chain(8, 100)],
      [/'F0' calls itself/, [defined('F0', ['x'], ['y'], nodes)]],
      [/'F0' is defined twice/, [...chain(1, 1), ...chain(1, 1)]],
      [/\n {2}Fold, in 'y'$/, [defined('F0', ['x'], ['y'], [node('Fold', ['x'], 'y')])]],
      [/\n {2}local.F0, in 'y'$/, []],
      [/reads 'x', which nothing defines/, [defined('F0', ['a'], ['y'], [node('Neg', ['x'], 'y')])]],
      [/1 inputs, and takes at most 0/, [defined('F0', [], ['y'], [node('Constant', [], 'y', {value_int: 1})])]],
      [/it has opset 99/, [{...chain(1, 1)[0], opset: 99}]],
    ]) {
      await expectAsync(valuesOf({nodes, functions})).toBeRejectedWithError(cause);
    }
  });
});
