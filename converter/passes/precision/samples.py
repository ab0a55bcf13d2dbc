"""Inputs to try a model on: the user's pictures or arrays, or else generated ones."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.common.files import Source
from ortops.converter.graph import Array
from ortops.converter.passes.deploy.preprocess import picture_input
from ortops.converter.passes.precision.trials import Feeds
from ortops.core.metadata import Metadata
from ortops.errors import ConversionError, ConversionWarning

Sample: TypeAlias = Source | Array | Mapping[str, Array]
Calibration: TypeAlias = Sample | Iterable[Sample]

_PICTURES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_ARRAYS = (".npy", ".npz")
_GENERATED_SIDE = 256


class Samples:
    """Reads each sample when it is needed, since photographs are large."""

    def __init__(self, calibration: Calibration, model: ir.Model, metadata: Metadata) -> None:
        self.items, self.graph = list(_listed(calibration)), model.graph
        self.settings = metadata.preprocess
        if not self.items:
            raise ConversionError("calibration is empty; give a few typical pictures")

    def take(self, most: int) -> Iterator[Feeds]:
        """Yield up to this many, evenly spaced."""
        count = min(most, len(self.items))
        for index in range(count):
            yield self._feeds(self.items[index * len(self.items) // count])

    def warn_if_raw(self) -> None:
        """A Caffe definition seldom says how it was fed, and int8 holds only what it was shown."""
        raw = self.settings["mean"] == 0 and self.settings["scale"] == 1
        if raw and "_feeder" in vars(self):
            text = "int8 was calibrated for pixels from 0 to 255; give any mean and scale you apply"
            warnings.warn(ConversionWarning(text), stacklevel=4)

    def _feeds(self, item: Any) -> Feeds:
        if isinstance(item, Path) and item.suffix.lower() in _ARRAYS:
            item = _read_arrays(item)
        elif isinstance(item, Path | bytes):
            item = _read_pixels(item)[..., :: -1 if self.settings["picture"] == "bgr" else 1]
        if not isinstance(item, Mapping):
            if len(self.graph.inputs) > 1:
                names = ", ".join(repr(x.name) for x in self.graph.inputs)
                raise ConversionError(f"each calibration sample must map {names} to arrays")
            if _is_pixels(item := np.asarray(item)) and not self.settings["in_graph"]:
                item = self._feeder(item[..., :: -1 if self.settings["picture"] == "bgr" else 1])
            item = {self.graph.inputs[0].name: item}
        return {str(x.name): _fitted(item.get(x.name), x) for x in self.graph.inputs}

    @cached_property
    def _feeder(self) -> Callable[[Array], Array]:
        from ortops.converter.passes.deploy.feeding import picture_feeder

        shape = picture_input(self.graph).shape or ()
        return picture_feeder([d if isinstance(d, int) else str(d) for d in shape], self.settings)


def generated(model: ir.Model, metadata: Metadata) -> Calibration:
    """Return seeded input. Its pictures are tiles of pure colours, harsher than a photograph."""
    random, inputs = np.random.RandomState(0), model.graph.inputs
    sample: list[Any] = []
    if len(inputs) == 1 and (
        metadata.preprocess["in_graph"] or _sizes(inputs[0])[1:-2] in ([1], [3])
    ):
        for side in (4, 32):
            tiles = random.randint(0, 2, (_GENERATED_SIDE // side,) * 2 + (3,), np.uint8) * 255
            sample.append(tiles.repeat(side, axis=0).repeat(side, axis=1))
    else:
        noise = {x.name: random.random_sample(_sizes(x)) for x in inputs}
        # Maps get the range of pixels. Anything else may hold indices, and so stays below 1.
        sample.append({name: x * (255 if x.ndim == 4 else 1) for name, x in noise.items()})
    return sample


def _sizes(x: ir.Value) -> list[int]:
    return [
        size if isinstance(size, int) else _GENERATED_SIDE if axis else 1
        for axis, size in enumerate(x.shape or ())
    ]


def _is_pixels(array: Array) -> bool:
    return array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] == 3


def _listed(calibration: Any) -> Iterator[Any]:
    if isinstance(calibration, str | os.PathLike):
        path = Path(calibration)
        yield from _files_in(path) if path.is_dir() else [path]
    elif isinstance(calibration, np.ndarray) and calibration.ndim > 1:
        yield from calibration if not _is_pixels(calibration) else [calibration]
    elif isinstance(calibration, bytes | Mapping | np.ndarray):
        yield calibration
    elif isinstance(calibration, Iterable):
        for item in calibration:
            yield from [item] if isinstance(item, np.ndarray) else _listed(item)
    else:
        raise ConversionError(
            f"calibration takes paths or arrays, not {type(calibration).__name__}"
        )


def _files_in(folder: Path) -> list[Path]:
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _PICTURES + _ARRAYS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise ConversionError(f"{folder}: this folder holds no pictures to calibrate on")
    return found


def _read_pixels(source: Path | bytes) -> Array:
    from ortops.core.pictures import read_picture

    try:
        return read_picture(source)
    except ValueError as error:
        raise ConversionError(str(error)) from error


def _read_arrays(path: Path) -> Any:
    try:
        stored = np.load(path)
        return stored if isinstance(stored, np.ndarray) else dict(stored)
    except Exception as error:  # NumPy passes on those of zipfile and zlib
        raise ConversionError(f"{path}: cannot read the arrays: {error}") from error


def _fitted(given: Any, x: ir.Value) -> Array:
    """Give an array the input's type, and its batch axis if it has none."""
    assert x.shape is not None and x.dtype is not None
    if given is None:
        raise ConversionError(f"a calibration sample has no array for the input {x.name!r}")
    array = np.asarray(given)
    if array.ndim == len(x.shape) - 1:
        array = array[None]
    if array.ndim and len(array) == 1:
        array = array.repeat(_sizes(x)[0], axis=0)
    fits = array.ndim == len(x.shape) and all(
        own == size for own, size in zip(array.shape, x.shape, strict=True) if isinstance(size, int)
    )
    if not fits or not np.can_cast(array.dtype, x.dtype.numpy(), "same_kind"):
        raise ConversionError(
            f"a calibration sample is {array.dtype} {list(array.shape)}, "
            f"but the input {x.name!r} takes {x.dtype.numpy()} {x.shape}"
        )
    if not np.isfinite(array).all():
        raise ConversionError(f"a calibration sample for {x.name!r} holds NaN or infinity")
    return np.ascontiguousarray(array, x.dtype.numpy())
