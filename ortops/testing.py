"""Run one layer in a real session, to test an op in isolation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from ortops.converter import caffe_layer, darknet_layer, pipeline
from ortops.converter.frontends.caffe.net import CaffeNet, own_blocks
from ortops.converter.frontends.common.files import File
from ortops.converter.frontends.common.lowering import DEFAULT_OPSET
from ortops.converter.frontends.common.net import Net
from ortops.converter.frontends.common.records import Blob, Entry, Fields, Record
from ortops.converter.frontends.darknet.net import DarknetNet
from ortops.converter.graph import Array
from ortops.converter.passes.simplify import simplify
from ortops.converter.targets import Target
from ortops.kernels import Backend
from ortops.session import InferenceSession

_ONE_TOP_PER_BOTTOM = ("reorg", "permute", "flatten", "convolution", "deconvolution")


def run_layer(
    layer_type: str, /, *inputs: npt.ArrayLike, backend: Backend = "auto", **options: Any
) -> Any:
    """Convert one layer and run it on float32 inputs. Several outputs come as a list.

    Other keywords are those of `layer_model`.
    """
    arrays = [np.asarray(x, np.float32) for x in inputs]
    model = layer_model(layer_type, *(x.shape for x in arrays), **options)
    feeds = {value.name: x for value, x in zip(model.graph.input, arrays, strict=True)}
    results: list[Array] = InferenceSession(model, backend=backend).run(None, feeds)
    return results[0] if len(results) == 1 else results


def layer_model(
    layer_type: str,
    /,
    *shapes: Sequence[int | str],
    blobs: Sequence[npt.ArrayLike] = (),
    top_count: int | None = None,
    target: Target = "onnxruntime",
    opset: int = DEFAULT_OPSET,
    **fields: Any,
) -> onnx.ModelProto:
    """Return a model of one layer: a Caffe type, or a Darknet section such as "[maxpool]".

    `fields` are the layer's own, with a dict for a nested block; `blobs` are its weights.
    """
    file, section = File(b"", "layer"), layer_type.strip("[]")
    net: Net
    if section != layer_type or (section in darknet_layer and section not in caffe_layer):
        net, own = DarknetNet(file), _fields({k: _joined(v) for k, v in fields.items()})
        section = darknet_layer[section].types[0] if section in darknet_layer else section
    elif layer_type.startswith("Python:"):
        net, own = CaffeNet(file), _fields({"python_param": {"param_str": repr(fields)}})
    else:
        block = own_blocks(caffe_layer[layer_type])[0] if layer_type in caffe_layer else "fields"
        net, own = CaffeNet(file), _fields({block: fields})
    if top_count is None:
        each = layer_type.lower() in _ONE_TOP_PER_BOTTOM
        top_count = len(shapes) if each else np.size(fields.get("slice_point", ())) + 1
    net.inputs = {Blob(f"input_{index}"): shape for index, shape in enumerate(shapes)}
    record = Record(section, "layer", file.name, 1, own, list(net.inputs))
    net.outputs = record.outputs = [Blob(f"output_{index}", record) for index in range(top_count)]
    net.layers = [record]
    model, metadata = pipeline.lower(net, blobs={"layer": blobs}, opset=opset)
    simplify(model)
    return pipeline.finish(model, metadata, target)


def _joined(value: Any) -> str:
    return ",".join(str(int(v) if isinstance(v, bool) else v) for v in np.ravel(value).tolist())


def _fields(values: Mapping[str, Any]) -> Fields:
    """Write Python values as a definition would hold them."""
    fields: Fields = {}
    for key, value in values.items():
        for item in (
            value
            if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
            else [value]
        ):
            text = _fields(item) if isinstance(item, Mapping) else str(item)
            fields.setdefault(key, []).append(Entry(text, 1))
    return fields
