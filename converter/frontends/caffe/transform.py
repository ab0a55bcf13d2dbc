"""What a data layer says about the pictures that it feeds, as settings of `Preprocess`."""

from enum import Enum
from typing import Any

from ortops.converter.frontends.caffe.messages import CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks
from ortops.converter.frontends.common.records import Entry, Fields, Record

_Resize = Enum("_Resize", "WARP FIT_SMALL_SIZE FIT_LARGE_SIZE_AND_PAD")
_Border = Enum("_Border", "CONSTANT MIRRORED REPEAT_NEAREST")
_Filter = Enum("_Filter", "LINEAR AREA NEAREST CUBIC LANCZOS4")

# These read pictures themselves, so a missing mean is a mean of 0. Others are handed ready arrays.
_READERS = ("data", "imagedata", "annotateddata", "windowdata")
_UNDERSTOOD = """
    crop_h crop_height crop_size crop_w crop_width force_color force_gray mean_file mean_value
    resize_param scale
"""
_AUGMENTATION = """
    distort_param emit_constraint expand_param fix_crop max_distort mirror more_fix_crop
    multi_scale noise_param scale_ratios
"""


def picture_settings(record: Record) -> dict[str, Any]:
    """Without "mean" or "mean_file" the feeding is unknown, and "unclear" may say why."""
    transform = next(iter(blocks(record.fields, "transform_param")), {})
    if strange := sorted(transform.keys() - {*_UNDERSTOOD.split(), *_AUGMENTATION.split()}):
        return {"unclear": f"its transform_param has a fork's field {strange[0]!r}"}
    # Older files keep these fields in the layer's own block, such as data_param.
    own = (block for key in record.fields for block in blocks(record.fields, key))
    fields: Fields = {key: entries for block in own for key, entries in block.items()} | transform
    resize = next(iter(blocks(transform, "resize_param")), {})

    def read(source: Fields, kind: Any, *keys: str) -> Any:
        entries: list[Entry] = next((source[key] for key in keys if key in source), [])
        return CaffeBinder(record).read(keys[0], kind, entries) if entries else None

    settings: dict[str, Any] = {}
    mean, scale = read(fields, list[float], "mean_value"), read(fields, list[float], "scale")
    if mean_file := read(fields, str, "mean_file"):
        settings["mean_file"] = mean_file
    elif mean or scale or record.type.lower().replace("_", "") in _READERS:
        settings["mean"] = mean or 0
    if scale:
        settings["scale"] = scale[0] if len(scale) == 1 else scale

    sides = ("height", "width")
    crop = [read(fields, int, "crop_size", f"crop_{s[0]}", f"crop_{s}") for s in sides]
    stored = [read(resize, int, s) or read(fields, int, f"new_{s}", s) for s in sides]
    if all(crop) and all(stored):
        settings["central_fraction"] = [min(1, a / b) for a, b in zip(crop, stored, strict=True)]
    elif all(crop) and mean_file:  # the mean has the size of the stored pictures
        settings["crops_mean"] = crop

    mode = read(resize, _Resize, "resize_mode")
    if mode is _Resize.FIT_SMALL_SIZE:
        settings |= {"resize": "crop"} if all(crop) else {"resize": "cover", "size": stored}
    elif mode is _Resize.FIT_LARGE_SIZE_AND_PAD:
        border = {_Border.MIRRORED: "reflect", _Border.REPEAT_NEAREST: "edge"}
        fill = border.get(read(resize, _Border, "pad_mode")) or read(
            resize, list[float], "pad_value"
        )
        settings |= {"resize": "letterbox", "fill": fill or 0}
    filters = read(resize, list[_Filter], "interp_mode")
    if filters and _Filter.LINEAR not in filters:  # of several, Caffe takes one at random
        settings["interpolation"] = filters[0].name.lower()
    return settings
