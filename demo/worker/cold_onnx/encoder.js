/** A text encoder of BERT-mini's size as an ONNX file, with seeded weights, so that there is nothing to download. */
import {create, toBinary} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType as Kind, ModelProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import {hash} from '../../../bench/seeded.js';

export const VOCABULARY = 1000;
const [LAYERS, WIDTH, HEADS, POSITIONS] = [4, 256, 4, 128];

const attributeOf = ([name, value]) =>
  Array.isArray(value) ? {name, type: Kind.INTS, ints: value.map(BigInt)} : {name, type: Kind.INT, i: BigInt(value)};

function infoOf(name, elemType, dims) {
  const dimOf = size => ({value: typeof size === 'string' ? {case: 'dimParam', value: size} : {case: 'dimValue', value: BigInt(size)}});
  return {name, type: {value: {case: 'tensorType', value: {elemType, shape: {dim: dims.map(dimOf)}}}}};
}

/** Each function adds to the graph, and gives the name of the new value. */
function graphWriter() {
  const [node, initializer] = [[], []];
  const constant = (dataType, dims, values) => {
    const name = `constant${initializer.length}`;
    initializer.push({name, dataType, dims: dims.map(BigInt), rawData: new Uint8Array(values.buffer)});
    return name;
  };
  return {
    node, initializer,
    op(opType, input, attributes = {}) {
      const name = `${opType}${node.length}`;
      node.push({name, opType, input, output: [name], attribute: Object.entries(attributes).map(attributeOf)});
      return name;
    },
    weight: (dims, spread, centre = 0) => constant(Code.FLOAT, dims,
        new Float32Array(dims.reduce((a, b) => a * b)).map((_, i) => centre + spread * (hash(i, initializer.length) / 2 ** 31 - 1))),
    number: value => constant(Code.FLOAT, [], Float32Array.of(value)),
    integers: (...values) => constant(Code.INT64, [values.length], BigInt64Array.from(values, BigInt)),
  };
}

/** From `input_ids` to `last_hidden_state`, in the standard operators that exporters write. */
export function encoderBytes() {
  const {node, initializer, op, weight, number, integers} = graphWriter();
  const linear = (x, from, to) => op('Add', [op('MatMul', [x, weight([from, to], Math.sqrt(3 / from))]), weight([to], 0.1)]);
  const normalizedSum = (a, b) => op('LayerNormalization', [op('Add', [a, b]), weight([WIDTH], 0.1, 1), weight([WIDTH], 0.1)]);
  const gelu = x => op('Mul', [op('Mul', [x, op('Add', [op('Erf', [op('Div', [x, number(Math.SQRT2)])]), number(1)])]), number(0.5)]);
  const attention = x => {
    const heads = perm => op('Transpose', [op('Reshape', [linear(x, WIDTH, WIDTH), integers(0, 0, HEADS, WIDTH / HEADS)])], {perm});
    const scores = op('Div', [op('MatMul', [heads([0, 2, 1, 3]), heads([0, 2, 3, 1])]), number(Math.sqrt(WIDTH / HEADS))]);
    const mixed = op('MatMul', [op('Softmax', [scores], {axis: -1}), heads([0, 2, 1, 3])]);
    return linear(op('Reshape', [op('Transpose', [mixed], {perm: [0, 2, 1, 3]}), integers(0, 0, WIDTH)]), WIDTH, WIDTH);
  };
  const length = op('Gather', [op('Shape', ['input_ids']), integers(1)]);
  let x = normalizedSum(
      op('Gather', [weight([VOCABULARY, WIDTH], 1), 'input_ids']), op('Slice', [weight([POSITIONS, WIDTH], 1), integers(0), length]));
  for (let layer = 0; layer < LAYERS; layer++) {
    x = normalizedSum(x, attention(x));
    x = normalizedSum(x, linear(gelu(linear(x, WIDTH, 4 * WIDTH)), 4 * WIDTH, WIDTH));
  }
  node.at(-1).output = ['last_hidden_state'];
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 17n}], graph: {
    name: 'encoder', node, initializer,
    input: [infoOf('input_ids', Code.INT64, ['batch', 'tokens'])],
    output: [infoOf('last_hidden_state', Code.FLOAT, ['batch', 'tokens', WIDTH])],
  }}));
}
