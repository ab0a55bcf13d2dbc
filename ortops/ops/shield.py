"""Puts a Reshape behind Python ops that lack one.

A Python op aborts the process if it has to write into a buffer of another shape, such as an
output that IOBinding has allocated. A Reshape in between raises an ordinary error instead.
"""

import os

import onnx
import onnxruntime as ort
from onnx.external_data_helper import uses_external_data
from onnx.helper import make_node

DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def shield(source: str | bytes, exposed: set[str], options: ort.SessionOptions) -> bytes:
    """The model with each `exposed` value passed through a Reshape to its own shape."""
    if isinstance(source, bytes):
        model = onnx.load_from_string(source)
    else:
        model = onnx.load(source, format="protobuf", load_external_data=False)
        if any(map(uses_external_data, model.graph.initializer)):
            options.add_session_config_entry(DATA_FOLDER, os.path.dirname(os.path.abspath(source)))

    nodes = model.graph.node
    for position in reversed(range(len(nodes))):
        outputs = nodes[position].output
        for index, name in enumerate(outputs):
            if name in exposed:
                raw, shape = f"{name}/ortops:raw", f"{name}/ortops:shape"
                outputs[index] = raw
                nodes.insert(position + 1, make_node("Shape", [raw], [shape]))
                nodes.insert(position + 2, make_node("Reshape", [raw, shape], [name]))
    return model.SerializeToString()
