"""Layers that move values without changing them."""

import itertools
import math
from collections.abc import Sequence

from ortops.converter.frontends.blocks import custom
from ortops.converter.frontends.blocks.convolution import (
    shuffle_channels,
)
from ortops.converter.frontends.caffe.messages import BlobShape
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import (
    BOOL,
    INT64,
    cast,
    concat,
    flatten,
    narrow,
    product,
    reshape,
    split,
    transpose,
)
from ortops.errors import ConversionError


@caffe_layer("Split")
def fan_out(layer: LayerContext, x: Tensor, *, top_count: Count | None = None) -> list[Tensor]:
    if top_count not in (None, layer.top_count):
        raise ConversionError(f"top_count is {top_count}, but it has {layer.top_count} tops")
    return [x] * layer.top_count


@caffe_layer("Flatten")
def flatten_axes(*bottoms: Tensor, axis: int = 1, end_axis: int = -1) -> list[Tensor]:
    if any(x.axis(axis) > x.axis(end_axis) for x in bottoms):
        raise ConversionError(f"axis {axis} lies after end_axis {end_axis}")
    return [flatten(x, x.axis(axis), x.axis(end_axis) + 1) for x in bottoms]


@caffe_layer("Permute")
def permute(*bottoms: Tensor, order: Sequence[Amount] = ()) -> list[Tensor]:
    for x in bottoms:
        if len(set(order)) < len(order) or max(order, default=-1) >= x.rank:
            raise ConversionError(f"order {order} repeats an axis, or names one outside {x.shape}")
    return [transpose(x, *order, *(a for a in range(x.rank) if a not in order)) for x in bottoms]


@caffe_layer("Reorg")
def reorg(
    *bottoms: Tensor,
    stride: Count | None = None,
    reorg_stride: Count | None = None,
    reverse: bool = False,
) -> list[Tensor]:
    if stride and reorg_stride and stride != reorg_stride:
        raise ConversionError(f"stride {stride} and reorg_stride {reorg_stride} disagree")
    return [custom.reorg(x, stride or reorg_stride or 2, reverse) for x in bottoms]


@caffe_layer("Reshape")
def reshape_axes(
    layer: LayerContext, x: Tensor, *, shape: BlobShape, axis: int = 0, num_axes: int = -1
) -> Tensor:
    start = axis if axis >= 0 else x.rank + axis + 1
    stop = x.rank if num_axes == -1 else start + num_axes
    wanted = list(shape.dim)
    copied = [start + place for place, size in enumerate(wanted) if size == 0]
    if not 0 <= start <= stop <= x.rank or max(copied, default=-1) >= x.rank:
        raise ConversionError(f"it names axes that its input {x.shape} lacks")
    if wanted.count(-1) > 1 or min(wanted, default=0) < -1:
        raise ConversionError(f"the shape {wanted} may hold one -1 and no other negative size")
    middle = [x.dims[start + place] if size == 0 else size for place, size in enumerate(wanted)]
    # Copied sizes cancel, so what is left is often known even when they are symbolic.
    replaced = [a for a in range(start, stop) if a not in copied]
    count = product(x.dims[a] for a in replaced)
    if -1 in wanted:
        outside = product(x.dims[a] for a in copied if a >= stop)
        given = math.prod(size for size in wanted if size > 0) * outside
        middle[wanted.index(-1)] = count // given
        if 0 in replaced and wanted[0] > 0:
            layer.ties_size(x, slice(1))
    elif isinstance(count, Tensor):
        layer.ties_size(x, slice(None))
    return reshape(x, [*x.dims[:start], *middle, *x.dims[stop:]])


@caffe_layer("Concat")
def concatenate(
    first: Tensor, *others: Tensor, axis: int = 1, concat_dim: Amount | None = None
) -> Tensor:
    return concat([first, *others], axis if concat_dim is None else concat_dim)


@caffe_layer("Slice")
def slice_axis(
    layer: LayerContext,
    x: Tensor,
    *,
    axis: int = 1,
    slice_dim: Amount | None = None,
    slice_point: Sequence[Count] = (),
) -> Sequence[Tensor]:
    axis = x.axis(axis if slice_dim is None else slice_dim)
    size, parts = x.dims[axis], layer.top_count
    if not slice_point:
        if isinstance(size, int) and size % parts:
            raise ConversionError(f"axis {axis} of {x.shape} does not divide into {parts} tops")
        return split(x, [size // parts] * parts, axis)
    edges: list[Dim] = [0, *slice_point, size]
    lengths = [end - begin for begin, end in itertools.pairwise(edges)]
    if any(isinstance(length, int) and length <= 0 for length in lengths):
        raise ConversionError(
            f"slice_point {slice_point} must rise within axis {axis} of {x.shape}"
        )
    return split(x, lengths, axis)


@caffe_layer("Crop")
def crop(x: Tensor, like: Tensor, *, axis: int = 2, offset: Sequence[Amount] = (0,)) -> Tensor:
    axes = range(x.axis(axis), x.rank)
    if like.rank != x.rank or len(offset) not in (1, len(axes)):
        raise ConversionError(
            f"it needs bottoms of equal rank, and one offset or {len(axes)}; "
            f"it has {x.shape}, {like.shape} and {list(offset)}"
        )
    for cropped, start in zip(axes, itertools.cycle(offset)):
        x = narrow(x, cropped, start, like.dims[cropped])
    return x


@caffe_layer("Tile")
def tile(x: Tensor, *, tiles: Count, axis: int = 1) -> Tensor:
    return op.Tile(x, [tiles if a == x.axis(axis) else 1 for a in range(x.rank)])


@caffe_layer("ShuffleChannel")
def shuffle(x: Tensor, *, group: Count = 1) -> Tensor:
    return shuffle_channels(x, group)


@caffe_layer("BatchReindex")
def batch_reindex(x: Tensor, indices: Tensor) -> Tensor:
    return op.Gather(x, cast(flatten(indices, 0), INT64), axis=0)


@caffe_layer("Filter")
def filter_batch(first: Tensor, second: Tensor, *others: Tensor) -> list[Tensor]:
    bottoms = [first, second, *others]
    selector = bottoms.pop()
    chosen = cast(reshape(selector, selector.dims[:1]), BOOL)
    return [op.Compress(x, chosen, axis=0).shaped([None, *x.sizes[1:]]) for x in bottoms]
