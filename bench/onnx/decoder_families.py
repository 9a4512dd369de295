"""Decoders with random weights, node for node as onnxruntime-genai 0.18's builder writes them with `-e webgpu -p int4` and
`prune_lm_head=true`. Their embedding is the last projection's weight, and the size of a cache's heads is symbolic."""
from functools import partial

import numpy as np
from onnx import TensorProto, helper
from random_decoder import BLOCK, CONTRIB, DRAWN_VALUES, POSITIONS, Sizes, Writer

EMBEDDING_DEVIATION = 3


class Llama(Writer):
    epsilon = 1e-6

    def __init__(self, sizes, head_size, real):
        super().__init__(real, opset=22)
        self.sizes, self.head_size, self.real_code = sizes, head_size, helper.np_dtype_to_tensor_dtype(self.real)
        self.widths = [heads * head_size for heads in (sizes.heads, sizes.cache_heads, sizes.cache_heads)]
        # The levels 1 to 15 have the zero point 8 as their mean, and a deviation of about 4.
        low, high = self.random.integers(1, 16, (2, DRAWN_VALUES), np.uint8)
        self.drawn_bytes, self.drawn_factors = low + 16 * high, self.random.uniform(0.5, 1.5, DRAWN_VALUES)
        self.tables = {}
        # The embedding outweighs one layer's update, as otherwise the layers amplify the engines' rounding until no check is left.
        self.embedding_gain = EMBEDDING_DEVIATION * sizes.width ** 0.5

    def ints(self, values):
        return self.weight(values, np.int64)

    def noise(self, shape, mean=0, deviation=0.1, dtype=None):
        return self.weight(self.random.normal(mean, deviation, shape), dtype)

    def repeated(self, drawn, shape):
        return self.weight(np.resize(np.roll(drawn, self.random.integers(DRAWN_VALUES)), shape), drawn.dtype)

    def packed(self, rows, columns, bytes_shape, gain=1):
        """The bytes and the scales of a matrix, or of one for each expert."""
        scales = (self.drawn_factors * (gain / 4 / rows ** 0.5)).astype(self.real)
        return self.repeated(self.drawn_bytes, (*columns, *bytes_shape)), self.repeated(scales, (*columns, rows // BLOCK))

    def matrix(self, rows, columns, gain=1):
        return self.packed(rows, [columns], [rows // BLOCK, BLOCK // 2], gain)

    def contrib(self, operator, *inputs, **attributes):
        return self.add(operator, *inputs, domain=CONTRIB, **attributes)

    def fresh_names(self, count):
        return [f'part_{len(self.graph.node)}_{i}' for i in range(count)]

    def project(self, x, rows, columns, matrix=None, outputs=None):
        return self.contrib('MatMulNBits', x, *(matrix or self.matrix(rows, columns)), outputs=outputs,
                            K=rows, N=columns, accuracy_level=4, bits=4, block_size=BLOCK)

    def split(self, x, widths, axis=-1):
        parts = self.fresh_names(len(widths))
        self.add('Split', x, self.ints(widths), outputs=parts, axis=axis)
        return parts

    def reshape(self, x, *shape):
        return self.add('Reshape', x, self.ints(shape))

    def cast(self, x, code):
        """Between float32 and the model's type, if they differ."""
        return x if self.real == np.float32 else self.add('Cast', x, to=code)

    def normalize(self, x, width, dtype=None):
        return self.add('SimplifiedLayerNormalization', x, self.noise(width, 1, dtype=dtype), epsilon=self.epsilon, axis=-1, stash_type=1)

    def start(self, embedded):
        """The residual stream, and its norm."""
        return embedded, self.normalize(embedded, self.sizes.width)

    def add_and_normalize(self, stream, update, is_last, dtype=None):
        normalized, total = self.fresh_names(2)
        # With random signs in the last norm, the logit of the token itself does not dwarf the others.
        gains = self.noise(self.sizes.width, *([0, 1 / self.embedding_gain] if is_last else [1]), dtype=dtype)
        self.contrib('SkipSimplifiedLayerNormalization', stream, update, gains,
                     outputs=[normalized] if is_last else [normalized, '', '', total], epsilon=self.epsilon)
        return total, normalized

    def declare(self, past, present, past_shape, present_shape=None):
        self.graph.input.append(helper.make_tensor_value_info(past, self.real_code, ['batch_size', *past_shape]))
        self.graph.output.append(helper.make_tensor_value_info(present, self.real_code, ['batch_size', *(present_shape or past_shape)]))
        return past, present

    def with_state(self, operator, before, after, name, shape, **attributes):
        """A node whose state comes between two lists of inputs."""
        past, present = self.declare(f'past.{name}', f'present.{name}', shape)
        return self.contrib(operator, *before, past, *after, outputs=[*self.fresh_names(1), present], state_window=0, **attributes)

    def angles(self, base, size, dtype=None):
        if base not in self.tables:
            angles = np.arange(POSITIONS)[:, None] / base ** (np.arange(0, size, 2) / size)
            self.tables[base] = [self.weight(turn(angles), dtype) for turn in (np.cos, np.sin)]
        return self.tables[base]

    def attend(self, layer, parts, later_inputs, window=-1, do_rotary=1, **attributes):
        shapes = [[self.sizes.cache_heads, f'{time}_sequence_length', 'kv_cache_dim'] for time in ('past', 'total')]
        pasts, presents = zip(*(self.declare(f'past_key_values.{layer}.{part}', f'present.{layer}.{part}', *shapes)
                                for part in ('key', 'value')))
        return self.contrib('GroupQueryAttention', *parts, *pasts, *self.lengths, *later_inputs, outputs=[*self.fresh_names(1), *presents],
                            num_heads=self.sizes.heads, kv_num_heads=self.sizes.cache_heads, scale=self.head_size ** -0.5,
                            local_window_size=window, softcap=0.0, do_rotary=do_rotary, rotary_interleaved=0, **attributes)

    def attention_with_norms(self, x, layer, base, window=-1):
        parts = self.split(self.project(x, self.sizes.width, sum(self.widths)), self.widths)
        later_inputs = [*self.angles(base, self.head_size), *[''] * 5, self.noise(self.head_size, 1), self.noise(self.head_size, 1)]
        return self.project(self.attend(layer, parts, later_inputs, window, qk_norm_epsilon=self.epsilon), self.widths[0], self.sizes.width)

    def mix_tokens(self, x, layer):
        parts = [self.project(x, self.sizes.width, sum(self.widths)), '', '']
        attended = self.attend(layer, parts, [*self.angles(5e5, self.head_size), '', '', ''])
        return self.project(attended, self.widths[0], self.sizes.width)

    def activate(self, x):
        return self.add('Mul', x, self.add('Sigmoid', x))

    def feed_forward(self, x):
        gate, value = (self.project(x, self.sizes.width, self.sizes.inner) for _ in range(2))
        return self.project(self.add('Mul', self.activate(gate), value), self.sizes.inner, self.sizes.width)

    def declare_tokens(self):
        for name, length in (('input_ids', 'sequence_length'), ('attention_mask', 'total_sequence_length')):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ['batch_size', length]))

    def build(self):
        sizes = self.sizes
        self.declare_tokens()
        self.graph.output.append(helper.make_tensor_value_info('logits', self.real_code, ['batch_size', 1, sizes.vocabulary]))
        to_int32 = partial(self.add, 'Cast', to=TensorProto.INT32)
        self.lengths = [to_int32(self.add('Sub', self.add('ReduceSum', 'attention_mask', self.ints([1]), keepdims=0), self.ints([1]))),
                        to_int32(self.add('Gather', self.add('Shape', 'attention_mask'), self.ints(1), axis=0))]
        codes, scales = words = self.matrix(sizes.width, sizes.vocabulary, self.embedding_gain)
        stream, x = self.start(self.contrib('GatherBlockQuantized', self.reshape(codes, sizes.vocabulary, sizes.width // 2), 'input_ids',
                                            scales, bits=4, block_size=BLOCK, gather_axis=0, quantize_axis=1))
        for layer in range(sizes.layers):
            stream, x = self.add_and_normalize(stream, self.mix_tokens(x, layer), False)
            stream, x = self.add_and_normalize(stream, self.feed_forward(x), layer == sizes.layers - 1)
        last = self.add('Unsqueeze', self.add('Gather', x, self.ints(-1), axis=1), self.ints([1]))
        self.project(last, sizes.width, sizes.vocabulary, words, ['logits'])
        return self.model


class Gemma3(Llama):
    """Its residual stream and its norms are float32."""

    def __init__(self, *common, window, global_layers):
        super().__init__(*common)
        self.window, self.global_layers = window, global_layers
        self.embedding_gain = EMBEDDING_DEVIATION

    def start(self, embedded):
        stream = self.cast(self.add('Mul', embedded, self.weight(self.sizes.width ** 0.5)), TensorProto.FLOAT)
        return stream, self.cast(self.normalize(stream, self.sizes.width, np.float32), self.real_code)

    def add_and_normalize(self, stream, update, is_last):
        update = self.normalize(self.cast(update, TensorProto.FLOAT), self.sizes.width, np.float32)
        stream, x = super().add_and_normalize(stream, update, is_last, np.float32)
        return stream, self.cast(x, self.real_code)

    def mix_tokens(self, x, layer):
        return self.attention_with_norms(x, layer, *([1e6] if layer in self.global_layers else [1e4, self.window]))

    def activate(self, x):
        return self.add('Gelu', x, approximate='tanh')


class Lfm2(Llama):
    epsilon = 1e-5
    taps = 3

    def __init__(self, *common, attention_layers):
        super().__init__(*common)
        self.attention_layers = attention_layers

    def mix_tokens(self, x, layer):
        if layer in self.attention_layers:
            return self.attention_with_norms(x, layer, 1e6)
        width = self.sizes.width
        before, after, value = self.split(self.add('Transpose', self.project(x, width, 3 * width), perm=[0, 2, 1]), [width] * 3, axis=1)
        inputs = [self.add('Mul', before, value), self.noise([width, 1, self.taps], deviation=0.3), '']
        mixed = self.with_state('CausalConvWithState', inputs, [], f'{layer}.conv', [width, self.taps - 1], ndim=1, activation='none')
        return self.project(self.add('Transpose', self.add('Mul', after, mixed), perm=[0, 2, 1]), width, width)


class Qwen3_5(Llama):
    taps = 4

    def __init__(self, *common, attention_layers, key_heads, value_heads, state_size, sections):
        super().__init__(*common)
        self.attention_layers, self.sections = attention_layers, sections
        self.key_heads, self.value_heads, self.state_size = key_heads, value_heads, state_size

    def declare_tokens(self):
        super().declare_tokens()
        self.graph.input.append(helper.make_tensor_value_info('position_ids', TensorProto.INT64, [3, 'batch_size', 'sequence_length']))

    def turn(self, x, heads):
        size = 2 * sum(self.sections)
        turned = self.contrib('MRotaryEmbedding', self.cast(x, TensorProto.FLOAT), 'position_ids', *self.angles(1e7, size, np.float32),
                              interleaved=0, rotary_embedding_dim=size, num_heads=heads, mrope_section=self.sections, mrope_layout=1,
                              is_packed_batching=0)
        return self.cast(turned, self.real_code)

    def gated_attention(self, x, layer):
        sizes, size, (query_width, key_width, _) = self.sizes, self.head_size, self.widths
        widths = [2 * query_width, key_width, key_width]
        both, key, value = self.split(self.project(x, sizes.width, sum(widths)), widths)
        halves = self.split(self.reshape(both, 0, 0, sizes.heads, 2 * size), [size] * 2)
        query, gate = [self.reshape(half, 0, 0, query_width) for half in halves]
        query, key = [self.reshape(self.normalize(self.reshape(part, 0, -1, size), size), 0, -1, width)
                      for part, width in ((query, query_width), (key, key_width))]
        attended = self.attend(layer, [self.turn(query, sizes.heads), self.turn(key, sizes.cache_heads), value], [''] * 5, do_rotary=0)
        return self.project(self.add('Mul', attended, self.add('Sigmoid', gate)), query_width, sizes.width)

    def to_unit_length(self, x):
        heads = self.add('LpNormalization', self.reshape(x, 0, 0, self.key_heads, self.state_size), axis=-1, p=2)
        return self.reshape(heads, 0, 0, self.key_heads * self.state_size)

    def linear_attention(self, x, layer):
        width, heads, size = self.sizes.width, self.value_heads, self.state_size
        widths = [self.key_heads * size, self.key_heads * size, heads * size]
        channels = sum(widths)
        projected, gate = self.project(x, width, channels), self.project(x, width, heads * size)
        b, a = [self.add('MatMul', x, self.noise([width, heads], deviation=width ** -0.5)) for _ in range(2)]
        inputs = [self.add('Transpose', projected, perm=[0, 2, 1]), self.noise([channels, 1, self.taps], deviation=0.5),
                  self.weight(np.zeros(channels))]
        mixed = self.with_state('CausalConvWithState', inputs, [], f'{layer}.conv', [channels, self.taps - 1], ndim=1, activation='silu')
        query, key, value = self.split(self.add('Transpose', mixed, perm=[0, 2, 1]), widths)
        query, key = self.to_unit_length(query), self.to_unit_length(key)
        query, gates = self.add('Mul', query, self.weight(size ** -0.5)), self.fresh_names(2)
        self.contrib('LinearAttentionGate', a, self.noise(heads, dtype=np.float32),
                     self.weight(-self.random.uniform(0.01, 0.3, heads), np.float32), b, outputs=gates)
        attended = self.with_state('LinearAttention', [query, key, value], gates, f'{layer}.recurrent', [heads, size, size],
                                   q_num_heads=self.key_heads, kv_num_heads=heads, update_rule='gated_delta', scale=1.0)
        return self.project(self.contrib('GatedRMSNorm', attended, self.noise(size, 1), gate, epsilon=self.epsilon), heads * size, width)

    def mix_tokens(self, x, layer):
        return (self.gated_attention if layer in self.attention_layers else self.linear_attention)(x, layer)


class GptOss(Llama):
    epsilon = 1e-5
    # The last expert that a token takes then counts for little, so engines that break a near tie differently still agree.
    router_gain = 2

    def __init__(self, *common, window, experts, chosen):
        super().__init__(*common)
        self.window, self.experts, self.chosen = window, experts, chosen

    def project_with_bias(self, x, rows, columns, gain=1):
        return self.add('Add', self.project(x, rows, columns, self.matrix(rows, columns, gain)), self.noise(columns))

    def mix_tokens(self, x, layer):
        parts = [self.project_with_bias(x, self.sizes.width, sum(self.widths)), '', '']
        later_inputs = [*self.angles(1.5e5, self.head_size), '', '', self.noise(self.sizes.heads, deviation=1)]
        attended = self.attend(layer, parts, later_inputs, -1 if layer % 2 else self.window)
        return self.project_with_bias(attended, self.widths[0], self.sizes.width)

    def feed_forward(self, x):
        width, inner = self.sizes.width, self.sizes.inner
        scores = self.reshape(self.project_with_bias(x, width, self.experts, self.router_gain), -1, self.experts)
        weights = [name for rows, columns in ((width, 2 * inner), (inner, width))
                   for name in (*self.packed(rows, [self.experts, columns], [rows // 2]), self.noise([self.experts, columns]))]
        return self.contrib('QMoE', x, scores, *weights, *[''] * 6, activation_alpha=1.702, activation_beta=1.0, activation_type='swiglu',
                            expert_weight_bits=4, k=self.chosen, normalize_routing_weights=1, swiglu_fusion=1, use_sparse_mixer=0,
                            swiglu_limit=7.0, block_size=BLOCK)


# Each takes the type of its floats.
FULL_SIZE = {
    'qwen3.5_0.8b': partial(Qwen3_5, Sizes(layers=24, width=1024, heads=8, cache_heads=2, inner=3584, vocabulary=248320), 256,
                            attention_layers=range(3, 24, 4), key_heads=16, value_heads=16, state_size=128, sections=[11, 11, 10]),
    'gemma3_1b': partial(Gemma3, Sizes(layers=26, width=1152, heads=4, cache_heads=1, inner=6912, vocabulary=262144), 256,
                         window=512, global_layers=range(5, 26, 6)),
    'lfm2_1.2b': partial(Lfm2, Sizes(layers=16, width=2048, heads=32, cache_heads=8, inner=8192, vocabulary=65536), 64,
                         attention_layers=[2, 5, 8, 10, 12, 14]),
    'experts_1b': partial(GptOss, Sizes(layers=18, width=1024, heads=16, cache_heads=8, inner=512, vocabulary=49152), 64,
                          window=128, experts=32, chosen=8),
    'llama_3b': partial(Llama, Sizes(layers=28, width=3072, heads=24, cache_heads=8, inner=8192, vocabulary=128256), 128),
}
tiny = partial(Sizes, layers=2, width=128, heads=4, cache_heads=2, inner=192, vocabulary=320)
TINY_SIZE = {
    'qwen3.5': partial(Qwen3_5, tiny(layers=3), 64, attention_layers=[1], key_heads=2, value_heads=4, state_size=32, sections=[3, 3, 2]),
    'gemma3': partial(Gemma3, tiny(), 64, window=16, global_layers=[1]),
    'lfm2': partial(Lfm2, tiny(layers=3), 32, attention_layers=[1]),
    'experts': partial(GptOss, tiny(inner=64), 32, window=16, experts=8, chosen=2),
    'llama': partial(Llama, tiny(), 32),
}
