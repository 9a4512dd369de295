/** ONNX's own backend tests: those of the current release, and those of 1.12, which have older opsets and PyTorch's exports. */
import {existsSync, readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {clone, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema, TensorProto_DataType as Code, TensorProtoSchema} from 'onnx-buf';
import {ONNX_NODE_TESTS, ONNX_RELEASE} from '../../scripts/onnx_tests.js';
import {operatorName, standardOpsetIn} from '../../src/onnx/file/decode';
import {elementType} from '../../src/onnx/file/element_types';
import {isOperator} from '../../src/onnx/operators/index';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {runHere, runOnOnnxRuntime} from '../support/onnx_models.js';
import {defaultsMissingFrom} from '../support/onnx_schemas.js';

const OLD_FOLDER = process.env.ONNX_TEST_DATA ?? '/usr/share/libonnx-testdata/data';

/** `fewest` cases apply, so an operator or a type that goes missing is noticed. */
const SUITES = [
  {title: `${ONNX_RELEASE}'s node`, folder: ONNX_NODE_TESTS, fewest: 1820, isCurrent: true},
  {title: '1.12\'s node', folder: join(OLD_FOLDER, 'node'), fewest: 759},
  {title: '1.12\'s pytorch-converted', folder: join(OLD_FOLDER, 'pytorch-converted'), fewest: 82},
  {title: '1.12\'s pytorch-operator', folder: join(OLD_FOLDER, 'pytorch-operator'), fewest: 35},
];

/** Their expected values are one generator's draws. */
const RANDOM = /^(Bernoulli|Multinomial|Random)/;

/** onnxruntime gives their expected values. */
const MISCOMPUTED = [
  // Its stored output counts places past the padding, against ONNX's other tests of `ceil_mode`, PyTorch and onnxruntime.
  'test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True',
  // Its indices count in another shape than the result's, against the same test of later releases.
  join(OLD_FOLDER, 'node', 'test_maxunpool_export_with_output_shape'),
];

/** They need a double that is -1 as a float32, or a uint32 past int32. docs/onnx.md states both limits. */
const BEYOND_THE_TYPES = ['test_log1p_near_negative_one_float64', 'test_pack_uint32_axis_expanded', 'test_unpack_uint32_axis_expanded'];

/** They also cast floats that are out of range, whose results ONNX leaves undefined. */
const CASTS_TO_NIBBLES = /test_cast(like)?_FLOAT(16)?_to_U?INT4/;

/** They multiply by 2^31, which no int32 tensor holds, and must be refused for that. */
const PAST_INT32 = /test_(un)?pack_uint32_axis_expanded$/;

/** The distance from 1 to the next number. */
const SHORT_FLOATS = {[Code.FLOAT16]: 2 ** -10, [Code.BFLOAT16]: 2 ** -7};

const TYPES = {
  [Code.FLOAT]: ['float32', Float32Array], [Code.DOUBLE]: ['float64', Float64Array], [Code.BOOL]: ['bool', Uint8Array],
  [Code.INT8]: ['int8', Int8Array], [Code.UINT8]: ['uint8', Uint8Array], [Code.INT16]: ['int16', Int16Array],
  [Code.UINT16]: ['uint16', Uint16Array], [Code.INT32]: ['int32', Int32Array], [Code.UINT32]: ['uint32', Uint32Array],
  [Code.INT64]: ['int64', BigInt64Array], [Code.UINT64]: ['uint64', BigUint64Array],
};

function readTensor(path) {
  const {dataType, dims, rawData} = fromBinary(TensorProtoSchema, readFileSync(path));
  const [type, Elements] = TYPES[dataType];
  return {type, shape: dims.map(Number), values: Array.from(new Elements(new Uint8Array(rawData).buffer), Number)};
}

function isSupported(code) {
  try {
    return elementType(code) !== undefined;
  } catch {
    return false;
  }
}

function nodesIn(nodes) {
  return nodes.flatMap(node => [node, ...nodesIn(node.attribute.flatMap(({g}) => g?.node ?? []))]);
}

/** 1.12 stores 16-bit floats in forms of its own. */
function applies(name, {graph}, {isCurrent}) {
  const codes = [...graph.input, ...graph.output].map(({type}) => type.value.case === 'tensorType' ? type.value.value.elemType : undefined);
  return !name.includes('training') && !BEYOND_THE_TYPES.includes(name) &&
      codes.every(code => isSupported(code) && (isCurrent || code in TYPES)) &&
      nodesIn(graph.node).map(operatorName).every(operator => isOperator(operator) && !RANDOM.test(operator));
}

/**
 * That of ONNX's own runner, 1e-3 of the value, and 1e-6 beside it for sums that nearly cancel. Arithmetic on 16-bit
 * floats is done in float32 here, while the expected values were rounded at every step. A cast must be exact.
 */
function toleranceOf(graph) {
  const spacing = Math.max(0, ...[...graph.input, ...graph.output].map(({type}) => SHORT_FLOATS[type.value.value.elemType] ?? 0));
  const onlyCasts = graph.node.every(({opType}) => opType.startsWith('Cast'));
  return value => onlyCasts ? 0 : 1e-6 + Math.max(1e-3, 2 * spacing) * Math.abs(value);
}

function assertClose(got, {type, shape, values}, tolerance, what) {
  expect(got.shape).withContext(what).toEqual(shape);
  expect(got.dtype).withContext(what).toBe(type === 'bool' ? type : type.includes('int') ? 'int32' : 'float32');
  const isClose = (a, b) => Object.is(a, b) || a === b || (got.dtype === 'float32' && isFinite(b) && Math.abs(a - b) <= tolerance(b));
  const wrong = values.findIndex((value, i) => !isClose(got.values[i], got.dtype === 'float32' ? Math.fround(value) : value));
  if (wrong >= 0) throw new Error(`${what}[${wrong}] is ${got.values[wrong]}, not ${values[wrong]}.`);
}

/** The model as onnxruntime's optimizer would save its attributes. Null if it leaves out none that has a default. */
function withDefaults(original) {
  const model = clone(ModelProtoSchema, original);
  const opset = standardOpsetIn(model.opsetImport);
  const additions = nodesIn(model.graph.node).map(node => [node, defaultsMissingFrom(node, opset)]).filter(([, added]) => added.length > 0);
  for (const [node, added] of additions) node.attribute.push(...added);
  return additions.length === 0 ? null : toBinary(ModelProtoSchema, model);
}

/** `bytes` replace the folder's model. */
async function runCase(folder, {graph}, bytes) {
  const read = file => readTensor(join(folder, 'test_data_set_0', file));
  const names = graph.input.map(({name}) => name).filter(name => !graph.initializer.some(weight => weight.name === name));
  const [path, inputs] = [join(folder, 'model.onnx'), Object.fromEntries(names.map((name, i) => [name, read(`input_${i}.pb`)]))];
  const wanted = graph.output.map((_, i) => read(`output_${i}.pb`));
  if (MISCOMPUTED.some(ending => folder.endsWith(ending))) {
    wanted[0].values = (await runOnOnnxRuntime(readFileSync(path), inputs))[0].values;
  }
  if (PAST_INT32.test(folder)) return expectAsync(runHere(path, inputs)).toBeRejectedWithError(/2147483648 does not fit int32/);
  if (CASTS_TO_NIBBLES.test(folder)) {
    const [{values}, least] = [inputs[names[0]], folder.includes('UINT4') ? 0 : -8];
    values.forEach((value, i) => (value >= least && value < least + 16) || (values[i] = wanted[0].values[i] = 0));
  }
  const outputs = await runHere(bytes ?? path, inputs);
  expect(outputs.length).toBe(graph.output.length);
  outputs.forEach((output, i) => assertClose(output, wanted[i], toleranceOf(graph), graph.output[i].name));
}

/** An expanded case is an operator's definition in other operators. Their shaders take minutes to compile on a software adapter. */
function backendsFor(name, {isCurrent}) {
  return isCurrent && name.includes('_expanded') && !process.env.ONNX_EXPANDED_ON_GPU ? ['cpu'] : ['cpu', BACKEND];
}

// On one backend, so that the suites share their shaders.
describeOnGpu('ONNX', {}, () => {
  it('has every standard operator that the manual lists', () => {
    const listed = /## Operators\n\n(.*?)\n\n/s.exec(readFileSync('docs/onnx.md', 'utf8'))[1].split(/\s+/);
    expect(listed.filter(name => !isOperator(name))).toEqual([]);
  });

  for (const suite of SUITES) {
    describe(`${suite.title} tests`, () => {
      const {folder, fewest} = suite;
      const cases = (existsSync(folder) ? readdirSync(folder) : [])
          .map(name => [name, fromBinary(ModelProtoSchema, readFileSync(join(folder, name, 'model.onnx')))])
          .filter(([name, model]) => applies(name, model, suite));

      it('are installed', () => {
        expect(cases.length).withContext(`cases in ${folder}; see docs/development.md`).toBeGreaterThanOrEqual(fewest);
      });

      for (const [name, model] of cases) {
        for (const backend of backendsFor(name, suite)) {
          it(`on ${backend}: ${name}`, async () => {
            await tf.setBackend(backend);
            await runCase(join(folder, name), model);
            const explicit = backend === 'cpu' && suite.isCurrent && !name.includes('_expanded') ? withDefaults(model) : null;
            if (explicit !== null) await runCase(join(folder, name), model, explicit);
          });
        }
      }
    });
  }
});
