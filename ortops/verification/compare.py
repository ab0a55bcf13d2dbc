"""How far one tensor is from another."""

from dataclasses import dataclass, field

import numpy as np

from ortops.converter import Array

TOLERANCE = 5e-4


@dataclass
class Comparison:
    layer: str
    tensor: str
    shape: list[int]
    reference_shape: list[int]
    error: float | None  # None when the two cannot be lined up
    agrees: bool


@dataclass
class Report:
    reference: str
    comparisons: list[Comparison]
    unused: list[str] = field(default_factory=list)  # recorded names that the model lacks
    known_difference: str | None = None

    @property
    def first_divergence(self) -> Comparison | None:
        return next((item for item in self.comparisons if not item.agrees), None)


def compare(layer: str, tensor: str, got: Array, want: Array, tolerance: float) -> Comparison:
    """The error is the worst difference, relative to each value plus the reference's RMS."""
    shapes, error = (list(got.shape), list(want.shape)), None
    if is_table(got) and want.shape[-1:] == (7,):
        got, want = _in_order(got), _in_order(want)
    # Frameworks differ in axes of length one, and Darknet's buffers are flat.
    if got.size == want.size and (want.ndim == 1 or got.squeeze().shape == want.squeeze().shape):
        got, want = got.ravel().astype(np.float64), want.ravel().astype(np.float64)
        finite = np.isfinite(want)
        if np.array_equal(got[~finite], want[~finite], equal_nan=True):
            got, want = got[finite], want[finite]
            scale = np.abs(want) + np.sqrt(np.sum(want**2) / max(want.size, 1)) + 1e-30
            worst = float(np.max(np.abs(got - want) / scale, initial=0))
            error = worst if np.isfinite(worst) else None
    return Comparison(layer, tensor, *shapes, error, error is not None and error <= tolerance)


def is_table(x: Array) -> bool:
    return x.ndim == 4 and x.shape[:2] == (1, 1) and x.shape[3] == 7


def _in_order(table: Array) -> Array:
    """Detections of nearly equal score may swap places, so sort them by position."""
    rows = table.reshape(-1, 7)
    rows = rows[(rows[:, 1] != -1) | (rows[:, 2] > 0)]  # without those that only fill it up
    order = np.lexsort((rows[:, 3:] @ [1, 1.3, 1.7, 2.3], rows[:, 1], rows[:, 0]))
    return np.take(rows, order, axis=0)
