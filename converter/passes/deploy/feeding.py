"""Prepare pictures for a model that does not hold its preprocessing, with that same graph."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.graph import Array, building, op
from ortops.converter.graph.models import new_input, new_model
from ortops.converter.passes.deploy.preprocess import add_preprocess
from ortops.core.options import DEFAULT_OPSET, Options, Shape
from ortops.core.preprocess import Preprocess


def picture_feeder(
    shape: Shape, known: Mapping[str, Any], given: Preprocess | None = None
) -> Callable[[Array], Array]:
    """Return a function from RGB pixels to an input of this shape, repeated over a fixed batch.

    `given` settings come before the `known` ones, which are a definition's or a file's.
    """
    from ortops.session import InferenceSession, internal_options

    model = new_model("feed", [data := new_input("data", [1, *shape[1:]])], DEFAULT_OPSET)
    with building(model.graph):
        model.graph.outputs.append(op.Identity(data))
    wanted = replace(given or Preprocess(), picture="rgb", in_graph=True)
    add_preprocess(Conversion(model, preprocess=dict(known)), Options(preprocess=wanted))
    session = InferenceSession(ir.to_proto(model), internal_options(threads=1))
    name, batch = session.get_inputs()[0].name, shape[0] if isinstance(shape[0], int) else 1
    return lambda pixels: np.repeat(session.run(None, {name: pixels[None]})[0], batch, axis=0)
