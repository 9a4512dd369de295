/** The attributes of ONNX's and onnxruntime's operators, from the table that scripts/write_onnx_schemas.py writes. */
import {readFileSync} from 'node:fs';
import {create} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType as Kind, AttributeProtoSchema} from 'onnx-buf';
import {operatorName} from '../../src/onnx/file/decode';

/** An operator has one for each opset at which its attributes changed, the oldest first. */
export const SCHEMAS = readFileSync('test/support/onnx_schemas.jsonl', 'utf8').trim().split('\n').map(line => {
  const [operator, opset, attributes, inputs] = JSON.parse(line);
  return {
    operator, opset, inputs: inputs.match(/\S+/g) ?? [],
    attributes: Object.entries(attributes).map(([name, [type, fallback]]) =>
      ({name, kind: type.split(' ').at(-1), isRequired: type.startsWith('required'), fallback})),
  };
});

const text = string => new TextEncoder().encode(string);

const FIELDS = {
  FLOAT: f => ({f}), INT: i => ({i: BigInt(i)}), STRING: s => ({s: text(s)}),
  FLOATS: floats => ({floats}), INTS: ints => ({ints: ints.map(BigInt)}), STRINGS: strings => ({strings: strings.map(text)}),
};

export function attributeWith({name, kind}, value) {
  return create(AttributeProtoSchema, {name, type: Kind[kind], ...FIELDS[kind]?.(value) ?? value});
}

/** What onnxruntime's optimizer adds to a node when it saves a model: each attribute that it leaves out, at its default. */
export function defaultsMissingFrom(node, opset) {
  const {attributes = []} = SCHEMAS.findLast(schema => schema.operator === operatorName(node) && schema.opset <= Math.max(opset, 6)) ?? {};
  return attributes.filter(({name, fallback}) => fallback !== undefined && !node.attribute.some(given => given.name === name))
      .map(attribute => attributeWith(attribute, attribute.fallback));
}
