"""Classes registered for a layer type. They run inside the session, as Python ops."""

import json
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ortops import ops
from ortops.converter.frontends.blocks.custom import python_node
from ortops.converter.frontends.caffe.messages import CaffeBinder
from ortops.converter.frontends.common.records import Fields, Record
from ortops.converter.frontends.common.registry import Rule
from ortops.converter.graph import Array, Tensor
from ortops.errors import ConversionError

_OP = "OpenCvLayer"

# Ops live as long as the process, so all layers share one, and a node names its own by `id`.
_alive: weakref.WeakValueDictionary[int, "RegisteredLayer"] = weakref.WeakValueDictionary()


class RegisteredLayer:
    """One instance of a registered class."""

    def __init__(self, layer_class: Any, record: Record, blobs: Sequence[Array]) -> None:
        self.record = record
        params = _params(record, {k: v for k, v in record.fields.items() if k.endswith("_param")})
        self.instance = layer_class(params, tuple(blob.copy() for blob in blobs))
        self.input_shapes: list[Any] | None = None
        self.output_shapes: list[tuple[int, ...]] = []
        _alive[id(self)] = self

    @property
    def rule(self) -> Rule:
        return Rule((self.record.type,), self.lower, (), frozenset())

    def lower(self, *inputs: Tensor) -> list[Tensor]:
        shapes: Sequence[Sequence[int | None]]
        if all(None not in x.sizes for x in inputs):
            shapes = self._resize([x.sizes for x in inputs])
        elif self.output_shapes:  # the class takes only numbers; hold it to its last channels
            shapes = [
                [size if axis == 1 else None for axis, size in enumerate(shape)]
                for shape in self.output_shapes
            ]
        else:
            raise ConversionError(
                "a registered class needs inputs whose size does not depend on the data"
            )
        domain = ops.python_op(_OP, _run, len(inputs), len(shapes))
        return python_node(_OP, inputs, {"params": json.dumps({"key": id(self)})}, shapes, domain)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        shapes = self._resize([x.shape for x in inputs])
        outputs = [np.asarray(output) for output in self.instance.forward(inputs)]
        if (given := [output.shape for output in outputs]) != shapes:
            raise ConversionError(
                self.record.says(f"forward gave {given}, but getMemoryShapes {shapes}")
            )
        return outputs

    def _resize(self, shapes: list[Any]) -> list[tuple[int, ...]]:
        """A class may set itself up in `getMemoryShapes`, so it hears of every change."""
        if shapes != self.input_shapes:
            self.input_shapes = None
            answer = self.instance.getMemoryShapes(list(shapes))
            self.output_shapes = [tuple(map(int, shape)) for shape in answer]
            self.input_shapes = shapes
        return self.output_shapes


def _run(*inputs: Array, key: int) -> list[Array]:
    return _alive[key].forward(inputs)


def _params(record: Record, fields: Fields) -> dict[str, Any]:
    """Flatten nested blocks into one dict, with a tuple for a repeated field."""
    params: dict[str, Any] = {}
    for key, entries in fields.items():
        if isinstance(entries[0].value, dict):
            params |= _params(record, entries[0].value)
        else:
            value = CaffeBinder(record).read(key, str if key == "param_str" else Any, entries)
            params[key] = tuple(value) if isinstance(value, list) else value
    return params
