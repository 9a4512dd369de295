"""python3 published_models.py FOLDER: packs the published models for a machine with no network. It needs onnx and huggingface_hub.

Their large weights are rounded to bytes. make_models.py takes such a FOLDER/NAME.npz in place of a download.
"""
import os
import shutil
import sys

import numpy as np
import onnx

SOURCES = {
    'sized_minilm': ('Xenova/all-MiniLM-L6-v2', 'onnx/model.onnx'),
    'sized_piper': ('rhasspy/piper-voices', 'en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx'),
}
MOST_EXACT_BYTES = 2 ** 16


def download(name):
    from huggingface_hub import hf_hub_download
    return hf_hub_download(*SOURCES[name])


def pack(name, packed_path):
    model, arrays = onnx.load(download(name)), {}
    for i, weight in enumerate(model.graph.initializer):
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.raw_data) > MOST_EXACT_BYTES:
            values = np.frombuffer(weight.raw_data, np.float32)
            scale = np.abs(values).max() / 127 or np.float32(1)
            arrays.update({f'steps_{i}': np.round(values / scale).astype(np.int8), f'scale_{i}': scale})
            weight.ClearField('raw_data')
    np.savez_compressed(packed_path, graph=np.frombuffer(model.SerializeToString(), np.uint8), **arrays)


def unpack(packed_path):
    arrays = np.load(packed_path)
    model = onnx.load_from_string(arrays['graph'].tobytes())
    for i, weight in enumerate(model.graph.initializer):
        if f'steps_{i}' in arrays:
            weight.raw_data = (arrays[f'steps_{i}'] * arrays[f'scale_{i}']).astype(np.float32).tobytes()
    return model


def write_published(path):
    stem = path.removesuffix('.onnx')
    if os.path.exists(f'{stem}.npz'):
        onnx.save(unpack(f'{stem}.npz'), path)
    else:
        shutil.copyfile(download(os.path.basename(stem)), path)


if __name__ == '__main__':
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.makedirs(sys.argv[1], exist_ok=True)
    for each in SOURCES:
        pack(each, os.path.join(sys.argv[1], f'{each}.npz'))
