"""Seeded input, for whatever has to run a model without the user's data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt


def seeded_input(
    shape: Sequence[object],
    dtype: npt.DTypeLike,
    preprocess: Mapping[str, Any],
    *,
    seed: int = 0,
    side: int = 416,
    tile: int = 0,
) -> npt.NDArray[Any]:
    """Return noise in the range that a picture would have, or else from 0 to 1.

    A symbolic batch is 1, and other symbols are the definition's size or else `side`. With `tile`,
    the picture is squares of pure colours, which are harsher on a net than any photograph.
    """
    raw = np.dtype(dtype) == np.uint8
    usual = [1, *[side] * len(shape)]
    if len(shape) == 4 and not raw:
        usual[2:] = preprocess.get("size") or usual[2:]
    sizes = [size if isinstance(size, int) else usual[axis] for axis, size in enumerate(shape)]
    values = np.random.default_rng(seed).random(sizes, np.float32)
    if len(sizes) != 4:  # it may hold indices
        return np.asarray(values, dtype)
    for axis in ((1, 2) if raw else (2, 3)) if tile else ():
        values = values.round().take(np.arange(sizes[axis]) // tile, axis)
    values *= 255
    if not raw:
        values = (values - np.mean(preprocess.get("mean", 0))) * np.mean(preprocess.get("scale", 1))
    return np.asarray(values, dtype)
