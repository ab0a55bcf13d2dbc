"""Digests by content, for cache keys. What cannot be looked into differs from run to run."""

import dataclasses
import hashlib
import inspect
import marshal
import os
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from ortops.core.files import File

# The layer functions that users have registered, by framework, dialect and type.
plugins: dict[tuple[str, ...], object] = {}

_THIS_RUN = os.urandom(32)


def fingerprint(value: object) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value, set()):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()


def _pieces(value: Any, seen: set[Callable[..., Any]]) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    inner: list[Any] = []
    if value is None or isinstance(value, str | int | float | Enum):
        yield repr(value).encode()
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, Path):
        inner = [File(value, "input").digest()]
    elif isinstance(value, np.ndarray | np.generic):
        inner = [str(value.dtype), value.shape, value.tobytes()]
    elif isinstance(value, Mapping):
        inner = list(value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        inner = list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
    elif (home := _home(value)).partition(".")[0] in ("ortops", "numpy", "builtins", "math"):
        # Versions stand for the code of these, and settings for our own values.
        plain = dataclasses.is_dataclass(value) and not isinstance(value, type)
        inner = [home, vars(value) if plain else getattr(value, "__name__", None)]
        if inspect.isfunction(value) and value not in seen:
            seen.add(value)
            inner.append(inspect.getclosurevars(value).nonlocals)
    elif inspect.ismodule(value) and (file := getattr(value, "__file__", None)):
        inner = [Path(file)]
    elif inspect.isfunction(value):
        if value not in seen:
            seen.add(value)
            inner = [marshal.dumps(value.__code__, 2), value.__defaults__, value.__kwdefaults__]
            inner += [repr(value.__annotations__), *inspect.getclosurevars(value)[:2]]
            source = Path(value.__code__.co_filename)
            inner.append(source if source.is_file() else _THIS_RUN)
    else:
        yield _THIS_RUN + b"%d" % id(value)
    yield b"%d" % len(inner)
    for item in inner:
        yield from _pieces(item, seen)


def _home(value: Any) -> str:
    """The module that defines a value's code; `functools.wraps` does not disguise it."""
    if inspect.isfunction(value):
        return str(value.__globals__.get("__name__"))
    if inspect.ismodule(value):
        return value.__name__
    return str((value if isinstance(value, type) else type(value)).__module__)
