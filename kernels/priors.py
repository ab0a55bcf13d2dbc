"""SSD's PriorBox."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortops.kernels.backends import Backend, check_backend

Floats = NDArray[np.float32]


def prior_sizes(
    min_size: ArrayLike, max_size: ArrayLike = (), aspect_ratio: ArrayLike = (), flip: bool = True
) -> tuple[Floats, Floats]:
    """The widths and heights in pixels of one cell's boxes, in SSD's order."""
    smalls, larges = _positive("min_size", min_size), _positive("max_size", max_size)
    if not smalls.size:
        raise ValueError("PriorBox needs a min_size, or a width and a height")
    if larges.size and (larges.size != smalls.size or (larges <= smalls).any()):
        raise ValueError(f"each min_size {smalls} needs one greater max_size, not {larges}")
    ratios = [np.float32(1)]
    for ratio in _positive("aspect_ratio", aspect_ratio):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    roots = np.sqrt([ratio for ratio in ratios if abs(ratio - 1) >= 1e-6], dtype=np.float64)
    boxes = []
    for i, small in enumerate(map(int, smalls)):  # SSD truncates both sizes
        boxes.append((small, small))
        if larges.size:
            boxes.append(((small * int(larges[i])) ** 0.5,) * 2)
        boxes += [(small * root, small / root) for root in roots]
    widths, heights = np.array(boxes, np.float32).T.copy()
    return widths, heights


def prior_box(
    feature_size: ArrayLike,
    image_size: ArrayLike,
    min_size: ArrayLike = (),
    max_size: ArrayLike = (),
    aspect_ratio: ArrayLike = (),
    *,
    flip: bool = True,
    clip: bool = False,
    variance: ArrayLike = 0.1,
    step: ArrayLike | None = None,
    offset: float = 0.5,
    width: ArrayLike = (),
    height: ArrayLike = (),
    offset_w: ArrayLike = (),
    offset_h: ArrayLike = (),
    backend: Backend = "auto",
) -> Floats:
    """Float32 (1, 2, 4 * priors): corners by (row, column, size, offset), then variances."""
    check_backend(backend)
    rows, columns = _size("feature_size", feature_size)
    image = np.array(_size("image_size", image_size)[::-1], np.float32)
    widths, heights = _positive("width", width), _positive("height", height)
    if widths.size != heights.size:
        raise ValueError(f"width {widths} and height {heights} must pair up")
    if not widths.size:
        widths, heights = prior_sizes(min_size, max_size, aspect_ratio, flip)
    xs, ys = _floats("offset_w", offset_w), _floats("offset_h", offset_h)
    if xs.size != ys.size:
        raise ValueError(f"offset_w {xs} and offset_h {ys} must pair up")
    if not xs.size:
        xs = ys = _floats("offset", offset)
    variances = _positive("variance", variance)
    if variances.size not in (1, 4):
        raise ValueError(f"variance needs one value or four, not {variances}")
    steps = _floats("step", 0 if step is None else step)[::-1]
    if steps.size not in (1, 2) or (steps < 0).any():
        raise ValueError(f"step must be one or two numbers, none negative, not {step!r}")
    steps = np.where(steps > 0, steps, image / np.array([columns, rows], np.float32))
    out = np.empty((2, rows, columns, widths.size, xs.size, 4), np.float32)
    for axis, (count, sizes, offsets) in enumerate([(columns, widths, xs), (rows, heights, ys)]):
        centres = (np.arange(count, dtype=np.float32)[:, None, None] + offsets) * steps[axis]
        for corner, sign in [(axis, -0.5), (axis + 2, 0.5)]:
            edges = (centres + sign * sizes[:, None]) / image[axis]
            out[0, ..., corner] = edges[:, None] if axis else edges
    if clip:
        out[0].clip(0, 1, out=out[0])
    out[1] = variances
    return out.reshape(1, 2, -1)


def _floats(name: str, values: ArrayLike) -> Floats:
    array = np.array(values, np.float32).ravel()
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, not {values!r}")
    return array


def _positive(name: str, values: ArrayLike) -> Floats:
    array = _floats(name, values)
    if (array <= 0).any():
        raise ValueError(f"{name} must be positive, not {values!r}")
    return array


def _size(name: str, size: ArrayLike) -> tuple[int, int]:
    array = np.asarray(size)
    if array.shape != (2,) or array.dtype.kind not in "iu" or (array < 1).any():
        raise ValueError(f"{name} must be two positive integers (height, width), not {size!r}")
    return int(array[0]), int(array[1])
