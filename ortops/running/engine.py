"""What runs a built model on pixels. This plain engine serves every device; CUDA has a faster."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from ortops.core.metadata import Metadata
from ortops.core.pictures import Pixels
from ortops.running.devices import Device
from ortops.running.results import Array, detection_rows
from ortops.session import InferenceSession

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
    warnings: Sequence[str] = field(default_factory=list)


class Engine(Protocol):
    facts: Facts
    batch_size: int

    def run(self, pictures: Sequence[Pixels], deliver: Callable[[Answer], object]) -> None:
        """Deliver an answer for each picture, in order."""


class SessionEngine:
    batch_size = 1

    def __init__(self, session: InferenceSession, facts: Facts, device: Device) -> None:
        self.session, self.facts = session, facts
        self.detections = Metadata.read(facts.properties).detections
        self.names = list(self.detections) or [output.name for output in session.get_outputs()]
        picture, *others = sorted(session.get_inputs(), key=lambda x: "uint8" not in x.type)
        self.input, self.other_inputs = picture.name, {other.name for other in others}
        self.copies = picture.shape[0] if isinstance(picture.shape[0], int) else 1
        self.turn: Any = _webgpu if device.kind == "webgpu" else contextlib.nullcontext()

    def run(
        self,
        pictures: Sequence[Pixels],
        deliver: Callable[[Answer], object],
        inputs: Mapping[str, Array] | None = None,
    ) -> None:
        if missing := self.other_inputs - set(inputs or ()):
            names = ", ".join(map(repr, sorted(missing)))
            raise ValueError(f"besides a picture the model needs {names}; give inputs= in Python")
        for pixels in pictures:
            batch = pixels[None] if self.copies == 1 else np.stack([pixels] * self.copies)
            feed = {**(inputs or {}), self.input: np.ascontiguousarray(batch)}
            with self.turn:
                arrays = self.session.run(self.names, feed)
            if self.detections:
                deliver(detection_rows(arrays, self.facts.threshold)[: self.facts.most])
            else:
                firsts = (x[:1] if x.shape[:1] == (self.copies,) else x for x in arrays)
                deliver(dict(zip(self.names, firsts, strict=True)))
