"""python build_decoders.py FOLDER [FAMILY...]: has onnxruntime-genai's builder write tiny decoders with random weights.

A family's folder gets FORM.onnx for each form, FORM_optimized.onnx as onnxruntime's optimizer saves it, and FORM.logits, the float32
logits of onnxruntime's CPU provider for all calls in turn. calls.json, which is written last, has the tokens of those calls, and a
greedy answer to the first.
"""
import contextlib
import copy
import io
import json
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_genai.models
import safetensors.torch
import tokenizers
import torch
import transformers as hf

# The builder imports its neighbours by their bare names.
sys.path.insert(0, str(Path(onnxruntime_genai.models.__file__).parent))
import builder

# The builder takes any projection of this width for the last one, so no other has it.
VOCABULARY = 320
WINDOW = 16
# How many experts a token takes.
CHOSEN = 2
# Of a cache that slides, whose size the caller chooses.
SLIDING_ROWS = WINDOW + 8
# A prompt, an answer, and a second turn. The text passes the window several times.
LENGTHS = [21, *[1] * 40, 7, *[1] * 4]
GREEDY_TOKENS = 12
# Between the last expert that a token takes and the next, as a share of the scores' deviation. Rounding may swap closer ones.
LEAST_MARGIN = 0.05

COMMON = dict(vocab_size=VOCABULARY, hidden_size=128, intermediate_size=192, num_hidden_layers=2, num_attention_heads=4,
              num_key_value_heads=2, max_position_embeddings=256, bos_token_id=1, eos_token_id=2, pad_token_id=0, tie_word_embeddings=True)
WINDOWED = dict(sliding_window=WINDOW, layer_types=['sliding_attention', 'full_attention'])
QWEN3_5 = dict(head_dim=64, num_hidden_layers=3, layer_types=['linear_attention', 'full_attention', 'linear_attention'],
               linear_key_head_dim=32, linear_value_head_dim=32, linear_num_key_heads=2, linear_num_value_heads=4,
               rope_parameters=dict(rope_type='default', rope_theta=1e4, partial_rotary_factor=0.25, mrope_section=[3, 3, 2],
                                    mrope_interleaved=True))
QWEN3_5_VISION = dict(depth=1, hidden_size=32, intermediate_size=32, num_heads=2, out_hidden_size=128, num_position_embeddings=4)
GEMMA4 = dict(**WINDOWED, head_dim=32, global_head_dim=64, num_global_key_value_heads=1, attention_k_eq_v=True)
LFM2 = dict(num_hidden_layers=3, layer_types=['conv', 'full_attention', 'conv'])


def text_only(model, config, **fields):
    return lambda: getattr(hf, model)(getattr(hf, config)(**{**COMMON, **fields}))


def multimodal(name, text, **parts):
    """The builder knows these only with their other towers, which it leaves out."""
    return lambda: getattr(hf, f'{name}ForConditionalGeneration')(getattr(hf, f'{name}Config')(
        text_config={**COMMON, **text}, tie_word_embeddings=True, **parts))


FAMILIES = {
    'llama': text_only('LlamaForCausalLM', 'LlamaConfig'),
    'qwen3': text_only('Qwen3ForCausalLM', 'Qwen3Config', head_dim=64),
    'qwen3_5': multimodal('Qwen3_5', QWEN3_5, vision_config=QWEN3_5_VISION),
    'gemma3': text_only('Gemma3ForCausalLM', 'Gemma3TextConfig', **WINDOWED, head_dim=64, query_pre_attn_scalar=64),
    'lfm2': text_only('Lfm2ForCausalLM', 'Lfm2Config', **LFM2, block_auto_adjust_ff_dim=False),
    'gpt_oss': text_only('GptOssForCausalLM', 'GptOssConfig', **WINDOWED, head_dim=32, intermediate_size=64, num_local_experts=8,
                         num_experts_per_tok=CHOSEN),
    'lfm2_moe': text_only('Lfm2MoeForCausalLM', 'Lfm2MoeConfig', **LFM2, num_dense_layers=1, moe_intermediate_size=64, num_experts=8,
                          num_experts_per_tok=CHOSEN),
    'qwen3_5_moe': multimodal('Qwen3_5Moe', dict(QWEN3_5, moe_intermediate_size=64, shared_expert_intermediate_size=64, num_experts=8,
                                                 num_experts_per_tok=CHOSEN), vision_config=QWEN3_5_VISION),
    'gemma4': multimodal('Gemma4Unified', GEMMA4, vision_config=None, audio_config=None),
}
# The provider and the builder's options. Every form has 4-bit weights, and the first computes in float16.
FORMS = {'webgpu': ['webgpu'], 'webgpu_fp32': ['webgpu', 'use_webgpu_fp32=true'], 'cpu': ['cpu']}


