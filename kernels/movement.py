"""Permute, and Reorg, which is a permutation of a view."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortops.kernels.backends import Backend, check_backend


def permute(x: NDArray[Any], order: Sequence[int], *, backend: Backend = "auto") -> NDArray[Any]:
    """Reorder the axes into a new C-contiguous array. Axes left out follow in sequence."""
    check_backend(backend)
    x = np.asarray(x)
    axes = range(x.ndim)
    if len(set(order)) != len(order) or any(axis not in axes for axis in order):
        raise ValueError(f"order must hold distinct axes below {x.ndim}, not {order!r}")
    return x.transpose(*order, *(axis for axis in axes if axis not in order)).copy()


def reorg(
    x: NDArray[Any], stride: int, *, reverse: bool = False, backend: Backend = "auto"
) -> NDArray[Any]:
    """Darknet's shuffle of (N, C, H, W) into (N, C*s*s, H/s, W/s), or its inverse."""
    check_backend(backend)
    x = np.asarray(x)
    if not isinstance(stride, Integral) or stride < 1:
        raise ValueError(f"stride must be a positive integer, not {stride!r}")
    if x.ndim != 4:
        raise ValueError(f"Reorg needs an (N, C, H, W) input, not shape {x.shape}")
    s = int(stride)
    n, c, h, w = x.shape
    if c % (s * s):
        raise ValueError(f"stride {s} needs channels divisible by {s * s}, not shape {x.shape}")
    if reverse:
        moved = x.reshape(n, s, s, c // s**2, h, w).transpose(0, 3, 4, 1, 5, 2)
        return moved.copy().reshape(n, c // s**2, h * s, w * s)
    if h % s or w % s:
        raise ValueError(f"stride {s} must divide the height and width of shape {x.shape}")
    moved = x.reshape(n, c // s**2, h, s, w, s).transpose(0, 3, 5, 1, 2, 4)
    return moved.copy().reshape(n, c * s**2, h // s, w // s)
