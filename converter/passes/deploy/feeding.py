"""Prepare pictures for a model that does not hold its preprocessing, with that same graph."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.common.lowering import DEFAULT_OPSET
from ortops.converter.frontends.common.records import Shape
from ortops.converter.graph import Array, Tensor, building, op
from ortops.converter.passes.deploy.preprocess import add_preprocess
from ortops.converter.passes.simplify import simplify
from ortops.converter.targets import new_model
from ortops.core.metadata import Metadata
from ortops.session import InferenceSession


def picture_feeder(shape: Shape, settings: Mapping[str, Any]) -> Callable[[Array], Array]:
    """Return a function from RGB pixels to an input of this shape, repeated over a fixed batch."""
    data = Tensor(
        name="data", shape=ir.Shape([1, *shape[1:]]), type=ir.TensorType(ir.DataType.FLOAT)
    )
    model = new_model(
        ir.Graph([data], [], nodes=[], opset_imports={"": DEFAULT_OPSET}, name="feed")
    )
    with building(model.graph):
        model.graph.outputs.append(op.Identity(data))
    add_preprocess(model, Metadata(preprocess={**settings, "picture": "rgb"}))
    simplify(model)
    session = InferenceSession(ir.to_proto(model))
    name, batch = session.get_inputs()[0].name, shape[0] if isinstance(shape[0], int) else 1
    return lambda pixels: np.repeat(session.run(None, {name: pixels[None]})[0], batch, axis=0)
