"""A decoder like Qwen2's with random 4-bit weights, from the operators that onnxruntime-genai's model builder uses."""
import os
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, external_data_helper, helper, numpy_helper

BLOCK = 32
POSITIONS = 4096
CONTRIB = 'com.microsoft'
MOST_INNER_BYTES = 2 ** 12
FULL_FILE_BYTES = 2 ** 29
# A prime, so that no two rows of an embedding are alike. Drawing every value would take seconds.
DRAWN_VALUES = 1000003


@dataclass
class Sizes:
    layers: int
    width: int
    heads: int
    cache_heads: int
    inner: int
    vocabulary: int


class Writer:
    """Adds weights and nodes to a model whose floats are of the type `real`."""

    def __init__(self, real, opset):
        self.real = np.dtype(real)
        self.random = np.random.default_rng(0)
        self.model = helper.make_model(helper.make_graph([], 'decoder', [], []), ir_version=10,
                                       opset_imports=[helper.make_opsetid('', opset), helper.make_opsetid(CONTRIB, 1)])
        self.graph = self.model.graph

    def weight(self, values, dtype=None):
        name = f'weight_{len(self.graph.initializer)}'
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype or self.real), name))
        return name

    def add(self, operator, *inputs, outputs=None, **attributes):
        name = f'{operator}_{len(self.graph.node)}'
        self.graph.node.append(helper.make_node(operator, inputs, outputs or [name], name, **attributes))
        return (outputs or [name])[0]


class Decoder(Writer):
    def __init__(self, sizes, real, has_biases=True, gives_all_logits=True, **product_attributes):
        super().__init__(real, opset=21)
        self.has_biases, self.gives_all_logits, self.product_attributes = has_biases, gives_all_logits, product_attributes
        self.sizes, self.head_size = sizes, sizes.width // sizes.heads

    def project(self, x, rows, columns):
        # The levels 1 to 15 have the zero point 8 as their mean, and a deviation of about 4.
        levels = self.random.integers(1, 16, (columns, rows // BLOCK, BLOCK // 2), np.uint8)
        scales = self.random.uniform(0.5, 1.5, columns * rows // BLOCK) / (4 * rows ** 0.5)
        return self.add('MatMulNBits', x, self.weight(levels * 16 + np.roll(levels, levels.size // 2 + 1), np.uint8), self.weight(scales),
                        domain=CONTRIB, K=rows, N=columns, bits=4, block_size=BLOCK, **self.product_attributes)

    def add_bias(self, x, width):
        return self.add('Add', x, self.weight(self.random.normal(0, 0.1, width))) if self.has_biases else x

    def add_and_normalize(self, stream, update):
        normalized, total = (f'{part}_{len(self.graph.node)}' for part in ('normalized', 'stream'))
        self.add('SkipSimplifiedLayerNormalization', stream, update, self.weight(np.ones(self.sizes.width)),
                 outputs=[normalized, '', '', total], domain=CONTRIB, epsilon=1e-6)
        return total, normalized

    def declare_cache(self, among, prefix, length):
        names = [f'{prefix}.key', f'{prefix}.value']
        code, shape = helper.np_dtype_to_tensor_dtype(self.real), ['batch', self.sizes.cache_heads, length, self.head_size]
        among.extend(helper.make_tensor_value_info(name, code, shape) for name in names)
        return names

    def attend(self, x, layer, positions):
        sizes = self.sizes
        widths = [heads * self.head_size for heads in (sizes.heads, sizes.cache_heads, sizes.cache_heads)]
        parts = [self.add_bias(self.project(x, sizes.width, width), width) for width in widths]
        past = self.declare_cache(self.graph.input, f'past_key_values.{layer}', 'past')
        present = self.declare_cache(self.graph.output, f'present.{layer}', 'total')
        attended = self.add('GroupQueryAttention', *parts, *past, *positions, outputs=[f'attended_{layer}', *present],
                            domain=CONTRIB, num_heads=sizes.heads, kv_num_heads=sizes.cache_heads, do_rotary=1)
        return self.project(attended, sizes.width, sizes.width)

    def feed_forward(self, x):
        gate, value = (self.project(x, self.sizes.width, self.sizes.inner) for _ in range(2))
        gated = self.add('Mul', self.add('Mul', gate, self.add('Sigmoid', gate)), value)
        return self.project(gated, self.sizes.inner, self.sizes.width)

    def positions(self):
        """The last four inputs of GroupQueryAttention."""
        one = self.weight([1], np.int64)
        last = self.add('Sub', self.add('ReduceSum', 'attention_mask', one), one)
        total = self.add('Gather', self.add('Shape', 'attention_mask'), self.weight(1, np.int64))
        angles = np.arange(POSITIONS)[:, None] / 1e6 ** (np.arange(0, self.head_size, 2) / self.head_size)
        return [*(self.add('Cast', x, to=TensorProto.INT32) for x in (last, total)), self.weight(np.cos(angles)), self.weight(np.sin(angles))]

    def build(self):
        sizes = self.sizes
        for name, length in (('input_ids', 'new'), ('attention_mask', 'total')):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ['batch', length]))
        logits_shape = ['batch', 'new' if self.gives_all_logits else 1, sizes.vocabulary]
        self.graph.output.append(helper.make_tensor_value_info('logits', TensorProto.FLOAT, logits_shape))
        positions = self.positions()
        embedding = np.resize(self.random.standard_normal(DRAWN_VALUES).astype(self.real), (sizes.vocabulary, sizes.width))
        stream = self.add('Gather', self.weight(embedding), 'input_ids')
        x = self.add('SimplifiedLayerNormalization', stream, self.weight(np.ones(sizes.width)), axis=-1, epsilon=1e-6)
        for layer in range(sizes.layers):
            stream, x = self.add_and_normalize(stream, self.attend(x, layer, positions))
            stream, x = self.add_and_normalize(stream, self.feed_forward(x))
        if not self.gives_all_logits:
            x = self.add('Slice', x, *(self.weight([value], np.int64) for value in (-1, 2 ** 31 - 1, 1)))
        self.add('Cast', self.project(x, sizes.width, sizes.vocabulary), outputs=['logits'], to=TensorProto.FLOAT)
        return self.model


def save_with_external_weights(model, path):
    """In several files, as a page cannot hold one of any size."""
    count, offset = 0, 0
    for weight in model.graph.initializer:
        data = weight.raw_data
        if len(data) <= MOST_INNER_BYTES:
            continue
        with open(f'{path}.data{count}', 'ab' if offset else 'wb') as file:
            file.write(data)
        external_data_helper.set_external_data(weight, os.path.basename(file.name), offset, len(data))
        weight.ClearField('raw_data')
        count, offset = (count + 1, 0) if offset + len(data) > FULL_FILE_BYTES else (count, offset + len(data))
    onnx.save(model, path)
