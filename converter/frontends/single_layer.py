"""A definition of one layer, from Python values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.syntax import own_blocks
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.records import Blob, Entry, Fields, Record
from ortops.converter.frontends.common.registry import caffe_layer, darknet_layer
from ortops.converter.frontends.darknet.definition import DarknetDefinition
from ortops.core.files import File
from ortops.core.options import Shape

_ONE_TOP_PER_BOTTOM = ("reorg", "permute", "flatten", "convolution", "deconvolution")


def single_layer(
    layer_type: str, shapes: Sequence[Shape], fields: Mapping[str, Any], top_count: int | None
) -> Definition:
    """The layer, named "layer", is a Caffe type or a Darknet section such as "[maxpool]"."""
    file, kind = File(b"", "definition"), layer_type.strip("[]")
    caffe, darknet = caffe_layer.any_rule(kind), darknet_layer.any_rule(kind)
    net: Definition = CaffeDefinition(file)
    if kind != layer_type or (darknet and not caffe):
        net, kind = DarknetDefinition(file), darknet.types[0] if darknet else kind
        fields = {key: _joined(value) for key, value in fields.items()}
    elif kind.startswith("Python:"):
        fields = {"python_param": {"param_str": repr(fields)}}
    elif fields:
        fields = {own_blocks(caffe)[0] if caffe else "fields": fields}
    net.inputs = {Blob(f"input_{index}"): shape for index, shape in enumerate(shapes)}
    record = Record(kind, "layer", "<layer>", 1, _written(fields), list(net.inputs))
    if top_count is None:
        points = len(record.values("slice_point"))
        top_count = len(shapes) if layer_type.lower() in _ONE_TOP_PER_BOTTOM else points + 1
    net.outputs = record.outputs = [Blob(f"output_{index}", record) for index in range(top_count)]
    net.layers = [record]
    return net


def _joined(value: Any) -> str:
    return ",".join(str(int(v) if isinstance(v, bool) else v) for v in np.ravel(value).tolist())


def _written(values: Mapping[str, Any]) -> Fields:
    """Write Python values as a definition would hold them."""
    fields: Fields = {}
    for key, value in values.items():
        several = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
        for item in value if several else [value]:
            text = _written(item) if isinstance(item, Mapping) else str(item)
            fields.setdefault(key, []).append(Entry(text, 1))
    return fields
