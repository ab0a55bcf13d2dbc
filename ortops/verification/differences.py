"""Where OpenCV 4 is known to differ from the original frameworks."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from ortops.converter import Record


@dataclass(frozen=True)
class Site:
    """A layer, with the shape of its first input."""

    record: Record
    shape: tuple[int, ...]

    def numbers(self, *keys: str) -> list[float]:
        """Return the values of these fields, with 1 for true and 0 for any other word."""
        texts = (text for key in keys for text in self.record.values(key))
        found = ((re.match(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text), text.lower()) for text in texts)
        return [
            float(number[0]) if number else float(text in ("true", "t")) for number, text in found
        ]

    def number(self, key: str, default: float = 0) -> float:
        return next(iter(self.numbers(key)), default)


def _sets(*keys: str, usual: float = 0) -> Callable[[Site], bool]:
    return lambda site: any(number != usual for number in site.numbers(*keys))


# The layer types, when the difference applies, and what OpenCV does.
KNOWN_DIFFERENCES: tuple[tuple[str, Callable[[Site], object], str], ...] = (
    (
        "convolutional maxpool",
        lambda s: set(s.numbers("stride_x", "stride_y")) - {s.number("stride", 1)},
        "It ignores stride_x and stride_y",
    ),
    ("convolutional maxpool", _sets("antialiasing"), "It ignores antialiasing"),
    (
        "convolutional Deconvolution",
        lambda s: _sets("dilation", usual=1)(s) and s.numbers("size", "kernel_size") != [1],
        "It ignores dilation",
    ),
    (
        "convolutional",
        lambda s: s.record.has("share_index"),
        "It ignores share_index, and so misreads the weights",
    ),
    ("maxpool", _sets("maxpool_depth"), "It ignores maxpool_depth"),
    (
        "maxpool",
        lambda s: (
            not s.record.has("stride") or (not s.record.has("size") and s.number("stride") != 2)
        ),
        "Its size and stride default to 2",
    ),
    ("reorg Reorg", _sets("reverse"), "It ignores reverse"),
    (
        "shortcut",
        lambda s: set(s.record.values("weights_type")) - {"none"},
        "It ignores shortcut weights, and so misreads the weights",
    ),
    ("shortcut", lambda s: len(s.record.inputs) > 2, "It adds only the first source"),
    (
        "softmax",
        lambda s: math.prod(s.shape[2:]) > 1,
        "It normalises along channels, not over the whole map",
    ),
    ("PriorBox", _sets("img_size", "img_h", "img_w"), "It ignores img_size, img_h and img_w"),
    (
        "PriorBox",
        lambda s: any(size % 1 for size in s.numbers("min_size", "max_size")),
        "It does not truncate sizes to whole pixels",
    ),
    ("PriorBox", lambda s: not s.record.has("clip"), "It clips by default"),
    ("DetectionOutput", _sets("eta", usual=1), "It keeps more boxes than eta allows"),
    (
        "DetectionOutput",
        lambda s: len(s.record.inputs) == 5,
        "It gives other rows for RefineDet's five bottoms",
    ),
    (
        "Convolution",
        lambda s: len(pads := s.numbers("pad_h", "pad_w")) == 1 and pads[0],
        "It ignores pad_w or pad_h given alone",
    ),
    (
        "Convolution",
        lambda s: s.number("kernel_size") == 3 and s.shape[1:] == (s.number("group"), 1, 1),
        "It is wrong for a 3x3 depthwise kernel on a 1x1 map",
    ),
    (
        "Pooling",
        lambda s: bool(s.number("pad_h")) != bool(s.number("pad_w")),
        "It keeps the last window on an axis without padding",
    ),
    ("InnerProduct", _sets("transpose"), "It is wrong with transpose"),
    (
        "Scale",
        lambda s: s.number("bias_term") and len(s.record.inputs) == 2,
        "It is wrong for two bottoms with a bias",
    ),
    (
        "LRN",
        lambda s: s.number("k", 1) != 1 or len(s.numbers("local_size", "alpha", "beta")) < 3,
        "It is wrong with k, and with the default parameters",
    ),
    ("MVN", lambda s: s.number("eps") > 1e-9, "It is wrong with a large eps"),
    (
        "Log",
        lambda s: (s.number("base", -1), s.number("scale", 1), s.number("shift")) != (-1, 1, 0),
        "It is wrong with base, scale or shift",
    ),
    ("Axpy", lambda _: True, "It scales the third bottom instead of the second"),
)


def known_difference(site: Site) -> str | None:
    """Name a fault of OpenCV's that this layer brings about."""
    for types, applies, text in KNOWN_DIFFERENCES:
        if site.record.type in types.split() and applies(site):
            return text
    return None
