"""What runs a built model on pixels. This plain engine serves every device; CUDA has a faster."""

import contextlib
import threading
from base64 import b64decode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ortops.core.metadata import Metadata
from ortops.core.pictures import Pixels
from ortops.core.stages import BOXES, SCORES
from ortops.running.devices import Device
from ortops.running.results import Array, detection_rows
from ortops.session import InferenceSession, internal_options

# A detector's rows of corners from 0 to 1, score and class; or any other net's outputs.
Answer: TypeAlias = Array | dict[str, Array]

_webgpu = threading.Lock()  # its sessions share one queue


@dataclass(frozen=True)
class Facts:
    """What the cache keeps beside a model, as JSON."""

    properties: Mapping[str, str]  # the model's metadata
    threshold: float = 0.0
    most: int | None = None  # detections in one picture
    batch_symbol: str | None = None
    shares_batch: bool = False  # whether several pictures may go through the net together
    suppression: str | None = None  # a model for the CPU, in Base64, if the net leaves that out
    warnings: Sequence[str] = field(default_factory=list)


class SessionEngine:
    batch_size = 1

    def __init__(self, session: InferenceSession, facts: Facts, device: Device) -> None:
        self.session, self.facts, metadata = session, facts, Metadata.read(facts.properties)
        self._states, self._detects = metadata.states, bool(metadata.detections)
        self._suppress, answers = None, metadata.detections
        if facts.suppression:
            self._suppress = Device().open(b64decode(facts.suppression), internal_options(1))
            answers = [str(metadata.boxes), str(metadata.scores)]
        self._answers = list(answers) or [output.name for output in session.get_outputs()]
        self._outputs = list(dict.fromkeys([*self._answers, *self._states.values()]))
        self._picture, *others = sorted(session.get_inputs(), key=lambda x: "uint8" not in x.type)
        self._others = {other.name: other.shape for other in others}
        batch = self._picture.shape[0]
        self._copies = batch if isinstance(batch, int) else 1
        self._turn: Any = _webgpu if device.kind == "webgpu" else contextlib.nullcontext()

    def step(self, pixels: Pixels, inputs: Mapping[str, Array]) -> tuple[Answer, dict[str, Array]]:
        """Return one picture's answer, and the state that a recurrent net is in after it."""
        batch = pixels[None] if self._copies == 1 else np.stack([pixels] * self._copies)
        feed = {name: self._unless_given(name) for name in self._others if name not in inputs}
        feed |= {**inputs, self._picture.name: np.ascontiguousarray(batch)}
        with self._turn:
            outputs = dict(zip(self._outputs, self.session.run(self._outputs, feed), strict=True))
        state = {name: outputs[following] for name, following in self._states.items()}
        arrays = [outputs[name] for name in self._answers]
        if self._suppress:
            arrays = self._suppress.run(None, {BOXES: arrays[0][:1], SCORES: arrays[1][:1]})
        if self._detects or self._suppress:
            return detection_rows(arrays, self.facts.threshold)[: self.facts.most], state
        firsts = (x[:1] if x.shape[:1] == (self._copies,) else x for x in arrays)
        return dict(zip(self._answers, firsts, strict=True)), state

    def _unless_given(self, name: str) -> Array:
        batch, *rest = self._others[name] or [None]
        if name in self._states and all(isinstance(size, int) for size in rest):
            return np.zeros([batch if isinstance(batch, int) else 1, *rest], np.float32)
        names = ", ".join(map(repr, self._others))
        raise ValueError(f"besides a picture the model needs {names}; give inputs= in Python")
