"""What a Python op consists of."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

DOMAIN = "ai.ortops"
VERSION = 1

Array = NDArray[Any]
Reply = tuple[object, ...]  # To the extensions: the op's id, then each output's shape and values.


class Op(NamedTuple):
    """One typed signature and its kernel. Types are NumPy's names, or "str".

    `kernel(backend, *inputs, **attributes)` returns one array for each output.
    """

    domain: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, str]
    kernel: Callable[..., tuple[Array, ...]]
