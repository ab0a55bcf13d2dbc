"""The rule by which a detector's boxes and scores become detections."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Overlap:
    """When a kept box suppresses a lesser one."""

    iou_threshold: float
    eta: float = 1.0  # shrinks the threshold after each kept box, while it is above 0.5
    distance_power: float | None = None  # subtracts (distance² / diagonal²) ** this from the IoU
    inclusive: bool = False  # boxes are in pixels, and cover both of their end pixels
    over: Literal["union", "smaller", "kept"] = "union"  # the area that divides the intersection

    @property
    def is_adaptive(self) -> bool:
        return self.eta < 1 and self.iou_threshold > 0.5

    @property
    def is_plain(self) -> bool:
        """Whether ONNX's NonMaxSuppression computes it."""
        return not self.is_adaptive and self.distance_power is None and self.over == "union"


@dataclass(frozen=True, kw_only=True)
class Suppression(Overlap):
    """Threshold, keep `top_k`, suppress within each class, then keep `keep_top_k`."""

    score_threshold: float  # a candidate's score is above this
    top_k: int | None = None  # the most candidates of one class
    keep_top_k: int | None = None  # the most detections in one picture
    background: int | None = None  # a column of the scores that gives no detections
    first_label: int = 0  # the label of column 0
    across_classes: bool = False  # a box competes with all others, in its best class alone
    clips: bool = False  # the corners are cut to the picture after suppression
