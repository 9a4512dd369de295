"""Writes test/support/onnx_schemas.jsonl from the installed onnx and onnxruntime: a line for each form of an operator's attributes.

A line is [operator, first opset, {attribute: [type, default]}, inputs]. A required attribute has 'required' in its type, and one
without a default has only its type. `inputs` has a type for each input up to the last that is required.
"""
import json
from pathlib import Path

import onnx
from onnx import AttributeProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

OLDEST_OPSET = 6
PREFERRED_TYPES = ['tensor(float)', 'tensor(uint8)', 'tensor(int64)', 'tensor(int32)', 'seq(tensor(float))']


def default_of(attribute):
    proto = attribute.default_value if hasattr(attribute, 'default_value') else AttributeProto.FromString(attribute._default_value)
    if proto.type == AttributeProto.UNDEFINED:
        return []
    value = helper.get_attribute_value(proto)
    plain = lambda each: each.decode() if isinstance(each, bytes) else float(f'{each:.9g}') if isinstance(each, float) else each
    return [[plain(each) for each in value] if isinstance(value, list) else plain(value)]


def attributes_of(schema):
    return {name: [('required ' if each.required else '') + each.type.name, *default_of(each)]
            for name, each in sorted(schema.attributes.items())}


def inputs_of(schema):
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    types = []
    for each in schema.inputs[:schema.min_input]:
        name = each.type_str if hasattr(each, 'type_str') else each.typeStr
        choices = allowed.get(name, [name])
        chosen = next((choice for choice in PREFERRED_TYPES if choice in choices), min(choices))
        types.append(chosen.replace('tensor(', '').replace('(', ' ').replace(')', ''))
    return ' '.join(type.replace(' ', ':') for type in types)


standard = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == '']
standard_names = {schema.name for schema in standard}
# onnxruntime also has operators of its own in the standard domain.
contrib = [schema for schema in get_all_operator_schema()
           if schema.domain == 'com.microsoft' or (schema.domain == '' and schema.name not in standard_names)]

forms = {}
for schema in sorted(standard + contrib, key=lambda schema: (schema.domain, schema.name, schema.since_version)):
    name = f'{schema.domain}.{schema.name}'.lstrip('.')
    by_opset = forms.setdefault(name, {})
    attributes = attributes_of(schema)
    if schema.since_version <= OLDEST_OPSET or not by_opset or attributes != by_opset[max(by_opset)][0]:
        by_opset[max(schema.since_version, OLDEST_OPSET)] = [attributes, inputs_of(schema)]

lines = [json.dumps([name, opset, *form], separators=(',', ':')) for name, by_opset in forms.items() for opset, form in by_opset.items()]
(Path(__file__).parent.parent / 'test/support/onnx_schemas.jsonl').write_text('\n'.join(lines) + '\n')
