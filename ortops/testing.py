"""Run one layer in a real session, to test an op in isolation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from ortops.converter import Array, Options, finish, lower, single_layer
from ortops.core.options import DEFAULT_OPSET, Target
from ortops.kernels import Backend
from ortops.session import InferenceSession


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
    dialect: str | None = None,
    target: Target = "onnxruntime",
    opset: int = DEFAULT_OPSET,
    **fields: Any,
) -> onnx.ModelProto:
    """Return a model of one layer: a Caffe type, or a Darknet section such as "[maxpool]".

    `fields` are the layer's own, with a dict for a nested block; `blobs` are its weights.
    """
    options = Options.of(blobs={"layer": blobs}, dialect=dialect, target=target, opset=opset)
    return finish(lower(single_layer(layer_type, shapes, fields, top_count), options), options)
