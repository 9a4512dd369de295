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


def message_of(value, declared):
    if declared.HasField('optional_type'):
        return numpy_helper.from_optional(value)
    return numpy_helper.from_list(value) if declared.HasField('sequence_type') else numpy_helper.from_array(widened(value))


def write(case, folder):
    data = folder / 'test_data_set_0'
    data.mkdir(parents=True)
    (folder / 'model.onnx').write_bytes(case.model.SerializeToString())
    for side, values in zip(['input', 'output'], case.data_sets[0]):
        for i, (value, info) in enumerate(zip(values, getattr(case.model.graph, side))):
            (data / f'{side}_{i}.pb').write_bytes(message_of(value, info.type).SerializeToString())


# Some cases overflow on purpose.
warnings.simplefilter('ignore')
for case in collect_testcases():
    write(case, Path(sys.argv[1]) / case.name)
