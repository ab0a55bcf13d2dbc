"""Read field values as Caffe does, and the small messages that several layers share."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from google.protobuf import text_format

from ortops.converter.frontends.common.parameters import Binder
from ortops.converter.frontends.common.records import Entry, Fields
from ortops.converter.frontends.common.weights import Default
from ortops.converter.graph import Array, current
from ortops.errors import ConversionError, suggestion


class CaffeBinder(Binder):
    def bind(
        self, function: Callable[..., Any], fields: Fields, ignored: Collection[str] = ()
    ) -> dict[str, Any]:
        """A function takes the field `lambda` as `lambda_`."""
        renamed = {key + "_" * (key == "lambda"): entries for key, entries in fields.items()}
        return super().bind(function, renamed, ignored)

    def single(self, key: str, entries: list[Entry]) -> Entry:
        if any(entry.value != entries[0].value for entry in entries[1:]):
            raise ValueError(f"it is given again on line {entries[1].line}; keep one")
        return entries[0]

    def items(self, kind: Any, entries: list[Entry]) -> list[Entry]:
        return entries

    def unknown(self, key: str, line: int, hint: str) -> None:
        text = f"the field {key!r} is unknown and may change the result.{hint}"
        self.problems.append(self.record.says(text, line))

    def scalar(self, kind: Any, entry: Entry) -> Any:
        if isinstance(entry.value, dict):
            return self._message(kind, entry.value)
        if dataclasses.is_dataclass(kind):
            raise ValueError(f"it needs a block in braces, not {entry.value!r}")
        if kind is Any:
            for guess in (int, float, bool):
                with contextlib.suppress(ValueError):
                    return self.scalar(guess, entry)
            return entry.value
        if issubclass(kind, Enum):
            return _member(kind, entry.value)
        if kind is int:
            if abs(integer := text_format.ParseInteger(entry.value, True, True)) >= 2**32:
                raise ValueError(f"{integer} is out of range")
            return integer
        if kind is float:
            if math.isnan(number := text_format.ParseFloat(entry.value)):
                raise ValueError("it is not a number")
            return number
        return text_format.ParseBool(entry.value) if kind is bool else entry.value

    def _message(self, kind: Any, fields: Fields) -> Any:
        if kind is Any:
            return {key: self.read(key, Any, entries) for key, entries in fields.items()}
        if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
            raise ValueError("it needs a value, not a block")
        return kind(**self.bind(kind, fields))


def _member(kind: type[Enum], text: str) -> Enum:
    for member in kind:
        if text in (member.name, str(member.value)):
            return member
    names = list(kind.__members__)
    raise ValueError(f"{text!r} is not one of {', '.join(names)}.{suggestion(text, names)}")


@dataclass(frozen=True)
class BlobShape:
    dim: Sequence[int] = ()


@dataclass(frozen=True)
class Filler:
    type: str = "constant"
    value: float = 0.0
    min: float = 0.0
    max: float = 1.0
    mean: float = 0.0
    std: float = 1.0
    sparse: int = -1
    variance_norm: str = "FAN_IN"
    alpha: float = 0.0  # happynear's and Intel's settings for "msra"
    scale: float = 1.0
    file: str = ""  # where the spatial transformers' fork finds its first values
    diag_val: Sequence[float] = ()  # for FlowNet's "diagonal"

    def fill(self, shape: tuple[int, ...]) -> Array:
        current().reserve(*shape)
        if self.type == "constant":
            return np.full(shape, self.value, np.float32)
        if self.type == "diagonal" and len(shape) == 4:
            gains = np.array([*self.diag_val, *[1] * shape[0]][: shape[0]], np.float32)
            matrix = np.eye(*shape[:2], dtype=np.float32) * gains[:, None] / math.prod(shape[2:])
            return np.tile(matrix[:, :, None, None], shape[2:])
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ConversionError(f"the {self.type} filler needs a square kernel")
        half = math.ceil(shape[3] / 2)
        ramp = 1 - abs(np.arange(shape[3]) / half - (shape[3] - 1) / (2 * half))
        return np.tile(np.outer(ramp, ramp).astype(np.float32), (*shape[:2], 1, 1))


def filled(filler: Filler | None) -> Default | None:
    """Let a filler stand in for missing weights, if it is written out and is not random."""
    return filler.fill if filler and filler.type in ("constant", "bilinear", "diagonal") else None


def bias_filled(filler: Filler | None) -> Default | None:
    """A bias beside known weights defaults to zero, as in Caffe."""
    return filled(filler or Filler())
