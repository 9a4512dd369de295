"""python3 make_models.py FOLDER NAME...: writes models with random weights as transformers.js reads them. It needs only onnx.

It runs in the folder that `npm run bench:transformers -- --write` makes, which has the tokenizers and MiniLM's graph.
"""
import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from random_decoder import Decoder, Sizes

HERE = Path(__file__).parent
DECODERS = {
    'qwen': Sizes(layers=24, width=896, heads=14, cache_heads=2, inner=4864, vocabulary=151936),
    'smol': Sizes(layers=30, width=576, heads=9, cache_heads=3, inner=1536, vocabulary=49152),
    'tiny': Sizes(layers=2, width=64, heads=2, cache_heads=1, inner=128, vocabulary=256),
}


def start(seed, folder):
    shutil.copytree(HERE / seed, folder, dirs_exist_ok=True)
    (folder / 'onnx').mkdir(exist_ok=True)


def minilm(root):
    start('encoder', root / 'minilm')
    model, random = onnx.load(HERE / 'encoder.onnx'), np.random.default_rng(0)
    for weight in model.graph.initializer:
        if not weight.raw_data and weight.data_type == onnx.TensorProto.FLOAT:
            weight.raw_data = (0.03 * random.standard_normal(tuple(weight.dims), np.float32)).tobytes()
    onnx.save(model, root / 'minilm/onnx/model.onnx')


def decoder(name, dtype, root):
    sizes, folder = DECODERS[name], root / f'{name}_{dtype}'
    start('decoder', folder)
    config = json.loads((folder / 'config.json').read_text())
    config.update(num_hidden_layers=sizes.layers, hidden_size=sizes.width, num_attention_heads=sizes.heads,
                  num_key_value_heads=sizes.cache_heads, intermediate_size=sizes.inner, vocab_size=sizes.vocabulary)
    (folder / 'config.json').write_text(json.dumps(config))
    if name == 'tiny':
        # With no merges every token is a byte, and those come first in the vocabulary.
        tokenizer = json.loads((folder / 'tokenizer.json').read_text())
        tokenizer['model']['merges'] = []
        (folder / 'tokenizer.json').write_text(json.dumps(tokenizer))
    model = Decoder(sizes, 'float16' if dtype == 'q4f16' else 'float32').build()
    # transformers.js knows the batch by this name.
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = 'batch_size'
    onnx.save(model, folder / f'onnx/model_{dtype}.onnx')


MODELS = {'minilm': minilm, **{f'{name}_{dtype}': partial(decoder, name, dtype) for name in DECODERS for dtype in ('q4', 'q4f16')}}


def main(folder=None, *names):
    if not names or not set(names) <= set(MODELS):
        sys.exit(f'usage: python3 make_models.py FOLDER {"|".join(MODELS)}...')
    with ProcessPoolExecutor(len(names)) as pool:
        for job in [pool.submit(MODELS[name], Path(folder)) for name in names]:
            job.result()


if __name__ == '__main__':
    main(*sys.argv[1:])
