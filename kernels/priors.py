"""SSD's PriorBox, with OpenCV's explicit sizes and several centres per cell."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from ortops.kernels import results
from ortops.kernels.backends import Backend, HostJob, check_name, on_host
from ortops.kernels.prior_grid import Floats, Numbers, PriorGrid, fill_with_numpy

if TYPE_CHECKING:
    from pyopencl import CommandQueue
    from pyopencl.array import Array

MAX_VALUES = 2**31 - 1  # Caffe's limit on a blob
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class _Keywords(TypedDict, total=False):
    flip: bool
    clip: bool
    variance: ArrayLike
    step: ArrayLike | None
    offset: float
    width: ArrayLike
    height: ArrayLike
    offset_w: ArrayLike
    offset_h: ArrayLike
    backend: Backend


@overload
def prior_box(
    feature_size: ArrayLike,
    image_size: ArrayLike,
    min_size: ArrayLike = (),
    max_size: ArrayLike = (),
    aspect_ratio: ArrayLike = (),
    **keywords: Unpack[_Keywords],
) -> Floats: ...
@overload
def prior_box(
    feature_size: ArrayLike,
    image_size: ArrayLike,
    min_size: ArrayLike = (),
    max_size: ArrayLike = (),
    aspect_ratio: ArrayLike = (),
    *,
    queue: CommandQueue,
    allocator: Any = None,
    **keywords: Unpack[_Keywords],
) -> Array: ...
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
    queue: CommandQueue | None = None,
    allocator: Any = None,
) -> Floats | Array:
    """Float32 (1, 2, 4 * priors): corners by (row, column, size, offset), then variances.

    `feature_size`, `image_size` and a pair of steps are (height, width); a step of 0 or None is
    image / map. With a PyOpenCL `queue` (and `allocator`), the result stays on its device.
    """
    check_name(backend, resident=queue is not None)
    cells, image = _size("feature_size", feature_size), _size("image_size", image_size)
    boxes = _cell_boxes(
        _numbers("min_size", min_size),
        _numbers("max_size", max_size),
        _numbers("aspect_ratio", aspect_ratio),
        bool(flip),
        (_numbers("width", width), _numbers("height", height)),
        (_numbers("offset_w", offset_w), _numbers("offset_h", offset_h)),
        _numbers("offset", offset),
    )
    priors = PriorGrid(cells, image, _steps(step, cells, image), boxes, _four(variance), bool(clip))
    if 8 * priors.total > MAX_VALUES:
        raise ValueError(
            f"feature_size {cells[::-1]} with {len(boxes)} boxes a cell gives "
            f"{8 * priors.total} values; the limit is {MAX_VALUES}"
        )
    if queue is not None:
        from ortops.kernels.opencl.prior_box import on_device

        return on_device(queue, priors, allocator)
    job, result = _host_job(priors)
    on_host(backend, job)
    return result


def _host_job(priors: PriorGrid) -> tuple[HostJob, Floats]:
    result = results.empty((1, 2, 4 * priors.total), np.float32)

    def with_opencl(queue: CommandQueue) -> None:
        from ortops.kernels.opencl.prior_box import to_host

        to_host(queue, priors, result)

    def warm_up(queue: CommandQueue) -> None:
        _host_job(priors)[0].with_opencl(queue)

    with_numpy = partial(fill_with_numpy, priors, result)
    return HostJob(priors, result.nbytes, with_numpy, with_opencl, warm_up), result


def prior_sizes(
    min_size: ArrayLike, max_size: ArrayLike = (), aspect_ratio: ArrayLike = (), flip: bool = True
) -> tuple[Floats, Floats]:
    """The widths and heights in pixels of one cell's boxes, in SSD's order."""
    smalls, larges = _numbers("min_size", min_size), _numbers("max_size", max_size)
    if not smalls:
        raise ValueError("PriorBox needs a min_size, or else a width and a height")
    if min(smalls) < 1:
        raise ValueError(f"min_size must be at least one pixel, not {smalls}")
    if larges and (len(larges) != len(smalls) or np.less_equal(larges, smalls).any()):
        raise ValueError(f"each min_size of {smalls} needs one greater max_size, not {larges}")
    ratios = [np.float32(1)]
    for ratio in np.array(_positive("aspect_ratio", aspect_ratio), np.float32):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    roots = [math.sqrt(ratio) for ratio in ratios if abs(ratio - 1) >= 1e-6]
    sizes: list[Numbers] = []
    for i, small in enumerate(int(np.float32(size)) for size in smalls):  # SSD truncates
        sizes.append((small, small))
        if larges:
            sizes.append((math.sqrt(small * int(np.float32(larges[i]))),) * 2)
        sizes += [(small * root, small / root) for root in roots]
    widths, heights = np.array(sizes, np.float32).T.copy()
    return widths, heights


@lru_cache(maxsize=256)
def _cell_boxes(
    min_size: Numbers,
    max_size: Numbers,
    aspect_ratio: Numbers,
    flip: bool,
    explicit: tuple[Numbers, Numbers],
    offsets: tuple[Numbers, Numbers],
    offset: Numbers,
) -> tuple[Numbers, ...]:
    sizes = _pairs(
        "width and height", _positive("width", explicit[0]), _positive("height", explicit[1])
    )
    if sizes and (min_size or max_size or aspect_ratio):
        raise ValueError(
            f"width and height {explicit} rule out min_size {min_size}, max_size {max_size} "
            f"and aspect_ratio {aspect_ratio}"
        )
    if len(offset) != 1:
        raise ValueError(
            f"offset must be one number, not {offset}; offset_w and offset_h are lists"
        )
    sizes = sizes or list(zip(*prior_sizes(min_size, max_size, aspect_ratio, flip), strict=True))
    centres = _pairs("offset_w and offset_h", *offsets) or [offset * 2]
    return tuple((*centre, *map(float, size)) for size in sizes for centre in centres)


def _steps(step: ArrayLike | None, cells: tuple[int, int], image: tuple[int, int]) -> Numbers:
    steps = _numbers("step", 0 if step is None else step)
    if len(steps) not in (1, 2) or min(steps) < 0:
        raise ValueError(f"step must be one number or (step_h, step_w), none negative, not {steps}")
    return steps[-1] or image[0] / cells[0], steps[0] or image[1] / cells[1]


def _four(variance: ArrayLike) -> Numbers:
    values = _positive("variance", variance) or (0.1,)
    if len(values) not in (1, 4):
        raise ValueError(f"variance needs one value or four, not {values}")
    return values * (4 // len(values))


def _size(name: str, size: ArrayLike) -> tuple[int, int]:
    """(height, width) as (x, y)."""
    array = np.asarray(size)
    if array.shape != (2,) or array.dtype.kind not in "iu" or min(array.tolist()) < 1:
        raise ValueError(f"{name} must be two positive integers (height, width), not {size!r}")
    return int(array[1]), int(array[0])


def _pairs(names: str, first: Numbers, second: Numbers) -> list[Numbers]:
    if len(first) != len(second):
        raise ValueError(f"{names} must be equally many, not {first} and {second}")
    return list(zip(first, second, strict=True))


def _positive(name: str, values: ArrayLike) -> Numbers:
    numbers = _numbers(name, values)
    if numbers and min(numbers) <= 0:
        raise ValueError(f"{name} must be positive, not {numbers}")
    return numbers


def _numbers(name: str, values: ArrayLike) -> Numbers:
    array = np.asarray(values)
    numbers = tuple(array.ravel().tolist())
    if array.dtype.kind not in "iuf" or not all(abs(n) <= _FLOAT32_MAX for n in numbers):
        raise ValueError(f"{name} must be finite numbers, not {values!r}")
    return numbers
