"""python3 make_models.py FOLDER [NAME...]: writes the models of the ONNX race, with random weights, each in a process of its own.

It needs torch, torchvision, transformers, onnx and onnxruntime. The decoders need only onnx.
"""
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import onnx
from random_decoder import Decoder, Sizes

QWEN = Sizes(layers=24, width=896, heads=14, cache_heads=2, inner=4864, vocabulary=151936)
SMOL = Sizes(layers=30, width=576, heads=9, cache_heads=3, inner=1536, vocabulary=49152)
TINY = Sizes(layers=2, width=128, heads=2, cache_heads=1, inner=256, vocabulary=512)
PICTURE = (1, 3, 224, 224)
EAGER = {'attn_implementation': 'eager'}


def decoder(sizes, real, path):
    onnx.save(Decoder(sizes, real).build(), path)


def export(model, example, path):
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = model

        def forward(self, x):
            result = self.inner(x)
            return result if torch.is_tensor(result) else result[0]

    write_with = partial(torch.onnx.export, FirstOutput().eval(), (example,), path, input_names=['input'], output_names=['output'])
    try:
        write_with(opset_version=17, dynamo=False)
    except Exception as error:
        # Some releases of transformers cannot be traced. The other exporter writes other nodes, so say so.
        print(f'{path}: tracing failed with {error!r:.100}, so it is written by dynamo')
        write_with(dynamo=True, external_data=False, verbose=False)


def seeded_torch():
    import torch
    torch.manual_seed(0)
    # The other models' processes want cores too.
    torch.set_num_threads(3)
    return torch


def convnet(name, path):
    torch = seeded_torch()
    import torchvision
    model = torchvision.models.get_model(name, weights=None)
    # Without measured statistics the activations vanish or explode, and agreement would show little.
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([torch.rand(4, *PICTURE[1:])], model)
    export(model, torch.rand(PICTURE), path)


def add_half(path):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path.replace('.onnx', '_fp16.onnx'))


def minilm(path):
    torch = seeded_torch()
    from onnxruntime.quantization import quantize_dynamic
    from transformers import BertConfig, BertModel
    config = BertConfig(num_hidden_layers=6, hidden_size=384, num_attention_heads=12, intermediate_size=1536, **EAGER)
    export(BertModel(config), torch.randint(500, (1, 128)), path)
    add_half(path)
    quantize_dynamic(path, path.replace('.onnx', '_q8.onnx'))


def vit(path):
    torch = seeded_torch()
    from transformers import ViTConfig, ViTModel
    export(ViTModel(ViTConfig(**EAGER)), torch.rand(PICTURE), path)
    add_half(path)


def whisper_encoder(path):
    torch = seeded_torch()
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder
    export(WhisperEncoder(WhisperConfig(**EAGER)), torch.rand(1, 80, 3000), path)
    add_half(path)


def convnets(*names):
    return {name: partial(convnet, name) for name in names}


def decoders(name, sizes):
    return {f'{name}_q4': partial(decoder, sizes, 'float32'), f'{name}_q4f16': partial(decoder, sizes, 'float16')}


USUAL = {'vit': vit, 'minilm': minilm, 'whisper_encoder': whisper_encoder, **convnets('mobilenet_v2', 'resnet50'), **decoders('qwen', QWEN)}
MODELS = {**USUAL, **convnets('squeezenet1_1', 'resnext50_32x4d', 'regnet_y_400mf'), **decoders('smol', SMOL), **decoders('tiny', TINY)}


def write(folder, name):
    warnings.simplefilter('ignore')
    MODELS[name](os.path.join(folder, f'{name}.onnx'))


def main(folder=None, *names):
    if folder is None or not set(names) <= set(MODELS):
        sys.exit(f'usage: python3 make_models.py FOLDER [{"|".join(MODELS)}]...')
    os.makedirs(folder, exist_ok=True)
    with ProcessPoolExecutor(min(len(names or USUAL), os.cpu_count())) as pool:
        jobs = {name: pool.submit(write, folder, name) for name in names or USUAL}
    failures = [f'{name} was not written: {job.exception()!r}' for name, job in jobs.items() if job.exception() is not None]
    if failures:
        sys.exit('\n'.join(failures))


if __name__ == '__main__':
    main(*sys.argv[1:])
