"""The shapes of what data layers give, which a definition states only in part."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ortops.converter.frontends.caffe.messages import BlobShape, CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks, text
from ortops.converter.frontends.caffe.training import is_named_as_label
from ortops.converter.frontends.common.records import Blob, Record
from ortops.core.options import Shape

# What R-CNN's and DeepLab's data layers give beside the picture.
SIDE_SHAPES: dict[str, Shape] = {"im_info": [1, 3], "rois": ["R", 5], "data_dim": [1, 1, 1, 2]}
_PICTURE_READERS = {
    *("BatchNorm", "Concat", "Convolution", "Crop", "Deconvolution", "Eltwise", "Interp"),
    *("Pooling", "Power", "Scale"),
}


def data_settings(record: Record) -> dict[str, Any]:
    """Gather a data layer's fields from its blocks, whose names vary with the layer."""
    binder = CaffeBinder(record)
    own = [block for key in record.fields for block in blocks(record.fields, key)]
    own += [inner for block in own for inner in blocks(block, "resize_param")]
    wanted: dict[str, Any] = dict.fromkeys(["channels", "crop_size", "height", "width"], int)
    wanted |= dict.fromkeys(["crop_h", "crop_w", "new_height", "new_width", "batch_size"], int)
    wanted |= dict.fromkeys(["crop_height", "crop_width", "crop_size_y", "crop_size_x"], int)
    wanted |= {"new_length": int, "num_segments": int, "modality": str}
    wanted |= {"dim": list[int], "force_gray": bool, "is_color": bool, "resize_mode": str}
    return {
        key: binder.read(key, kind, block[key])
        for block in own
        for key, kind in wanted.items()
        if text(block, key)
    }


def dummy_shapes(record: Record) -> list[Shape]:
    """Return the shape of each top of a DummyData layer, from either of its notations."""
    binder = CaffeBinder(record)
    own = next(iter(blocks(record.fields, "dummy_data_param")), {})
    count = len(record.outputs)
    if "shape" in own:
        shapes = [shape.dim for shape in binder.read("shape", list[BlobShape], own["shape"])]
        return (shapes * count)[:count]
    keys = ("num", "channels", "height", "width")
    columns = (binder.read(key, list[int], own.get(key, [])) * count for key in keys)
    return list[Shape](zip(*columns, strict=False))[:count]


def data_shape(settings: dict[str, Any], stored_channels: int | None) -> Shape:
    """Return the shape of one sample from a data layer, with symbols for what it leaves open."""

    def first(*keys: str) -> int | None:
        return next((settings[key] for key in keys if settings.get(key)), None)

    if dims := settings.get("dim"):  # the OpenCL fork's MemoryData
        return [1, *dims[1:]]
    grey = settings.get("force_gray") or not settings.get("is_color", True)
    planes = [first("channels") or stored_channels or (1 if grey else 3)]
    frames = first("new_length")
    if first("modality", "num_segments"):  # Temporal Segment Networks stack frames as channels
        each = 2 if settings.get("modality", "FLOW") in ("FLOW", "1") else 3
        planes = [each * (frames or 1) * (first("num_segments") or 1)]
    elif frames:  # C3D gives them an axis
        planes.append(frames)
    height, width = first("new_height", "height"), first("new_width", "width")
    if settings.get("resize_mode") in ("FIT_SMALL_SIZE", "2"):  # each picture keeps its ratio
        height = width = None
    return [
        1,
        *planes,
        first("crop_size", "crop_h", "crop_height", "crop_size_y") or height or "H",
        first("crop_size", "crop_w", "crop_width", "crop_size_x") or width or "W",
    ]


def other_shapes(
    picture: Blob, shape: Shape, settings: dict[str, Any], layers: Sequence[Record]
) -> list[Shape]:
    """Return shapes to try if one colour picture does not fit the net."""
    others: list[Shape] = []
    regroups = (
        (record.type == "Reshape" and record.values("dim")[:1] != ["0"])
        or (record.type == "Slice" and "0" in record.values("axis") + record.values("slice_dim"))
        for record in layers
    )
    if settings.get("batch_size", 1) > 1 and any(regroups):
        others.append([settings["batch_size"], *shape[1:]])
    if any(record.type == "Eltwise" and picture in record.inputs for record in layers):
        others.append([1, 1, *shape[2:]])
    for record in layers:
        if record.type == "Slice" and picture in record.inputs:  # it holds several maps
            points = [0, *(int(p) for p in record.values("slice_point") if p.isdecimal())]
            last_parts = (points[-1] - points[-2], 1) if len(points) > 1 else ()
            others += [[1, points[-1] + part, *shape[2:]] for part in last_parts]
    cubes = (len(r.values("kernel_size")) == 3 or r.has("kernel_depth") for r in layers)
    if len(shape) == 4 and any(cubes):
        others += [[1, channels, "D", *shape[2:]] for channels in (shape[1], 1)]
    return others


def is_picture(blob: Blob, layers: Sequence[Record]) -> bool:
    readers = {record.type for record in layers if blob in record.inputs}
    return readers <= _PICTURE_READERS and not is_named_as_label(blob.name)


def with_companions(shapes: Sequence[Shape], count: int) -> Iterator[list[Shape]]:
    """Yield shapes for a picture and those that come with it: in colour or grey, and of its size.

    Where that size is open, each has its own, as the two sizes of super-resolution need.
    """
    for batch, channels, *sizes in shapes:
        for first, other in dict.fromkeys([(channels, channels), (channels, 1), (1, 1)]):
            own = (
                [s if isinstance(s, int) else f"{s}{n + 2}" for s in sizes] for n in range(count)
            )
            yield [[batch, first, *sizes], *([batch, other, *each] for each in own)]


def usable_shapes(declared: dict[Blob, Shape], layers: Sequence[Record]) -> dict[Blob, Shape]:
    """Make symbols of a training batch and of a dummy size, so the file takes real input."""
    shapes = {blob: list(shape) for blob, shape in declared.items()}
    if not shapes or len(picture := next(iter(shapes.values()))) != 4:
        return dict(declared)
    if picture[1] in (1, 3, 4) and picture[2] == picture[3] and picture[2] in (0, 1):
        picture[2:] = "H", "W"
    batch = picture[0]
    shared = all(len(shape) == 4 and shape[0] == batch for shape in shapes.values())
    if batch != 1 and shared and not any(map(_makes_clips, layers)):
        for shape in shapes.values():
            shape[0] = "N"
    return dict(shapes)


def _makes_clips(record: Record) -> bool:
    """Where a Reshape joins the batch into clips, the batch is frames, and not of any length."""
    dims = record.values("dim") if record.type == "Reshape" else []
    return len(dims) == 5 and dims[0] == "-1"


def region_shapes(
    inputs: Mapping[Blob, Shape | None], layers: Sequence[Record]
) -> dict[Blob, Shape]:
    """Fast R-CNN declares one dummy region, at times without its index, and is then fed many."""
    pools = (record for record in layers if "ROI" in record.type.upper())
    shapes: dict[Blob, Shape] = {}
    for blob in (blob for record in pools for blob in record.inputs[1:2] if blob in inputs):
        declared = tuple(inputs[blob] or ())
        if declared in ((), (1, 1, 1, 5)):
            shapes[blob] = SIDE_SHAPES["rois"]
        elif declared[:2] in ((1, 4), (1, 5)):
            shapes[blob] = [*SIDE_SHAPES["rois"], *declared[2:]]
    return shapes
