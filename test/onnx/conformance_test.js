/** ONNX's own backend tests: those of the current release, and those of 1.12, which have older opsets and PyTorch's exports. */
import {existsSync, readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {fromBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema, TensorProto_DataType as Code, TensorProtoSchema} from 'onnx-buf';
import {ONNX_NODE_TESTS, ONNX_RELEASE} from '../../scripts/onnx_tests.js';
import {operatorName} from '../../src/onnx/file/decode';
import {elementType} from '../../src/onnx/file/element_types';
import {isOperator} from '../../src/onnx/operators/index';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {runHere, runOnOnnxRuntime} from '../support/onnx_models.js';

const OLD_FOLDER = process.env.ONNX_TEST_DATA ?? '/usr/share/libonnx-testdata/data';

/** `fewest` cases apply, so an operator or a type that goes missing is noticed. */
const SUITES = [
  {title: `${ONNX_RELEASE}'s node`, folder: ONNX_NODE_TESTS, fewest: 1000, hasShortFloats: true},
  {title: '1.12\'s node', folder: join(OLD_FOLDER, 'node'), fewest: 660},
  {title: '1.12\'s pytorch-converted', folder: join(OLD_FOLDER, 'pytorch-converted'), fewest: 82},
  {title: '1.12\'s pytorch-operator', folder: join(OLD_FOLDER, 'pytorch-operator'), fewest: 35},
];

/** Their expected values are one generator's draws. */
const RANDOM = /^(Bernoulli|Multinomial|Random)/;

/**
 * Its stored output counts places past the padding, against ONNX's other tests of `ceil_mode`, PyTorch and onnxruntime.
 * So onnxruntime gives the expected values.
 */
const MISCOMPUTED = 'test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True';

/** Doubles are float32 here, in which this input is -1. */
const NEEDS_DOUBLES = 'test_log1p_near_negative_one_float64';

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

function applies(name, {graph}, {hasShortFloats}) {
  const codes = [...graph.input, ...graph.output].map(({type}) => type.value.case === 'tensorType' ? type.value.value.elemType : undefined);
  return !name.includes('training') && name !== NEEDS_DOUBLES &&
      codes.every(code => isSupported(code) && (hasShortFloats || code in TYPES)) &&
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

async function runCase(folder, {graph}) {
  const read = file => readTensor(join(folder, 'test_data_set_0', file));
  const names = graph.input.map(({name}) => name).filter(name => !graph.initializer.some(weight => weight.name === name));
  const [path, inputs] = [join(folder, 'model.onnx'), Object.fromEntries(names.map((name, i) => [name, read(`input_${i}.pb`)]))];
  const wanted = graph.output.map((_, i) => read(`output_${i}.pb`));
  if (folder.endsWith(MISCOMPUTED)) wanted[0].values = (await runOnOnnxRuntime(readFileSync(path), inputs))[0].values;
  if (PAST_INT32.test(folder)) return expectAsync(runHere(path, inputs)).toBeRejectedWithError(/2147483648 does not fit int32/);
  const outputs = await runHere(path, inputs);
  expect(outputs.length).toBe(graph.output.length);
  outputs.forEach((output, i) => assertClose(output, wanted[i], toleranceOf(graph), graph.output[i].name));
}

for (const suite of SUITES) {
  describeOnGpu(`ONNX ${suite.title} tests`, {}, () => {
    const {folder, fewest} = suite;
    const cases = (existsSync(folder) ? readdirSync(folder) : [])
        .map(name => [name, fromBinary(ModelProtoSchema, readFileSync(join(folder, name, 'model.onnx')))])
        .filter(([name, model]) => applies(name, model, suite));

    it(`are installed, and ${cases.length} apply`, () => {
      expect(cases.length).withContext(`cases in ${folder}; see docs/development.md`).toBeGreaterThanOrEqual(fewest);
    });

    for (const backend of ['cpu', BACKEND]) {
      for (const [name, model] of cases) {
        it(`on ${backend}: ${name}`, async () => {
          await tf.setBackend(backend);
          await runCase(join(folder, name), model);
        });
      }
    }
  });
}
