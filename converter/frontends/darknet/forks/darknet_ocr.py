"""chineseocr/darknet-ocr, whose [maxpool] reads stride=2,1 as 2 down and 1 across.

Darknet and OpenCV read the same line as 2, so only the user can tell which is meant.
"""

from collections.abc import Sequence

from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.cfg import word
from ortops.converter.frontends.darknet.layers import spatial
from ortops.converter.graph import Tensor

darknet_ocr = darknet_layer.dialect(
    "darknet_ocr",
    likely=True,
    whole_net=True,
    pictures={"resize": "stretch", "align_corners": False, "mean": 127.5, "scale": 1 / 127.5},
)


def _has_two_strides(clues: Clues) -> str | None:
    stride = word(clues.record, "stride").rstrip(",")
    return f"stride={stride[:20]}" if len(set(stride.split(","))) > 1 else None


@darknet_ocr("maxpool", ignore="strideW strideH", maybe=_has_two_strides)
def maxpool(
    x: Tensor, *, stride: Sequence[Count], size: Count | None = None, padding: Amount | None = None
) -> Tensor:
    down, across = stride[0], stride[:2][-1]
    return spatial.maxpool(x, stride=down, stride_x=across, size=size, padding=padding)
