"""How far a model's outputs moved when its precision was lowered."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.passes.precision.backbone import backbone, heads
from ortops.converter.passes.precision.trials import Feeds, Results, run
from ortops.core.metadata import Decoding
from ortops.errors import ConversionError

_CONFIDENT = 0.5  # a detection counts if it scored above this
_SAME_BOX = 0.8  # and is kept if one of its class overlaps it by more than this
_COLLAPSED = 0.3  # noise over signal, at the heads
_FEWEST_TO_JUDGE = 8  # detections; one or two may be lost to a close call in suppression


class Baseline:
    """What a float32 model gives, at its outputs and at its heads, before any decoding."""

    def __init__(self, model: ir.Model, samples: list[Feeds]) -> None:
        self.samples = samples
        self.outputs = [str(value.name) for value in model.graph.outputs]
        self.heads = [str(node.outputs[0].name) for node in heads(backbone(model.graph))]
        self.results = self._run(model)
        raw = [results[name] for results in self.results for name in self.heads]
        # Heads that hardly vary, as on generated input, are judged by their level instead.
        self.signal = max(_rms(list(map(_centred, raw))), 0.02 * _rms(raw))

    def _run(self, model: ir.Model) -> list[Results]:
        return list(run(model, self.samples, list(dict.fromkeys(self.outputs + self.heads))))

    def noise(self, model: ir.Model) -> float:
        """Return the RMS of the change at the heads."""
        return _change(self.results, self._run(model), self.heads)

    def drift(self, model: ir.Model, decoding: Decoding, precision: str) -> dict[str, Any]:
        """Return the figures for each output, or refuse a model whose results have collapsed."""
        results = self._run(model)
        drift: dict[str, Any] = {}
        for name in self.outputs:
            # Rows of detections do not line up, so their error is that of what they are made from.
            names = self.heads if name in decoding.detections else [name]
            size = _rms([before[each] for before in self.results for each in names])
            error = _change(self.results, results, names) / max(size, 1e-30)
            drift[name] = {"error": float(f"{error:.2g}") if math.isfinite(error) else None}
            if name in decoding.detections:
                tables = ([r[name] for r in runs] for runs in (self.results, results))
                drift[name] |= _detections_kept(*tables)
        faults = [
            f"{name!r} {describe(figures)}"
            for name, figures in drift.items()
            if _FEWEST_TO_JUDGE <= figures.get("detections", 0) > 4 * figures.get("kept", 0)
        ]
        if (noise := _change(self.results, results, self.heads)) > _COLLAPSED * self.signal:
            faults.append(f"the last layers moved by {noise:.2g}, and vary by {self.signal:.2g}")
        if faults:
            raise ConversionError(
                f"the results collapse in {precision}: {'; '.join(faults)}. Check the "
                "preprocessing and the calibration, or use a higher precision"
            )
        return drift


def _centred(x: Array) -> Array:
    """Remove what tells nothing: each map's own level, or that of a whole list of scores."""
    if math.prod(x.shape[2:]) > 1:
        return np.asarray(x - x.mean(axis=tuple(range(2, x.ndim)), keepdims=True))
    return np.asarray(x - x.mean()) if x.size > len(x) else x


def _rms(arrays: list[Array]) -> float:
    squares = sum(np.square(x[np.isfinite(x)], dtype=float).sum() for x in arrays)
    return math.sqrt(squares / max(1, sum(x.size for x in arrays)))


def _change(before: list[Results], after: list[Results], names: list[str]) -> float:
    """A change of shape, or a new NaN or infinity, counts as infinite."""
    pairs = [
        (old[name], new[name]) for old, new in zip(before, after, strict=True) for name in names
    ]
    if any(a.shape != b.shape or (np.isfinite(a) > np.isfinite(b)).any() for a, b in pairs):
        return math.inf
    with np.errstate(invalid="ignore"):
        return _rms([np.subtract(b, a, dtype=float) for a, b in pairs])


def _detections_kept(before: list[Array], after: list[Array]) -> dict[str, int]:
    confident = kept = 0
    for old, new in zip(before, after, strict=True):
        for row in old[0, 0][old[0, 0, :, 2] > _CONFIDENT]:
            rivals = new[0, 0][(new[0, 0, :, :2] == row[:2]).all(axis=1)]
            confident += 1
            kept += bool((_overlaps(row[3:], rivals[:, 3:]) > _SAME_BOX).any())
    return {"detections": confident, "kept": kept}


def _overlaps(box: Array, others: Array) -> Array:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return np.where((box == others).all(axis=1), 1, shared / np.maximum(union, 1e-30))


def describe(figures: dict[str, Any]) -> str:
    """Put one output's figures in words."""
    if figures["error"] is None:
        return "changed its shape, or is no longer finite"
    text = f"moved by {100 * figures['error']:.2g}% (RMS)"
    if "kept" in figures:
        text += " before decoding"
    if figures.get("detections"):
        text += f", and kept {figures['kept']} of {figures['detections']} confident detections"
    return text
