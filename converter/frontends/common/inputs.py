"""Settle the shape of each input: the caller's, or else the definition's."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import TypeAlias

from ortops.converter.frontends.common.net import Net
from ortops.converter.frontends.common.records import Blob, Shape
from ortops.errors import ConversionError, suggestion

InputShapes: TypeAlias = Mapping[str, Shape] | Shape


def resolve_shapes(
    net: Net, given: InputShapes | None, used: Collection[Blob]
) -> dict[Blob, Shape]:
    """Return the used inputs with their shapes. A bare shape is that of the first input."""
    names = [blob.name for blob in net.inputs]
    if given is not None and not isinstance(given, Mapping):
        given = {names[0] if names else "": given}
    for name in given or {}:
        if name not in names:
            raise ConversionError(
                f"{net.file.name}: no input is named {name!r}; the inputs are {names}."
                + suggestion(name, names)
            )
    shapes: dict[Blob, Shape] = {}
    for blob, default in net.inputs.items():
        if blob not in used:
            continue
        shape = (given or {}).get(blob.name, default)
        if shape is None:
            raise ConversionError(
                f"{net.file.name}: it declares no shape for the input {blob.name!r}; "
                "give one with input_shapes= or --input-shape"
            )
        if isinstance(shape, str) or not all(map(_is_size, shape)):
            raise ConversionError(
                f"{net.file.name}: the input {blob.name!r} cannot have the shape {shape!r}; "
                "each size is a positive number or a name, such as 'N'"
            )
        shapes[blob] = [size if isinstance(size, str) else int(size) for size in shape]
    return shapes


def _is_size(size: object) -> bool:
    if isinstance(size, str):
        return size.isidentifier()
    return isinstance(size, Integral) and 0 < int(size) < 2**31
