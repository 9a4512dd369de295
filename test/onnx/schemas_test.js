/** Every supported operator against its schemas: each attribute is accepted at its default, and otherwise read or refused by name. */
import {create} from '@bufbuild/protobuf';
import {NodeProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import {elementType} from '../../src/onnx/file/element_types';
import {GraphNode} from '../../src/onnx/lowering/graph_node';
import {CONTROL_FLOW} from '../../src/onnx/operators/control_flow';
import {assertSupported, isOperator, operatorFor, OPERATORS} from '../../src/onnx/operators/index';
import {itemOperationFor} from '../../src/onnx/operators/sequences';
import {times} from '../support/case_parts.js';
import {attributeWith, defaultsMissingFrom, SCHEMAS} from '../support/onnx_schemas.js';

const TENSOR = {dataType: Code.FLOAT, dims: [1n], floatData: [1]};

/** Values for the attributes that a node must have, by their names or else their kinds. */
const SAMPLES = {
  INT: 1, FLOAT: 1, INTS: [1], FLOATS: [1], STRING: '', STRINGS: ['Tanh'], TENSOR: {t: TENSOR},
  SPARSE_TENSOR: {sparseTensor: {values: TENSOR, indices: {dataType: Code.INT64, dims: [1n], int64Data: [0n]}, dims: [1n]}},
  TYPE_PROTO: {tp: {value: {case: 'tensorType', value: {elemType: Code.FLOAT}}}},
  K: 64, N: 8, block_size: 32, direction: 'LEFT', equation: 'i', mrope_section: [1, 1, 1],
};

/**
 * What else makes a valid node, where its schema leaves that to the text. `-` is an input that is left out, and `either` an attribute
 * that is needed where no other is given.
 */
const NEEDS = {
  'Constant': {either: 'value'},
  'LinearAttention': {inputs: 'float float float float float float'},
  'Optional': {inputs: 'float'},
  'TopK': {outputs: 2},
  'com.microsoft.GatedDeltaNet': {inputs: 'float float float - float float float float float'},
  'com.microsoft.GroupQueryAttention': {inputs: 'float float float float float int32 int32 float float'},
  'com.microsoft.LinearAttention': {inputs: 'float float float float float float'},
  'com.microsoft.QLinearConcat': {inputs: 'float uint8 uint8 float uint8'},
};

/** They cannot change a result. Any other attribute that an operator passes over fails the test. */
const IGNORED = {
  // For training.
  is_test: 'BatchNormalization Dropout', momentum: 'BatchNormalization', ratio: 'Dropout', seed: 'Dropout',
  training_mode: 'com.microsoft.MatMulBnb4',
  // The inputs and outputs say the same.
  broadcast: 'Gemm', mask_index_type: 'com.microsoft.EmbedLayerNormalization', output_sequence: 'GRU LSTM RNN',
  spatial: 'BatchNormalization',
  // They allow a faster way, or ask for a precision that float32 gives.
  accuracy_level: 'com.microsoft.QMoE', chunk_size: 'LinearAttention com.microsoft.GatedDeltaNet com.microsoft.LinearAttention',
  precision: 'QuantizeLinear', softmax_precision: 'Attention', stash_type: 'GroupNormalization Range',
  // For floats of 8 bits, and for `do_rotary`, which are refused.
  round_mode: 'Cast CastLike', saturate: 'Cast CastLike QuantizeLinear', rotary_embedding_dim: 'com.microsoft.Attention',
  // Any order will do, so sorted does too.
  sorted: 'TopK',
};

/** Standard operators take all their other attributes. */
const REFUSED = ['Constant.value_string', 'Constant.value_strings'];

const sampleOf = ({name, kind}) => SAMPLES[name] ?? SAMPLES[kind];

/** Values that mean something, where 0 or 1 does not. */
const OTHERS = {
  output_datatype: Code.DOUBLE, dtype: Code.DOUBLE, output_height: 2, output_width: 2,
  'Multinomial.dtype': Code.INT64, 'QuantizeLinear.output_dtype': Code.INT8, 'equation': 'i?',
};

/** No operator can honour the string. */
function otherValueOf(operator, attribute) {
  const {name, kind, fallback} = attribute;
  const listed = OTHERS[`${operator}.${name}`] ?? OTHERS[name];
  if (listed !== undefined) return listed;
  if (kind === 'STRING') return 'unheard of';
  if (kind === 'INT') return fallback === 1 ? 0 : 1;
  return kind === 'FLOAT' ? 0.75 : sampleOf(attribute);
}

function protoOf({operator, opset, attributes, inputs}, given = []) {
  const needs = NEEDS[operator] ?? {};
  const needed = attributes.filter(({name, isRequired}) => given.length > 0 ? isRequired && name !== given[0].name :
    isRequired || name === needs.either);
  const types = needs.inputs?.split(' ') ?? inputs;
  const proto = create(NodeProtoSchema, {
    domain: operator.split('.').slice(0, -1).join('.'), opType: operator.split('.').at(-1),
    input: types.map((type, i) => type === '-' ? '' : `x${i}`), output: times(needs.outputs ?? 1, i => `y${i}`),
    attribute: [...needed.map(attribute => attributeWith(attribute, sampleOf(attribute))), ...given],
  });
  const itemTypes = types.map(type => type === '-' ? undefined :
    ({element: elementType(Code[type.split(':').at(-1).toUpperCase()]), isSequence: type.startsWith('seq:')}));
  return Object.assign(proto, {opset, itemTypes});
}

/** Checks a node as the loader does. */
function outcomeOf(proto) {
  const node = new GraphNode(proto, {opset: proto.opset, producer: ''}, proto.itemTypes.map(type => type?.element));
  const ignore = spyOn(node, 'ignore').and.callThrough();
  try {
    if (itemOperationFor(node, proto.itemTypes) === null) operatorFor(node);
    node.assertAllRead();
  } catch (error) {
    return {refusal: error.message};
  }
  return {ignored: ignore.calls.allArgs().flat()};
}

function isSupported(schema) {
  try {
    return isOperator(schema.operator) && assertSupported([protoOf({...schema, attributes: [], inputs: []})], schema.opset) === undefined;
  } catch {
    return false;
  }
}

describe('ONNX attributes', () => {
  const supported = SCHEMAS.filter(isSupported);
  const withoutGraphs = supported.filter(({operator, attributes}) => !CONTROL_FLOW.has(operator) && attributes.length > 0);

  it('are in the table for every operator', () => {
    expect([...OPERATORS.keys(), ...CONTROL_FLOW.keys()].filter(name => !supported.some(({operator}) => operator === name))).toEqual([]);
  });

  it('have no defaults in operators with subgraphs', () => {
    const attributes = supported.flatMap(({operator, attributes: own}) => CONTROL_FLOW.has(operator) ? own : []);
    expect(attributes.filter(({fallback}) => fallback !== undefined)).toEqual([]);
  });

  for (const schema of withoutGraphs) {
    const {operator, opset, attributes} = schema;

    it(`of ${operator} at opset ${opset} are accepted at their defaults, and else read or refused by name`, () => {
      const plain = protoOf(schema);
      expect(outcomeOf(plain).refusal).withContext('without them').toBeUndefined();
      plain.attribute.push(...defaultsMissingFrom(plain, opset));
      expect(outcomeOf(plain).refusal).withContext('at their defaults').toBeUndefined();
      for (const attribute of attributes) {
        const {name, kind} = attribute;
        const {refusal, ignored} = outcomeOf(protoOf(schema, [attributeWith(attribute, otherValueOf(operator, attribute))]));
        if (refusal === undefined) {
          if (ignored.includes(name) || kind === 'STRING') expect(IGNORED[name]?.split(' ') ?? []).withContext(name).toContain(operator);
        } else {
          expect(refusal).withContext(name).toMatch(new RegExp(`\\b${name}\\b`));
          if (!operator.includes('.') && !REFUSED.includes(`${operator}.${name}`)) expect(refusal).not.toMatch(/not supported at opset/);
        }
      }
    });
  }
});
