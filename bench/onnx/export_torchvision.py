"""python3 export_torchvision.py FOLDER: writes the models of the ONNX benchmark, with random weights."""
import os
import sys

import torch
import torchvision

folder = sys.argv[1]
os.makedirs(folder, exist_ok=True)
torch.manual_seed(0)
for name in ['mobilenet_v2', 'squeezenet1_1', 'resnet50', 'resnext50_32x4d', 'regnet_y_400mf']:
    model = torchvision.models.get_model(name, weights=None)
    # Without measured statistics the activations vanish or explode, and agreement would show little.
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([torch.rand(4, 3, 224, 224)], model)
    torch.onnx.export(model.eval(), torch.rand(1, 3, 224, 224), os.path.join(folder, name + '.onnx'),
                      input_names=['input'], output_names=['output'], opset_version=17, dynamo=False)
