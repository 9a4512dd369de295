"""python3 make_models.py FOLDER [NAME...]: writes the models of the ONNX race, each in a process of its own. A name may have a *.

It needs torch, torchvision, transformers, onnx and onnxruntime. The decoders need only onnx, and the two published models, whose weights
alone are not random, onnx and huggingface_hub. A model that is raced from cold gets a NAME.calls.json.
"""
import fnmatch
import json
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import onnx
from decoder_families import FULL_SIZE, TINY_SIZE
from published_models import write_published
from random_decoder import Decoder, Sizes, save_with_external_weights

LLAMA = Sizes(layers=16, width=2048, heads=32, cache_heads=8, inner=8192, vocabulary=128256)
QWEN = Sizes(layers=24, width=896, heads=14, cache_heads=2, inner=4864, vocabulary=151936)
SMOL = Sizes(layers=30, width=576, heads=9, cache_heads=3, inner=1536, vocabulary=49152)
TINY = Sizes(layers=2, width=128, heads=2, cache_heads=1, inner=256, vocabulary=512)
LENGTHS = np.random.default_rng(1).permutation(np.arange(8, 200))[:30].tolist()
CHAT = {'prompts': [37, 61], 'tokens': 64, 'longPrompt': 2000, 'laterPrompts': [83, 22, 140, 54, 111, 175]}
FAMILY_CHAT = {'prompts': [37, 61], 'tokens': 32, 'longPrompt': 540, 'longRepeats': 1, 'laterPrompts': [83, 140]}
SHORT_CHAT = {'prompts': [5, 9], 'tokens': 4, 'longPrompt': 24, 'laterPrompts': [7, 12]}
# At accuracy_level 4 each engine adds an error of its own.
LEVEL_4_TOLERANCE = 0.1


def torch_models():
    """Importing torch takes seconds, and some models do without it."""
    import torch_models
    return torch_models


def decoder(sizes, real, path):
    onnx.save(Decoder(sizes, real).build(), path)


def traced(name, path):
    torch_models().write_traced(name, path)


def with_half(name, path):
    traced(name, path)
    torch_models().write_half(path)


def minilm(path):
    from onnxruntime.quantization import quantize_dynamic
    with_half('minilm', path)
    quantize_dynamic(path, path.replace('.onnx', '_q8.onnx'))


def write_calls(path, table, **fields):
    with open(path.removesuffix('.onnx') + '.calls.json', 'w') as file:
        json.dump({'table': table, **fields}, file)


def tokens(length, below=500):
    return {'shape': [1, length], 'below': below}


def sized_minilm(path):
    write_published(path)
    write_calls(path, 'sizes', calls=[
        {'input_ids': tokens(n), 'attention_mask': {'shape': [1, n]}, 'token_type_ids': tokens(n, 1)} for n in LENGTHS])


def sized_piper(path):
    write_published(path)
    # These scales turn its noise off. The length of its sound follows the tokens, so a size comes back only with the same ones.
    write_calls(path, 'sizes', keepsValues=True, calls=[
        {'input': tokens(n, 100), 'input_lengths': {'shape': [1], 'values': [n]}, 'scales': {'shape': [3], 'values': [0, 1, 0]}}
        for n in LENGTHS[:12]])


def sized(name, input_of, path):
    torch_models().write_with_free_last_axis(name, path)
    write_calls(path, 'sizes', calls=[{'input': input_of(n)} for n in LENGTHS])


def wide_picture(n):
    return {'shape': [1, 3, 384, 256 + 2 * n]}


def chat(sizes, real, turns, path, **product_attributes):
    save_with_external_weights(Decoder(sizes, real, has_biases=False, gives_all_logits=False, **product_attributes).build(), path)
    tolerance = LEVEL_4_TOLERANCE if product_attributes.get('accuracy_level') == 4 else 0.05
    write_calls(path, 'chat', **turns, **({'tolerance': tolerance} if real == 'float16' else {}))


def family_chat(writer, real, turns, path):
    family = writer(real)
    save_with_external_weights(family.build(), path)
    write_calls(path, 'chat', **turns, headSize=family.head_size, tolerance=LEVEL_4_TOLERANCE)


def heavy(name, count, path):
    models = torch_models()
    models.write_batched(name, count, path)
    for each in (path, models.write_half(path)):
        write_calls(each, 'heavy', calls=[{'input': {'shape': models.PICTURE}}])


def named(write_model, *names):
    return {name: partial(write_model, name) for name in names}


def decoders(name, sizes):
    return {f'{name}_q4': partial(decoder, sizes, 'float32'), f'{name}_q4f16': partial(decoder, sizes, 'float16')}


USUAL = {
    **named(with_half, 'vit', 'whisper_encoder'), 'minilm': minilm, **named(traced, 'mobilenet_v2', 'resnet50'), **decoders('qwen', QWEN),
}
MODELS = {
    **USUAL, **named(traced, 'squeezenet1_1', 'resnext50_32x4d', 'regnet_y_400mf'), **decoders('smol', SMOL), **decoders('tiny', TINY),
    'sized_minilm': sized_minilm,
    'sized_modernbert': partial(sized, 'modernbert', tokens),
    'sized_segformer': partial(sized, 'segformer', wide_picture),
    'sized_piper': sized_piper,
    'llm_qwen_0.5b': partial(chat, QWEN, 'float16', CHAT),
    'llm_llama_1b_level4': partial(chat, LLAMA, 'float16', CHAT, accuracy_level=4),
    'tiny_chat': partial(chat, TINY, 'float32', SHORT_CHAT),
    **{f'llm_{name}': partial(family_chat, writer, 'float16', FAMILY_CHAT) for name, writer in FULL_SIZE.items()},
    **{f'tiny_{name}': partial(family_chat, writer, 'float16', SHORT_CHAT) for name, writer in TINY_SIZE.items()},
    **{f'tiny_{name}_fp32': partial(family_chat, writer, 'float32', SHORT_CHAT) for name, writer in TINY_SIZE.items()},
    'heavy_vit': partial(heavy, 'vit', 32),
    'heavy_resnet50': partial(heavy, 'resnet50', 64),
    'heavy_efficientnet': partial(heavy, 'efficientnet_b0', 64),
}


def write(folder, name):
    warnings.simplefilter('ignore')
    MODELS[name](os.path.join(folder, f'{name}.onnx'))


def main(folder=None, *patterns):
    matches = [fnmatch.filter(MODELS, pattern) for pattern in patterns]
    if folder is None or not all(matches):
        sys.exit(f'usage: python3 make_models.py FOLDER [{"|".join(MODELS)}]...')
    names = dict.fromkeys(sum(matches, [])) or USUAL
    os.makedirs(folder, exist_ok=True)
    # A new process for each, so that its weights do not depend on which others are made.
    with ProcessPoolExecutor(min(len(names), os.cpu_count()), max_tasks_per_child=1) as pool:
        jobs = {name: pool.submit(write, folder, name) for name in names}
    failures = [f'{name} was not written: {job.exception()!r}' for name, job in jobs.items() if job.exception() is not None]
    if failures:
        sys.exit('\n'.join(failures))


if __name__ == '__main__':
    main(*sys.argv[1:])
