"""Convert a net when it is first run, and keep few sessions however its inputs change."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from ortops.converter import Array, Options, finish, lower
from ortops.core.options import Shape
from ortops.dnn import opencv
from ortops.dnn.devices import CPU, Device
from ortops.dnn.graph import Graph
from ortops.errors import ConversionError, ConversionWarning
from ortops.session import InferenceSession, internal_options

Shapes: TypeAlias = tuple[tuple[int, ...], ...]

RUN_ERRORS = (Fail, InvalidArgument, RuntimeException)
_MOST_PLANS = 4
_MOST_FIXED = 8  # sessions of a plan whose net cannot take symbolic sizes
_PATIENCE = 16  # calls in a row at one size that earn it a session of its own


class Sessions:
    """Runs a net for any outputs, with a plan for each set of them that is asked for."""

    def __init__(self, graph: Graph, device: Device) -> None:
        self.graph, self.device = graph, device
        self.plans: dict[frozenset[str], Plan] = {}

    def run(self, outputs: Sequence[str], inputs: Mapping[str, Array]) -> list[Array]:
        wanted = frozenset(outputs)
        return (self.plans.get(wanted) or self._plan(wanted)).run(outputs, inputs)

    def _plan(self, wanted: frozenset[str]) -> "Plan":
        if len(self.plans) == _MOST_PLANS:
            # Evicting would make a program that cycles through its layers convert on every call.
            for outputs, plan in self.plans.items():
                if wanted <= outputs:
                    return plan
            wanted = wanted.union(*self.plans)
            self.plans.clear()
        self.plans[wanted] = Plan(self.graph, self.device, sorted(wanted))
        return self.plans[wanted]


class Plan:
    """The sessions for one set of outputs.

    The first input size gets a session fixed to it, which is the fastest kind. Other sizes share
    one with symbols for the axes that have varied, until one of them turns out to be steady.
    """

    def __init__(self, graph: Graph, device: Device, outputs: list[str]) -> None:
        self.graph, self.device, self.outputs = graph, device, outputs
        blobs = graph.net.select(outputs).values()
        used = {*blobs, *(blob for record in graph.net.needed(blobs) for blob in record.inputs)}
        self.inputs = [blob.name for blob in graph.net.inputs if blob in used]
        self.fixed: dict[Shapes, InferenceSession] = {}
        self.symbolic: InferenceSession | None = None
        self.pattern: list[Shape] = []  # the shapes that `symbolic` was tried for
        self.last: Shapes = ()
        self.streak, self.patience = 0, _PATIENCE

    def run(self, outputs: Sequence[str], inputs: Mapping[str, Array]) -> list[Array]:
        try:
            feed = {name: inputs[name] for name in self.inputs}
        except KeyError as name:
            raise ConversionError(f"the input {name} is not set; call setInput first") from None
        shapes = tuple([x.shape for x in feed.values()])
        self.streak = self.streak + 1 if shapes == self.last else 1
        self.last = shapes
        if shapes not in self.fixed:
            if self.fixed and self.streak < self.patience and (shared := self._symbolic(shapes)):
                # If these sizes do not suit it, a fixed conversion works or says what is wrong.
                with contextlib.suppress(*RUN_ERRORS):
                    return list(shared.run(outputs, feed))
            self._fix(shapes)
        return list(self.fixed[shapes].run(outputs, feed))

    def _fix(self, shapes: Shapes) -> None:
        session = self._session(shapes)
        if self.streak >= self.patience:
            self.patience *= 2  # sizes that keep drifting earn ever fewer conversions
            self.fixed.clear()
        elif len(self.fixed) == _MOST_FIXED:
            del self.fixed[next(iter(self.fixed))]
        self.fixed[shapes] = session

    def _symbolic(self, shapes: Shapes) -> InferenceSession | None:
        before = self.pattern or list(self.fixed)[-1]
        pattern = [
            _widen(f"in{i}", *pair) for i, pair in enumerate(zip(before, shapes, strict=True))
        ]
        if pattern != self.pattern:
            self.pattern, self.symbolic = pattern, None
            with contextlib.suppress(ConversionError):
                self.symbolic = self._session(pattern)
        return self.symbolic

    def _session(self, shapes: Sequence[Shape]) -> InferenceSession:
        graph, net = self.graph, self.graph.net
        graph.prepare()
        named = dict(zip(self.inputs, shapes, strict=True))
        wanted = Options.of(
            input_shapes=named,
            outputs=self.outputs,
            blobs=graph.supplied,
            tune="cpu" if self.device == Device() else None,
        )
        with warnings.catch_warnings(action="ignore", category=ConversionWarning):
            model = finish(lower(net, wanted), wanted)
        options = internal_options(opencv.thread_limit())
        # A memory pattern is kept for every size ever seen.
        options.enable_mem_pattern = all(isinstance(d, int) for shape in shapes for d in shape)
        # A program has several sessions, and OpenCV's threads: idle ones must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = list(dict.fromkeys([self.device.provider, CPU]))
        return InferenceSession(model, options, providers, backend=self.device.backend)


def _widen(name: str, pattern: Shape, shape: Sequence[int]) -> Shape:
    """Put symbols where a shape departs from the pattern. Height and width vary together."""
    if len(pattern) != len(shape):
        return list(shape)
    varies = [old != new for old, new in zip(pattern, shape, strict=True)]
    varies[2:] = [any(varies[2:])] * len(varies[2:])
    return [f"{name}_{axis}" if varies[axis] else size for axis, size in enumerate(shape)]
