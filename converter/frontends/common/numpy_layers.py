"""Let a NumPy function stand for a layer. It runs inside the session, as a Python op."""

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ortops import ops
from ortops.converter.frontends.blocks.custom import python_node
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

_TRIAL_SIZE = 32


def numpy_layer(function: Callable[..., Any] | None = None, *, outputs: int = 1) -> Any:
    """Wrap a function of arrays so that `caffe_layer` or `darknet_layer` can register it.

    Its positional arguments are the inputs, and its keyword-only ones the layer's fields. It is
    called once at conversion, on ones, to learn the shapes that it gives.
    """
    if function is None:
        return functools.partial(numpy_layer, outputs=outputs)
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        raise TypeError(f"{function.__name__} must name each of its inputs")
    name, inputs = function.__name__, kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
    # Registered now, not at conversion, so that loading the plugin suffices to run a stored file.
    domain = ops.python_op(name, function, inputs, outputs)

    @functools.wraps(function)
    def lower(*tensors: Tensor, **fields: Any) -> list[Tensor]:
        trial = function(*(_trial_input(x) for x in tensors), **fields)
        results = trial if isinstance(trial, list | tuple) else [trial]
        if len(results) != outputs:
            raise ConversionError(f"{name} gives {len(results)} arrays; say outputs={len(results)}")
        shapes = [_known_sizes(np.shape(result), tensors) for result in results]
        return python_node(name, tensors, {"params": json.dumps(fields)}, shapes, domain)

    return lower


def _trial_input(x: Tensor) -> Any:
    sizes = [size or (_TRIAL_SIZE if axis else 1) for axis, size in enumerate(x.sizes)]
    return np.ones(sizes, np.float32)


def _known_sizes(trial: Sequence[int], inputs: Sequence[Tensor]) -> list[int | None]:
    """With symbolic inputs a trial proves little; only the channels are held to it."""
    if all(None not in x.sizes for x in inputs):
        return list(trial)
    channels_known = all(None not in x.sizes[1:2] for x in inputs)
    return [size if axis == 1 and channels_known else None for axis, size in enumerate(trial)]
