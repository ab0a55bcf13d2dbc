"""How pictures are prepared for a net."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from ortops.core.files import Source
from ortops.errors import ConversionError

_CHOICES: dict[str, tuple[Any, ...]] = {
    "resize": ("stretch", "letterbox", "crop", "cover"),
    "interpolation": ("linear", "cubic", "nearest"),
    "channels": ("rgb", "bgr"),
    "picture": ("rgb", "bgr"),
    "align_corners": (True, False),
    "in_graph": (True, False),
}


@dataclass(frozen=True)
class Preprocess:
    """The net is fed (resized picture - mean) * scale. None stands for the definition's way."""

    resize: Literal["stretch", "letterbox", "crop", "cover"] | None = None
    channels: Literal["rgb", "bgr"] | None = None  # the order that the net was trained on
    mean: float | Sequence[float] | npt.NDArray[Any] | Source | None = None  # in the net's order
    scale: float | Sequence[float] | None = None
    size: Sequence[int] | None = None  # (height, width), for a net whose size is symbolic
    align_corners: bool | None = None
    picture: Literal["rgb", "bgr"] | None = None  # the order that callers feed
    in_graph: bool = True  # False only records the rest, for `ortops run` and for calibration
    central_fraction: float | Sequence[float] | None = None  # of the resized height and width
    fill: float | Sequence[float] | Literal["edge", "reflect"] | None = None  # of a letterbox
    interpolation: Literal["linear", "cubic", "nearest"] | None = None
    picture_size: Sequence[int] | None = None  # (height, width), if callers feed only one

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            object.__setattr__(self, name, _checked(name, value))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def _checked(name: str, value: Any) -> Any:
    """Bring a setting to plain data, or to a Path or bytes for a mean file."""
    if choices := _CHOICES.get(name):
        if np.ndim(value) or value not in choices:
            listed = ", ".join(map(str, choices))
            raise ConversionError(f"{name} must be one of {listed}, not {value!r}")
        return choices[choices.index(value)]
    if name == "mean" and isinstance(value, str | os.PathLike | bytes):
        return value if isinstance(value, bytes) else Path(value)
    if name == "fill" and isinstance(value, str) and value in ("edge", "reflect"):
        return value
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or not values.size or not np.isfinite(values).all():
        raise ConversionError(f"{name} must hold finite numbers")
    if name in ("size", "picture_size"):
        if values.shape != (2,) or values.min() < 1 or (values % 1).any():
            raise ConversionError(f"{name} must be a positive height and width, not {value}")
        values = values.astype(int)
    if name == "central_fraction" and (values.size > 2 or values.min() < 0.1 or values.max() > 1):
        raise ConversionError(f"{name} must be one or two numbers from 0.1 to 1, not {value}")
    return values.tolist()
