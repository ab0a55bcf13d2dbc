"""Inputs to try a model on: the user's pictures or arrays, or else generated ones."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.conversion import Conversion, count_flops
from ortops.converter.graph import Array
from ortops.converter.graph.rewriting import constant
from ortops.converter.passes.deploy.feeding import picture_feeder
from ortops.converter.passes.deploy.preprocess import picture_input
from ortops.converter.passes.precision.backbone import is_learned
from ortops.converter.passes.precision.running import Feeds
from ortops.core.files import File
from ortops.core.options import Options, is_picture
from ortops.core.samples import seeded_input
from ortops.errors import ConversionError

_ARRAYS = (".npy", ".npz")
_GENERATED_SIDE = 256
_FLOPS_A_WEIGHT = 1000  # a guess, for symbolic sizes
_MOST_BYTES = 2**28


class Samples:
    """Reads each sample when it is needed, since photographs are large."""

    def __init__(self, conversion: Conversion, options: Options) -> None:
        self.graph, self.settings = conversion.model.graph, conversion.preprocess
        self.order = np.s_[:: -1 if self.settings["picture"] == "bgr" else 1]  # of given pixels
        self.items = self._generated() if options.calibration is None else options.calibration
        if not self.items:
            raise ConversionError("calibration is empty; give a few typical pictures")
        # Large nets are shown fewer samples, so that converting takes seconds.
        nodes = list(filter(is_learned, self.graph))
        self.flops = count_flops(nodes) or _FLOPS_A_WEIGHT * sum(map(_weights, nodes)) or 1
        self.items = _spaced(self.items, self.affordable(2e12, least=16, most=128))
        paths = (item for item in self.items if isinstance(item, Path))
        conversion.files += [
            File(path, f"calibration sample {n}") for n, path in enumerate(paths, 1)
        ]

    def affordable(self, flops: float, *, least: int, most: int) -> int:
        """Return how many runs of the net come to this much arithmetic."""
        return min(max(int(flops / self.flops), least), most)

    def _generated(self) -> tuple[Feeds, ...]:
        def noise(x: ir.Value, tile: int) -> Array:
            assert x.shape is not None and x.dtype is not None
            dtype = x.dtype.numpy()
            return seeded_input(
                list(x.shape), dtype, self.settings, side=_GENERATED_SIDE, tile=tile
            )

        return tuple({str(x.name): noise(x, tile) for x in self.graph.inputs} for tile in (4, 32))

    def __iter__(self) -> Iterator[Feeds]:
        return map(self._feeds, self.items)

    def for_comparing(self) -> list[Feeds]:
        """Return those to measure drift on. They stay in memory, so large ones are fewer."""
        kept, held = [], 0
        for item in _spaced(self.items, self.affordable(3e11, least=6, most=48)):
            kept.append(self._feeds(item))
            if (held := held + sum(x.nbytes for x in kept[-1].values())) > _MOST_BYTES:
                break
        return kept

    def _feeds(self, item: Any) -> Feeds:
        from ortops.core.pictures import as_fed  # Pillow is slow to import

        if isinstance(item, Path) and item.suffix.lower() in _ARRAYS:
            item = _read_arrays(item)
        elif isinstance(item, Path | bytes):
            item = _read_pixels(item)[..., self.order]
        if not isinstance(item, Mapping):
            if len(self.graph.inputs) > 1:
                names = ", ".join(repr(x.name) for x in self.graph.inputs)
                raise ConversionError(f"each calibration sample must map {names} to arrays")
            if is_picture(item := np.asarray(item)):
                rgb = item[..., self.order]
                item = (
                    as_fed(rgb, self.settings) if self.settings["in_graph"] else self._feeder(rgb)
                )
            item = {self.graph.inputs[0].name: item}
        return {str(x.name): _fitted(item.get(x.name), x) for x in self.graph.inputs}

    @cached_property
    def _feeder(self) -> Callable[[Array], Array]:
        shape = picture_input(self.graph).shape or ()
        return picture_feeder([d if isinstance(d, int) else str(d) for d in shape], self.settings)


def _spaced(items: tuple[Any, ...], most: int) -> tuple[Any, ...]:
    count = min(most, len(items))
    return tuple(items[index * len(items) // count] for index in range(count))


def _weights(node: ir.Node) -> int:
    return np.asarray(constant(node.inputs[1])).size


def _sizes(x: ir.Value) -> list[int]:
    return [
        size if isinstance(size, int) else _GENERATED_SIDE if axis else 1
        for axis, size in enumerate(x.shape or ())
    ]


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
