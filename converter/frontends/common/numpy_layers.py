"""Let a NumPy function stand for a layer. It runs inside the session, as a Python op."""

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ortops import ops
from ortops.converter.frontends.blocks.custom import python_node
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

_TRIAL_SIZE = 32
_LAYER_KEY = "(layer)"  # among a node's parameters; no field can have this name

# An op is named after its function, and several plugins may call theirs `forward`. So each op has
# a table of the functions of that name, by the layer type that they were registered for.
_namesakes: dict[tuple[str, int, int], dict[str, Callable[..., Any]]] = {}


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
    table = _namesakes.setdefault((name, inputs, outputs), {})
    # Registered now, not at conversion, so that loading the plugin suffices to run a stored file.
    domain = ops.python_op(name, functools.partial(_dispatch, name, table), inputs, outputs)
    key = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
    shadowed, table[key] = table.get(key), function

    def registered(layer_type: str) -> None:
        nonlocal key
        if "." in key:  # it goes by its first type from now on, and no longer by its file
            del table[key]
            table.update({key: shadowed} if shadowed else {})
            table[key := layer_type.replace(".", " ")] = function

    @functools.wraps(function)
    def lower(*tensors: Tensor, **fields: Any) -> list[Tensor]:
        trial = function(*(_trial_input(x) for x in tensors), **fields)
        results = trial if isinstance(trial, list | tuple) else [trial]
        if len(results) != outputs:
            raise ConversionError(f"{name} gives {len(results)} arrays; say outputs={len(results)}")
        shapes = [_known_sizes(np.shape(result), tensors) for result in results]
        params = json.dumps(fields | {_LAYER_KEY: key})
        return python_node(name, tensors, {"params": params}, shapes, domain)

    vars(lower)["registered"] = registered
    return lower


def _dispatch(
    name: str, table: dict[str, Callable[..., Any]], /, *arrays: Any, **fields: Any
) -> Any:
    key = fields.pop(_LAYER_KEY, None)  # the first release's files have none
    if key is None and len(table) == 1:
        [key] = table
    if key not in table:
        raise ValueError(
            f"the model needs the function {name!r} of the layer {key or '(not recorded)'}, "
            f"but those loaded are for {', '.join(table)}; load its plugin, and no namesake"
        )
    return table[key](*arrays, **fields)


def _trial_input(x: Tensor) -> Any:
    sizes = [size or (_TRIAL_SIZE if axis else 1) for axis, size in enumerate(x.sizes)]
    return np.ones(sizes, np.float32)


def _known_sizes(trial: Sequence[int], inputs: Sequence[Tensor]) -> list[int | None]:
    """With symbolic inputs a trial proves little; only the channels are held to it."""
    if all(None not in x.sizes for x in inputs):
        return list(trial)
    channels_known = all(None not in x.sizes[1:2] for x in inputs)
    return [size if axis == 1 and channels_known else None for axis, size in enumerate(trial)]
