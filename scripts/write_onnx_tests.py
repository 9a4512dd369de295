"""Writes the node tests of the installed ONNX into a folder. Its releases carry only the code that makes them."""
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases


def widened(value):
    """In a type that JavaScript has an array for. The model still says which type it stands for."""
    array = numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
    if array.dtype.type.__module__ == 'numpy' and array.dtype != np.float16:
        return array
    return array.astype(np.float32 if 'float' in array.dtype.name else np.int8)


def write(case, folder):
    data = folder / 'test_data_set_0'
    data.mkdir(parents=True)
    (folder / 'model.onnx').write_bytes(case.model.SerializeToString())
    for side, values in zip(['input', 'output'], case.data_sets[0]):
        for i, value in enumerate(values):
            (data / f'{side}_{i}.pb').write_bytes(numpy_helper.from_array(widened(value)).SerializeToString())


# Some cases overflow on purpose.
warnings.simplefilter('ignore')
for case in collect_testcases():
    graph = case.model.graph
    if all(info.type.HasField('tensor_type') for info in [*graph.input, *graph.output]):
        write(case, Path(sys.argv[1]) / case.name)
