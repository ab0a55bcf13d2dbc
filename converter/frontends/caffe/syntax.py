"""Read a layer's fields, and bring the V0 and V1 syntax to the current one."""

import re

from ortops.converter.frontends.common.records import Entry, Fields
from ortops.converter.frontends.common.registry import Rule

# V1 names its types in capitals with underscores; these differ by more than that.
_V1_TYPES = {"SOFTMAX_LOSS": "SoftmaxWithLoss"}

_V0_TYPES = {
    "conv": "Convolution",
    "images": "ImageData",
    "pool": "Pooling",
    "softmax_loss": "SoftmaxWithLoss",
}
_V0_KEYS = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
}
_V0_BLOCKS = {"innerproduct": "inner_product", "imagedata": "image_data"}
_V0_COMMON = ("name", "blobs", "blobs_lr", "weight_decay")


def text(fields: Fields, key: str) -> str:
    """Return a field's first value, or "" if it has none."""
    return next(iter(texts(fields, key)), "")


def texts(fields: Fields, key: str) -> list[str]:
    return [entry.value for entry in fields.get(key, []) if isinstance(entry.value, str)]


def blocks(fields: Fields, key: str) -> list[Fields]:
    return [entry.value for entry in fields.get(key, []) if isinstance(entry.value, dict)]


def own_blocks(rule: Rule) -> tuple[str, ...]:
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", rule.types[0]).lower()
    return rule.blocks or (f"{snake}_param", f"{rule.types[0].lower()}_param")


def upgrade(layers: list[tuple[Fields, int]]) -> list[tuple[Fields, int]]:
    """Upgrade the contents of `layers { ... }` blocks, each given with its line."""
    upgraded: list[tuple[Fields, int]] = []
    padding: dict[str, Fields] = {}
    for fields, line in layers:
        fields = dict(fields)
        if inner := blocks(fields, "layer"):
            del fields["layer"]
            if text(inner[0], "type") == "padding":  # it belongs to the layer that reads it
                padding[text(fields, "top")] = fields | inner[0]
                continue
            flat = dict(inner[0])
            if padded := padding.get(text(fields, "bottom")):
                fields["bottom"], flat["pad"] = padded.get("bottom", []), padded.get("pad", [])
            fields |= _from_v0({key: entries for key, entries in flat.items() if entries}, line)
        else:
            kind = text(fields, "type")
            words = kind.title().replace("_", "") if kind.isupper() else kind
            fields["type"] = [Entry(_V1_TYPES.get(kind, words), line)]
            names = fields.get("param", [])
            fields["param"] = [
                Entry({"name": [e]}, line) if isinstance(e.value, str) else e for e in names
            ]
        upgraded.append((fields, line))
    return upgraded


def _from_v0(flat: Fields, line: int) -> Fields:
    kind = text(flat, "type")
    kind = _V0_TYPES.get(kind, kind.title().replace("_", ""))
    own = {_V0_KEYS.get(k, k): v for k, v in flat.items() if k not in (*_V0_COMMON, "type")}
    block = _V0_BLOCKS.get(kind.lower(), kind.lower())
    fields = {key: entries for key, entries in flat.items() if key in _V0_COMMON}
    return fields | {"type": [Entry(kind, line)], f"{block}_param": [Entry(own, line)]}
