"""python export_models.py FOLDER [NAME...]: fetches, exports and quantizes pretrained models from Hugging Face.

Each gets a folder as transformers.js expects it, with its config, its tokenizer and onnx/model*.onnx. Files that exist are kept.
"""
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import snapshot_download

SENTENCE = 'Hello, how are you today?'


def fetch(repository, folder, patterns=('*.json', '*.txt')):
    snapshot_download(repository, local_dir=folder, allow_patterns=list(patterns), ignore_patterns=['*.index.json', 'onnx/*.json'])
    (folder / 'onnx').mkdir(exist_ok=True)


def make(path, build):
    """Saves the model that `build` returns as one file. A run that is cut short leaves no half of it."""
    if path.exists():
        return
    partial = path.with_suffix('.partial')
    onnx.save(build(), partial)
    partial.rename(path)
    print('wrote', path, flush=True)


@contextmanager
def written_by(module, *arguments, **variables):
    """Runs an exporter whose last argument is its output folder."""
    # A wheel would load the system's C++ library first, which may be too old for conda's PyTorch.
    environment = {**os.environ, 'LD_LIBRARY_PATH': str(Path(sys.prefix) / 'lib'), **variables}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, '-m', module, *arguments, folder], check=True, cwd=folder, env=environment)
        yield Path(folder)


def export_with_optimum(repository, folder, task, names=('model',)):
    fetch(repository, folder)
    if all((folder / f'onnx/{name}.onnx').exists() for name in names):
        return
    with written_by('optimum.exporters.onnx', '--model', repository, '--task', task) as exported:
        # Some repositories have only the files of a slow tokenizer.
        for file in exported.glob('*.json'):
            if not (folder / file.name).exists():
                shutil.copy(file, folder)
        for name in names:
            make(folder / f'onnx/{name}.onnx', lambda: onnx.load(exported / f'{name}.onnx'))


def with_head_size(model, size):
    """The builder leaves it symbolic, and transformers.js would make its first cache with a size of 0."""
    for value in [*model.graph.input, *model.graph.output]:
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param == 'kv_cache_dim':
                axis.dim_value = size
    return model


def build_with_genai(repository, precision, provider):
    arguments = ['--model_name', repository, '--precision', precision, '--execution_provider', provider]
    arguments += ['--extra_options', 'hf_token=false', '--output']
    # It needs transformers 5 and optimum needs 4, so prepare.js puts the newer one in a folder of its own.
    with written_by('onnxruntime_genai.models.builder', *arguments, PYTHONPATH=str(Path(sys.prefix) / 'for_genai')) as built:
        head_size = json.loads((built / 'genai_config.json').read_text())['model']['decoder']['head_size']
        return with_head_size(onnx.load(built / 'model.onnx'), head_size)


def in_half(model):
    from onnxruntime.transformers.onnx_model import OnnxModel
    converted = OnnxModel(model)
    converted.convert_float_to_float16(keep_io_types=True)
    converted.topological_sort()
    return converted.model


def in_four_bits(model):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    logging.disable(logging.INFO)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.topological_sort()
    return quantizer.model.model


def in_eight_bits(path, kind):
    from onnxruntime.quantization import QuantType, quantize_dynamic
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(path, Path(folder) / 'model.onnx', weight_type=QuantType[kind], per_channel=True, reduce_range=True)
        return onnx.load(Path(folder) / 'model.onnx')


def minilm(repository, folder):
    fetch(repository, folder, ['*.json', '*.txt', 'onnx/model.onnx', 'onnx/model_quantized.onnx'])
    original = folder / 'onnx/model.onnx'
    make(folder / 'onnx/model_fp16.onnx', lambda: in_half(onnx.load(original)))
    make(folder / 'onnx/model_int8.onnx', lambda: in_eight_bits(original, 'QInt8'))
    make(folder / 'onnx/model_uint8.onnx', lambda: in_eight_bits(original, 'QUInt8'))
    make(folder / 'onnx/model_q4.onnx', lambda: in_four_bits(onnx.load(original)))
    make(folder / 'onnx/model_q4f16.onnx', lambda: in_half(onnx.load(folder / 'onnx/model_q4.onnx')))


def smollm(repository, folder):
    fetch(repository, folder)
    make(folder / 'onnx/model_q4.onnx', lambda: build_with_genai(repository, 'int4', 'cpu'))
    make(folder / 'onnx/model_q4f16.onnx', lambda: build_with_genai(repository, 'int4', 'webgpu'))
    make(folder / 'onnx/model_gqa.onnx', lambda: build_with_genai(repository, 'fp32', 'cpu'))
    export_with_optimum(repository, folder, 'text-generation-with-past')


def speak(folder):
    """Writes a sentence of espeak-ng's as 32-bit floats: its samples at 16 kHz, and Whisper's spectrogram of them."""
    from transformers import WhisperFeatureExtractor
    extract = WhisperFeatureExtractor.from_pretrained(folder)
    wave = subprocess.run(['espeak-ng', '-v', 'en-us', '-s', '150', '--stdout', SENTENCE], check=True, capture_output=True).stdout
    rate, spoken = int.from_bytes(wave[24:28], 'little'), np.frombuffer(wave[44:], '<i2') / 2 ** 15
    length = len(spoken) * extract.sampling_rate // rate
    samples = (np.fft.irfft(np.fft.rfft(spoken), length) * length / len(spoken)).astype('<f4')
    samples.tofile(folder / 'speech_samples.f32')
    extract(samples, sampling_rate=extract.sampling_rate).input_features[0].astype('<f4').tofile(folder / 'speech_features.f32')


def whisper(repository, folder):
    export_with_optimum(repository, folder, 'automatic-speech-recognition-with-past', ['encoder_model', 'decoder_model_merged'])
    speak(folder)


MODELS = {
    'minilm': ('Xenova/all-MiniLM-L6-v2', minilm),
    'smollm': ('HuggingFaceTB/SmolLM2-135M-Instruct', smollm),
    'whisper': ('openai/whisper-tiny', whisper),
    'sentiment': ('distilbert/distilbert-base-uncased-finetuned-sst-2-english',
                  lambda *where: export_with_optimum(*where, 'text-classification')),
    'resnet': ('microsoft/resnet-50', lambda *where: export_with_optimum(*where, 'image-classification')),
}

if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
    sys.exit(f'usage: python export_models.py FOLDER [{"|".join(MODELS)}]...')
for chosen in sys.argv[2:] or MODELS:
    name, export = MODELS[chosen]
    export(name, Path(sys.argv[1]).resolve() / name)
