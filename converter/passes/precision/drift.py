"""How far a model's results moved when its precision was lowered, and whether that matters.

Scores are judged by how far they shift and boxes by their overlap, before any suppression.
Only what is neither is judged by its RMS.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.passes.precision.backbone import (
    after_choices,
    backbone,
    heads,
    is_float,
    is_learned,
)
from ortops.converter.passes.precision.measures import (
    Candidates,
    centred,
    compare_boxes,
    compare_logits,
    rms,
    rms_change,
    score_shift,
)
from ortops.converter.passes.precision.running import Feeds, Results, run
from ortops.core.metadata import Decoding

# What is tolerated.
_LOST_TOP1 = 0.008
_SCORE_SHIFT = 0.05
_LOST_OVERLAP = 0.08  # 1 - IoU
# The RMS of a change, over that of the variation. The last holds for any net's last layers.
_MAP_ERROR, _VECTOR_ERROR, _OFFSET_ERROR, _LOGIT_ERROR = 0.05, 0.1, 0.15, 0.3

_SHORTEST_TIMING = 0.05  # seconds


@dataclass
class Drift:
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)  # for each output
    excess: float = 0.0  # the worst measure, over what is tolerated of it
    speedup: float = 1.0

    def judge(self, measure: float, tolerated: float) -> None:
        self.excess = max(self.excess, math.inf if math.isnan(measure) else measure / tolerated)


class Baseline:
    """What a float32 model gives, to compare others with."""

    def __init__(self, model: ir.Model, decoding: Decoding, samples: list[Feeds]) -> None:
        graph, self.decoding, self.samples = model.graph, decoding, samples
        late = after_choices(graph)
        # Past a choice, two runs need not line up, so the last layers before it stand in.
        self.outputs = [str(y.name) for y in graph.outputs if y.producer() not in late]
        self.late = [str(y.name) for y in graph.outputs if y.producer() in late]
        self.scores = {y.name for y in graph.outputs if _is_score(y)}
        nodes = backbone(graph)
        features = [node for node in nodes if not late.isdisjoint(node.successors())]
        self.last = [
            str(node.outputs[0].name)
            for node in dict.fromkeys(heads(nodes) + features)
            if is_float(node.outputs[0])
        ]
        self.results, self.seconds = self._run(model)

    def _run(self, model: ir.Model) -> tuple[list[Results], float]:
        times: list[float] = []

        def feeds() -> Iterator[Feeds]:
            yield from self.samples
            while sum(times) < _SHORTEST_TIMING:
                yield self.samples[len(times) % len(self.samples)]

        results = []
        names = self.outputs + self.last
        for found, seconds in run(model, feeds(), names) if names else ():
            results += [found] if len(times) < len(self.samples) else []
            times.append(seconds)
        return results, statistics.median_low(times or [1.0])

    def compare(self, model: ir.Model) -> Drift:
        results, seconds = self._run(model)
        drift = Drift(speedup=self.seconds / seconds)
        old, new = (_arrays(runs, *self.last) for runs in (self.results, results))
        with np.errstate(all="ignore"):
            varying = [x for name in self.last for x in centred(_arrays(self.results, name))]
            noise = rms_change(old, new) / rms(varying)
            drift.judge(noise, _VECTOR_ERROR if self.late else _LOGIT_ERROR)
            for name in self.outputs:
                if name != self.decoding.boxes:
                    drift.figures[name] = self._judge(name, results, drift)
            for name in self.late:
                drift.figures[name] = {"error": _rounded(rms_change(old, new) / rms(old))}
        return drift

    def _judge(self, name: str, results: list[Results], drift: Drift) -> dict[str, Any]:
        decoding = self.decoding
        old, new = _arrays(self.results, name), _arrays(results, name)
        change, is_score = rms_change(old, new), name in self.scores
        figures: dict[str, Any] = {"error": _rounded(change / rms(old))}
        ranks = decoding.task == "classification" and (decoding.classes or 0) > 1
        if figures["error"] is None:
            drift.excess = math.inf
        elif name in (*decoding.heads, decoding.scores):
            found = [self._candidates(runs, name) for runs in (self.results, results)]
            shift = score_shift(*([each.scores for each in pictures] for pictures in found))
            lost, confident, kept = compare_boxes(*found)
            drift.judge(shift, _SCORE_SHIFT)
            drift.judge(lost, _LOST_OVERLAP)
            figures |= {"shift": _rounded(shift), "detections": confident, "kept": kept}
        elif ranks and (is_score or _are_logits(old)):
            logits = ([np.log(x.clip(1e-30)) if is_score else x for x in xs] for xs in (old, new))
            same, shift, lost = compare_logits(*logits)
            drift.judge(math.sqrt(lost), math.sqrt(_LOST_TOP1))
            figures |= {"shift": _rounded(shift), "pictures": same.size, "same": int(same.sum())}
        elif is_score:
            drift.judge(shift := score_shift(old, new), _SCORE_SHIFT)
            figures["shift"] = _rounded(shift)
        elif not any(name in head.get("outputs", ()) for head in decoding.maps):
            tolerated = _MAP_ERROR if math.prod(old[0].shape[2:]) > 1 else _VECTOR_ERROR
            # Beside scores, the other outputs are as a rule the offsets of boxes.
            drift.judge(change / rms(centred(old)), _OFFSET_ERROR if self.scores else tolerated)
        return figures

    def _candidates(self, runs: list[Results], name: str) -> list[Candidates]:
        pictures = [x for batch in _arrays(runs, name) for x in batch]
        if name in self.decoding.heads:  # centre, size, objectness and scores
            return [
                Candidates(
                    np.hstack([x[:, :2] - x[:, 2:4] / 2, x[:, :2] + x[:, 2:4] / 2]), x[:, 5:]
                )
                for x in pictures
            ]
        boxes = [x for batch in _arrays(runs, str(self.decoding.boxes)) for x in batch]
        foreground = np.arange(pictures[0].shape[1]) != self.decoding.suppression.get("background")
        return [Candidates(b, s * foreground) for b, s in zip(boxes, pictures, strict=True)]


def _arrays(runs: list[Results], *names: str) -> list[Array]:
    return [results[name] for name in names for results in runs]


def _rounded(measure: float) -> float | None:
    return float(f"{measure:.2g}") if math.isfinite(measure) else None


def _is_score(y: ir.Value | None) -> bool:
    """Whether this is what a Softmax or a Sigmoid gave, at most moved about."""
    if y is None or (node := y.producer()) is None or is_learned(node):
        return False
    if node.op_type in ("Concat", "Flatten", "Identity", "Reshape", "Slice", "Transpose"):
        return all(map(_is_score, node.inputs if node.op_type == "Concat" else node.inputs[:1]))
    return node.op_type in ("Softmax", "Sigmoid")


def _are_logits(arrays: Sequence[Array]) -> bool:
    """Tell a classifier without its Softmax from a net that gives coordinates or an embedding."""
    x = np.concatenate(arrays)
    top_scores = 1 / np.exp(x - x.max(axis=1, keepdims=True)).sum(axis=1)
    return bool(x.min() < 0 and top_scores.mean() > 0.3)


def describe(figures: dict[str, Any]) -> str:
    """Put one output's figures in words."""
    if figures["error"] is None:
        return "changed its shape, or is no longer finite"
    parts = []
    if figures.get("pictures"):
        parts.append(f"has the same top class for {figures['same']} of {figures['pictures']}")
    if figures.get("detections"):
        parts.append(f"kept {figures['kept']} of {figures['detections']} confident detections")
    if figures.get("shift") is not None:
        parts.append(f"a score near 0.5 moves by {figures['shift']:.2g}")
    return "; ".join(parts) or f"moved by {100 * figures['error']:.2g}% (RMS)"
