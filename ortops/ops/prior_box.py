"""PriorBox: SSD's default boxes for a feature map, as [1, 2, 4 * priors]."""

from __future__ import annotations

from typing import Any

from ortops import kernels
from ortops.ops.op import DOMAIN, Array, Op

CACHE_BYTES = 64 << 20
ENTRY_OVERHEAD = 1024  # Charged for each entry, so that many small ones are bounded too.

Key = tuple[object, ...]


class Cache:
    """Recent results: ONNX Runtime never folds a Python op, so each run asks for them again.

    It empties when it is full. That needs no lock, which a fork could leave held.
    """

    def __init__(self, limit: int) -> None:
        self.arrays: dict[Key, Array] = {}
        self._room = self._limit = limit

    def add(self, key: Key, array: Array) -> None:
        cost = array.nbytes + ENTRY_OVERHEAD
        if cost <= self._limit:
            if cost > self._room:
                self.arrays, self._room = {}, self._limit
            self._room -= cost
            self.arrays[key] = array


cache = Cache(CACHE_BYTES)


def kernel(backend: kernels.Backend, *inputs: Array, clip: int) -> tuple[Array]:
    key = (backend, clip, *[x.tobytes() for x in inputs])
    priors = cache.arrays.get(key)
    if priors is None:
        feature, image, width, height, offset_w, offset_h, step, variance = inputs
        priors = kernels.prior_box(
            _values("feature_size", feature, 2),
            _values("image_size", image, 2),
            width=_values("width", width),
            height=_values("height", height),
            offset_w=_values("offset_w", offset_w),
            offset_h=_values("offset_h", offset_h),
            step=_values("step", step, 2),
            variance=_values("variance", variance, 4),
            clip=bool(clip),
            backend=backend,
        )
        cache.add(key, priors)
    return (priors,)


def _values(name: str, x: Array, count: int | None = None) -> Any:
    if x.size == 0 or count not in (None, x.size):
        raise ValueError(f"PriorBox: {name} needs {count or 'one or more'} values, not {x.size}")
    return tuple(x.ravel().tolist())


OPS = [
    Op(
        DOMAIN,
        "PriorBox",
        ("int64",) * 2 + ("float32",) * 6,
        ("float32",),
        {"clip": "int64"},
        kernel,
    )
]

# The axes are (row, column, size, offset, corner). Each direction fills all four corners, and a
# mask keeps its two.
BODY = """
PriorBox <clip> (feature_size, image_size, width, height, offset_w, offset_h, step, variance)
        => (priors) {
    zero = Constant <value = float {0}> ()
    one = Constant <value = float {1}> ()
    first = Constant <value = int64 {0}> ()
    second = Constant <value = int64 {1}> ()
    as_rows = Constant <value = int64[5] {-1, 1, 1, 1, 1}> ()
    as_columns = Constant <value = int64[5] {1, -1, 1, 1, 1}> ()
    as_sizes = Constant <value = int64[5] {1, 1, -1, 1, 1}> ()
    as_offsets = Constant <value = int64[5] {1, 1, 1, -1, 1}> ()
    halves = Constant <value = float[1, 1, 1, 1, 4] {-0.5, -0.5, 0.5, 0.5}> ()

    map = Cast <to = 1> (feature_size)
    image = Cast <to = 1> (image_size)
    spread = Div (image, map)
    step_given = Greater (step, zero)
    steps = Where (step_given, step, spread)

    map_w = Gather (map, second)
    image_w = Gather (image, second)
    step_w = Gather (steps, second)
    column_list = Range (zero, map_w, one)
    columns = Reshape (column_list, as_columns)
    x_offsets = Reshape (offset_w, as_offsets)
    x_cells = Add (columns, x_offsets)
    x_centres = Mul (x_cells, step_w)
    widths = Reshape (width, as_sizes)
    x_reach = Mul (widths, halves)
    x_pixels = Add (x_centres, x_reach)
    x_edges = Div (x_pixels, image_w)
    x_mask = Constant <value = float[1, 1, 1, 1, 4] {1, 0, 1, 0}> ()
    x = Mul (x_edges, x_mask)

    map_h = Gather (map, first)
    image_h = Gather (image, first)
    step_h = Gather (steps, first)
    row_list = Range (zero, map_h, one)
    rows = Reshape (row_list, as_rows)
    y_offsets = Reshape (offset_h, as_offsets)
    y_cells = Add (rows, y_offsets)
    y_centres = Mul (y_cells, step_h)
    heights = Reshape (height, as_sizes)
    y_reach = Mul (heights, halves)
    y_pixels = Add (y_centres, y_reach)
    y_edges = Div (y_pixels, image_h)
    y_mask = Constant <value = float[1, 1, 1, 1, 4] {0, 1, 0, 1}> ()
    y = Mul (y_edges, y_mask)

    grid = Add (x, y)
    as_boxes = Constant <value = int64[2] {-1, 4}> ()
    boxes = Reshape (grid, as_boxes)
    clipped = Clip (boxes, zero, one)
    clip_flag = Constant <value_int: int = @clip> ()
    clips = Cast <to = 9> (clip_flag)
    corners = Where (clips, clipped, boxes)

    boxes_shape = Shape (boxes)
    variances = Expand (variance, boxes_shape)
    both = Concat <axis = 0> (corners, variances)
    priors_shape = Constant <value = int64[3] {1, 2, -1}> ()
    priors = Reshape (both, priors_shape)
}
"""
