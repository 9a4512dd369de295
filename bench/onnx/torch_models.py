"""Models of torchvision and transformers with random weights, and how they are exported."""
from functools import partial

import onnx
import torch

PICTURE = (1, 3, 224, 224)
EAGER = {'attn_implementation': 'eager'}

torch.manual_seed(0)
# The other models' processes want cores too.
torch.set_num_threads(3)


class FirstOutput(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        result = self.inner(x)
        return result if torch.is_tensor(result) else result[0]


def offsets(count):
    return torch.arange(count).reshape(-1, 1, 1, 1) / count


class Batched(FirstOutput):
    """Makes a batch from one picture and gives 8 values for each, so that next to nothing is uploaded or read."""

    def __init__(self, inner, count):
        super().__init__(inner)
        self.count = count

    def forward(self, x):
        return super().forward(x + offsets(self.count)).reshape(self.count, 8, -1).amax(2)


def calibrated(model, pictures):
    """Without measured statistics the activations vanish or explode, and agreement would show little."""
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([pictures], model)
    return model


def convnet(name):
    import torchvision
    return calibrated(torchvision.models.get_model(name, weights=None), torch.rand(4, *PICTURE[1:])), torch.rand(PICTURE)


def minilm():
    from transformers import BertConfig, BertModel
    config = BertConfig(num_hidden_layers=6, hidden_size=384, num_attention_heads=12, intermediate_size=1536, **EAGER)
    return BertModel(config), torch.randint(500, (1, 128))


def modernbert():
    from transformers import ModernBertConfig, ModernBertModel
    return ModernBertModel(ModernBertConfig(**EAGER)), torch.randint(5, 500, (1, 150))


def segformer():
    from transformers import SegformerConfig, SegformerForSemanticSegmentation
    return calibrated(SegformerForSemanticSegmentation(SegformerConfig()), torch.rand(2, 3, 384, 556)), torch.rand(1, 3, 384, 556)


def vit():
    from transformers import ViTConfig, ViTModel
    return ViTModel(ViTConfig(**EAGER)), torch.rand(PICTURE)


def whisper_encoder():
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder
    return WhisperEncoder(WhisperConfig(**EAGER)), torch.rand(1, 80, 3000)


def build(name):
    """A model and an example of its input."""
    makers = {maker.__name__: maker for maker in (minilm, modernbert, segformer, vit, whisper_encoder)}
    return makers.get(name, partial(convnet, name))()


def export(module, example, path, **options):
    torch.onnx.export(module.eval(), (example,), path, input_names=['input'], output_names=['output'], **options)


export_by_dynamo = partial(export, dynamo=True, external_data=False, verbose=False, opset_version=18)


def write_traced(name, path):
    model, example = build(name)
    try:
        export(FirstOutput(model), example, path, opset_version=17, dynamo=False)
    except Exception as error:
        # Some releases of transformers cannot be traced. The other exporter writes other nodes, so say so.
        print(f'{path}: tracing failed with {error!r:.100}, so it is written by dynamo')
        export_by_dynamo(FirstOutput(model), example, path)


def write_with_free_last_axis(name, path):
    model, example = build(name)
    export_by_dynamo(FirstOutput(model), example, path, dynamic_shapes=({example.dim() - 1: torch.export.Dim.AUTO},))


def write_batched(name, count, path):
    model, example = build(name)
    # The offsets take a picture far from those that the statistics were measured on.
    calibrated(model, torch.rand(8, *PICTURE[1:]) + offsets(8))
    export_by_dynamo(Batched(model, count), example, path)


def write_half(path):
    """Gives the path of the copy in float16."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    half_path = path.removesuffix('.onnx') + '_fp16.onnx'
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), half_path)
    return half_path
