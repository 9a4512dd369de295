/** ONNX's own backend tests, from Debian's libonnx-testdata or the folder in ONNX_TEST_DATA. */
import {existsSync, readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {fromBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema, TensorProto_DataType as Code, TensorProtoSchema} from 'onnx-buf';
import {describeOnGpu} from '../support/backends.js';
import {runHere} from '../support/onnx_models.js';

const FOLDER = process.env.ONNX_TEST_DATA ?? '/usr/share/libonnx-testdata/data';

/** The manual's list decides which cases run, so an operator that goes missing fails them. */
const OPERATORS = new Set(/## Operators\n\n(.*?)\n\n/s.exec(readFileSync('docs/onnx.md', 'utf8'))[1].split(/\s+/));

/** How many cases of ONNX 1.12 apply. */
const FEWEST_CASES = {'node': 660, 'pytorch-converted': 82, 'pytorch-operator': 35};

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

function applies(name, {graph}) {
  return !name.includes('training') && graph.node.every(({opType, domain}) => domain === '' && OPERATORS.has(opType)) &&
      [...graph.input, ...graph.output].every(({type}) => type.value.case === 'tensorType' && type.value.value.elemType in TYPES);
}

/** With the tolerance of ONNX's own runner, 1e-3 of the value, and 1e-6 beside it for sums that nearly cancel. */
function assertClose(got, {type, shape, values}, what) {
  expect(got.shape).withContext(what).toEqual(shape);
  expect(got.dtype).withContext(what).toBe(type === 'bool' ? type : type.includes('int') ? 'int32' : 'float32');
  const isClose = (a, b) => Object.is(a, b) || a === b || (got.dtype === 'float32' && Math.abs(a - b) <= 1e-6 + 1e-3 * Math.abs(b));
  const wrong = values.findIndex((value, i) => !isClose(got.values[i], got.dtype === 'float32' ? Math.fround(value) : value));
  if (wrong >= 0) throw new Error(`${what}[${wrong}] is ${got.values[wrong]}, not ${values[wrong]}.`);
}

async function runCase(folder, {graph}) {
  const read = file => readTensor(join(folder, 'test_data_set_0', file));
  const names = graph.input.map(({name}) => name).filter(name => !graph.initializer.some(weight => weight.name === name));
  const outputs = await runHere(join(folder, 'model.onnx'), Object.fromEntries(names.map((name, i) => [name, read(`input_${i}.pb`)])));
  expect(outputs.length).toBe(graph.output.length);
  outputs.forEach((output, i) => assertClose(output, read(`output_${i}.pb`), graph.output[i].name));
}

for (const [suite, fewest] of Object.entries(FEWEST_CASES)) {
  describeOnGpu(`ONNX's ${suite} tests`, {}, () => {
    const folder = join(FOLDER, suite);
    const cases = (existsSync(folder) ? readdirSync(folder) : [])
        .map(name => [name, fromBinary(ModelProtoSchema, readFileSync(join(folder, name, 'model.onnx')))])
        .filter(([name, model]) => applies(name, model));

    it('are installed', () => {
      expect(cases.length).withContext(`cases in ${folder}; see docs/development.md`).toBeGreaterThanOrEqual(fewest);
    });

    for (const [name, model] of cases) {
      it(name, async () => {
        await runCase(join(folder, name), model);
        await tf.setBackend('cpu');
        await runCase(join(folder, name), model);
      });
    }
  });
}
