"""Settle the shape of each input: the caller's, or else the definition's."""

import shlex
from collections.abc import Mapping
from numbers import Integral

from ortops.converter.frontends.common.records import Blob
from ortops.core.options import InputShapes, Shape
from ortops.errors import ConversionError, suggestion


def resolve_shapes(
    file: str, names: list[str], wanted: Mapping[Blob, Shape | None], given: InputShapes | None
) -> dict[Blob, Shape]:
    """`names` are those of all inputs. A bare shape is that of the first."""
    if given is not None and not isinstance(given, Mapping):
        given = {names[0] if names else "": given}
    for name in given or {}:
        if name not in names:
            raise ConversionError(
                f"{file}: no input is named {name!r}; the inputs are {names}."
                + suggestion(name, names)
            )
    shapes: dict[Blob, Shape] = {}
    for blob, default in wanted.items():
        shape = (given or {}).get(blob.name, default)
        if shape is None:
            raise ConversionError(
                f"{file}: it declares no shape for the input {blob.name!r}; "
                + ask_for_shape(blob.name)
            )
        if not all(map(_is_size, shape)):
            raise ConversionError(
                f"{file}: the input {blob.name!r} cannot have the shape {shape!r}; "
                "each size is a positive number or a name, such as 'N'"
            )
        shapes[blob] = [size if isinstance(size, str) else int(size) for size in shape]
    return shapes


def _is_size(size: object) -> bool:
    if isinstance(size, str):
        return size.isidentifier()
    return isinstance(size, Integral) and 0 < int(size) < 2**31


def ask_for_shape(name: str, known: Shape = (1, 3, "H", "W")) -> str:
    """Word the option that gives a shape, ready to paste, with a usual size for each open one."""
    sizes = [n if isinstance(n, int) else 224 if axis else 1 for axis, n in enumerate(known)]
    flag = shlex.quote(f"{name}:{','.join(map(str, sizes))}")
    keyword = {name: sizes}
    return f"give the one it was trained at, as in --input-shape {flag} or input_shapes={keyword}"