def add_mxfp4_experts(model, path):
    """The builder reads gpt-oss's experts only in the format of the published checkpoint."""
    tensors = safetensors.torch.load_file(path)
    for name, weight in model.named_parameters():
        if name.endswith(('experts.gate_up_proj', 'experts.down_proj')):
            experts, rows, columns = weight.shape
            tensors[f'{name}_blocks'] = torch.randint(256, (experts, columns, rows // 32, 16), dtype=torch.uint8)
            tensors[f'{name}_scales'] = torch.randint(121, 124, (experts, columns, rows // 32), dtype=torch.uint8)
    safetensors.torch.save_file(tensors, path, {'format': 'pt'})


def save_checkpoint(family, folder):
    torch.manual_seed(0)
    model = FAMILIES[family]()
    with torch.no_grad():
        # Fresh weights are tiny, zeros or ones, and would hide a norm or a bias that is left out.
        for name, weight in model.named_parameters():
            is_vector = weight.ndim == 1 or name.endswith('bias')
            weight.copy_(weight + 0.3 * torch.randn_like(weight) if is_vector else torch.randn_like(weight) / weight.shape[-1] ** 0.5)
            # A state that decays as fast as a fresh model's is forgotten by the next token.
            if name.endswith('A_log'):
                weight -= 4
    model.save_pretrained(folder)
    if family == 'gpt_oss':
        add_mxfp4_experts(model, Path(folder, 'model.safetensors'))
    words = tokenizers.models.WordLevel({str(i): i for i in range(VOCABULARY)}, '0')
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), eos_token='2').save_pretrained(folder)


def restore_older_fields(config):
    """The builder reads Gemma's settings where transformers kept them before each layer had its own."""
    if config.model_type == 'gemma3_text':
        config.rope_local_base_freq = config.rope_parameters['sliding_attention']['rope_theta']
        config.rope_parameters = config.rope_parameters['full_attention']
    if config.model_type == 'gemma4_unified':
        config.allow_global_per_layer_attribute_access = config.text_config.allow_global_per_layer_attribute_access = True
        config.update({key: GEMMA4[key] for key in ('global_head_dim', 'num_global_key_value_heads')})


def build(checkpoint, provider, *options):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        arguments = None, checkpoint, folder, 'int4', provider, f'{folder}/cache'
        parsed = builder.parse_extra_options(*arguments, ['hf_token=false', 'exclude_embeds=false', *options])
        restore_older_fields(parsed['hf_details']['hf_config'])
        builder.create_model(*arguments, **parsed)
        head_size = json.loads(Path(folder, 'genai_config.json').read_text())['model']['decoder']['head_size']
        return onnx.load(f'{folder}/model.onnx'), head_size


def session_of(model, level, saved=''):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath, options.intra_op_num_threads = level, str(saved), 1
    return ort.InferenceSession(model.SerializeToString(), options, providers=['CPUExecutionProvider'])


def with_exact_products(model):
    """At accuracy_level 4 the CPU provider rounds activations to 8 bits, which is noise in a reference."""
    exact = onnx.ModelProto()
    exact.CopyFrom(model)
    for attribute in (attribute for node in exact.graph.node for attribute in node.attribute if attribute.name == 'accuracy_level'):
        attribute.i = 0
    return exact


def first_state(declared, head_size):
    sizes = {'batch_size': 1, 'past_sequence_length': 0, 'past_sliding_length': SLIDING_ROWS, 'kv_cache_dim': head_size}
    return np.zeros([sizes.get(size, size) for size in declared.shape], np.float16 if 'float16' in declared.type else np.float32)


def router_scores_in(model):
    """The scores among which experts are chosen."""
    return [node.input[{'TopK': 0, 'QMoE': 1}[node.op_type]] for node in model.graph.node if node.op_type in ('TopK', 'QMoE')]


class Conversation:
    def __init__(self, model, head_size):
        exact, self.router_scores = with_exact_products(model), router_scores_in(model)
        exact.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.router_scores)
        self.session, self.length = session_of(exact, ort.GraphOptimizationLevel.ORT_DISABLE_ALL), 0
        self.inputs = {each.name: each for each in self.session.get_inputs()}
        self.states = {name: first_state(each, head_size) for name, each in self.inputs.items() if name.startswith('past')}

    def extend(self, tokens):
        """Gives the logits of each."""
        positions = np.arange(self.length, self.length + len(tokens))
        self.length += len(tokens)
        feeds = {'input_ids': np.array([tokens]), 'attention_mask': np.ones((1, self.length), np.int64), **self.states}
        if 'position_ids' in self.inputs:
            feeds['position_ids'] = np.tile(positions, [*self.inputs['position_ids'].shape[:-2], 1, 1])
        outputs = dict(zip((each.name for each in self.session.get_outputs()), self.session.run(None, feeds)))
        self.states = {name: outputs['present' + name[name.index('.'):]] for name in self.states}
        rows = [np.sort(row.astype(np.float32)) for name in self.router_scores for row in outputs[name]]
        self.margin = min(((row[-CHOSEN] - row[-CHOSEN - 1]) / row.std() for row in rows), default=np.inf)
        return outputs['logits'][0]

    def answer(self, prompt):
        tokens = []
        while len(tokens) < GREEDY_TOKENS:
            tokens.append(int(self.extend(tokens[-1:] or prompt)[-1].argmax()))
        return tokens


def calls_without_ties(conversation):
    """Random tokens, each of which has a clear choice of experts."""
    random, tokens = np.random.default_rng(0), []
    while len(tokens) < sum(LENGTHS):
        token, longer = int(random.integers(3, VOCABULARY)), copy.copy(conversation)
        longer.extend([token])
        if longer.margin > LEAST_MARGIN:
            conversation, tokens = longer, [*tokens, token]
    return [call.tolist() for call in np.split(tokens, np.cumsum(LENGTHS[:-1]))]


def write(family, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as checkpoint:
        save_checkpoint(family, checkpoint)
        for form, options in FORMS.items():
            model, head_size = build(checkpoint, *options)
            onnx.save(model, folder / f'{form}.onnx')
            session_of(model, ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, folder / f'{form}_optimized.onnx')
            # The CPU provider refuses norms inside GroupQueryAttention. This twin has the same weights, and the norms as nodes.
            has_inner_norms = any(node.op_type == 'GroupQueryAttention' and any(node.input[14:]) for node in model.graph.node)
            reference = build(checkpoint, *options, 'fuse_qk_norm_gqa=false')[0] if has_inner_norms else model
            if form == 'webgpu':
                calls = calls_without_ties(Conversation(reference, head_size))
            conversation = Conversation(reference, head_size)
            np.concatenate([conversation.extend(tokens) for tokens in calls]).astype('<f4').tofile(folder / f'{form}.logits')
            if form == 'webgpu_fp32':
                greedy = Conversation(reference, head_size).answer(calls[0])
    (folder / 'calls.json').write_text(json.dumps({'slidingRows': SLIDING_ROWS, 'calls': calls, 'greedy': greedy}))
    print('wrote', folder, flush=True)


if __name__ == '__main__':
    logging.disable(logging.WARNING)
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(FAMILIES):
        sys.exit(f'usage: python build_decoders.py FOLDER [{"|".join(FAMILIES)}]...')
    for chosen in sys.argv[2:] or FAMILIES:
        write(chosen, Path(sys.argv[1], chosen))
