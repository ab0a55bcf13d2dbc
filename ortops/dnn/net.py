"""The half of `cv2.dnn.Net` that runs."""

from __future__ import annotations

import warnings
from abc import ABC
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ortops.core.layer_table import Pin
from ortops.dnn import devices, layouts, opencv
from ortops.dnn.building import Built
from ortops.dnn.layers import LayeredNet
from ortops.dnn.opencv import ASSERTION, error, ticks
from ortops.dnn.quantizing import CV_8S, CV_32F, Int8Scale, Quantization, details
from ortops.dnn.sessions import RUN_ERRORS, Sessions
from ortops.dnn.source import NetSource
from ortops.errors import ConversionError, ConversionWarning, printable
from ortops.ops.op import Array

_MOST_WARNINGS = 50


class Net(LayeredNet, ABC):
    """A Caffe or Darknet net, as `readNet` gives it."""

    __class__ = opencv.passes_for_native()
    _sessions: Sessions | None
    _backend = 0
    _placement: devices.Placement | None = None
    _quantization: Quantization | None = None
    _suppresses = True  # where the definition of a YOLO head asks for it
    _latest: tuple[int, Built, dict[str, Array]] | None = None  # ticks, session and inputs

    def __init__(self, source: NetSource | None = None) -> None:
        super().__init__(source)
        self._warned: set[str] = set()

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """`readNet` gives OpenCV's own nets for other formats."""
        return True if cls is Net and other is opencv.NAMES.get("Net") else NotImplemented

    @staticmethod
    def readFromModelOptimizer(*args: Any, **kwargs: Any) -> Any:
        return opencv.native("Net").readFromModelOptimizer(*args, **kwargs)

    @opencv.none_is_default
    def setInput(
        self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = None
    ) -> None:
        """Set the named input, or else the first, to a copy of (blob - mean) * scalefactor."""
        name, blob = self._input(name), opencv.on_host(blob)
        if self._quantization and self._quantization.int8_inputs:
            blob = self._quantization.inputs[name].decode(np.asarray(blob))
        blob = np.asarray(blob)
        if not blob.ndim or not blob.size or blob.dtype.kind not in "biuf":
            text = f"the input {name!r} must be an array of numbers, not {blob!r:.80}"
            raise error(text, code=ASSERTION)
        values = np.array(blob, np.float32, order="C")
        if mean is not None:  # as in OpenCV, channels that it leaves out keep their values
            for channel, value in zip(np.moveaxis(values, 1, 0), np.ravel(mean), strict=False):
                channel -= value
        if scalefactor != 1:
            values *= scalefactor
        self._inputs = self._inputs | {name: values}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Take OpenCV's three forms.

        `(outputName)` gives the first output of that layer, or of the last.
        `(outputBlobs, outputName)` gives all outputs of that layer.
        `(outBlobNames, outputBlobs)` gives the first output of each layer.
        """
        first = args[0] if args else kwargs.get("outBlobNames", kwargs.get("outputName"))
        first = first.decode() if isinstance(first, bytes) else first
        unfit = not isinstance(first, Iterable | None)
        if unfit or len(args) + len(kwargs) > 2 or kwargs.keys() - _FORWARD_KEYWORDS:
            raise error(
                "forward takes a layer's name, or a list of names", code=opencv.BAD_ARGUMENT
            )
        if first is None or isinstance(first, str):
            if len(args) + len(kwargs) < 2 and "outputBlobs" not in kwargs:
                return self._run([(self._id(first), 0)])[0]
        elif (first := list(first)) and all(isinstance(name, str) for name in first):
            results = self._run([(self._id(name), 0) for name in first])
            return _like(args[1] if len(args) > 1 else kwargs.get("outputBlobs"), results)
        name = args[1] if len(args) > 1 else kwargs.get("outputName")
        results = self._run(self._pins(name))
        return _like(first if args else kwargs.get("outputBlobs"), results)

    def forwardAndRetrieve(self, outBlobNames: Iterable[str]) -> tuple[tuple[Array, ...], ...]:
        """Return all outputs of each named layer."""
        layers = [self._pins(name) for name in outBlobNames]
        results = iter(self._run([pin for pins in layers for pin in pins]) if layers else ())
        return tuple(tuple(next(results) for _ in pins) for pins in layers)

    def forwardAsync(self, outputName: str = "") -> Any:
        text = "forwardAsync belongs to OpenCV's Inference Engine backend; call forward on a thread"
        raise error(text, code=opencv.NOT_IMPLEMENTED)

    def _pins(self, name: str | None) -> list[Pin]:
        number = self._id(name)
        return [(number, port) for port in range(len(self._table.rows[number - 1].outputs) or 1)]

    def _run(self, pins: Sequence[Pin]) -> list[Array]:
        source, start = self._source, ticks()
        rows = [source.table.rows[number - 1] for number, _ in pins]
        for row in rows:
            if not row.outputs:
                raise error(f"the layer {row.name!r} has no top")
        if self._sessions is None or not self._latest:
            source.adopt_classes()
            self._placement = self._placement or devices.choose(
                source.table, self._backend, self._target
            )
            self._sessions = Sessions.of(source, self._placement)
        names = [row.outputs[port] for row, (_, port) in zip(rows, pins, strict=True)]
        try:
            results, built = self._sessions.plan(source.table, pins).run(
                source, names, self._inputs
            )
        except error:
            raise
        except (ConversionError, *RUN_ERRORS) as failure:
            raise error(*map(str, failure.args), code=ASSERTION) from failure
        if not self._latest or self._latest[1] is not built:
            self._warn(built.notes["warnings"])
        if len(set(names)) < len(names):  # `present` may work in place
            results = [result.copy() for result in results]
        batch = len(self._inputs.get(source.table.inputs[0], results[0]))
        for index, row in enumerate(rows):
            layout = row.layout if self._suppresses else layouts.unsuppressed(row.layout)
            results[index] = y = layouts.present(layout, results[index], batch)
            if (ends := self._quantization) and ends.int8_outputs and row.name in ends.outputs:
                results[index] = ends.outputs[row.name].encode(y)
        self._latest = ticks() - start, built, self._inputs
        return results

    def _warn(self, texts: Sequence[str]) -> None:
        for text in texts[:_MOST_WARNINGS]:
            if text not in self._warned:
                self._warned.add(text)
                warnings.warn(ConversionWarning(printable(text)), stacklevel=4)

    def getPerfProfile(self) -> tuple[int, Array]:
        """Return the last forward's ticks, and each layer's. A fused layer has none of its own."""
        from ortops.dnn.profiling import time_shares

        if not self._latest or not self._sessions:
            return 0, np.zeros(len(self._table.rows))
        total, built, inputs = self._latest
        return total, total * time_shares(self._source, built, inputs)

    def setPreferableBackend(self, backendId: int) -> None:
        if backendId != self._backend:
            self._backend, self._placement, self._sessions = backendId, None, None

    def setPreferableTarget(self, targetId: int) -> None:
        if targetId != self._target:
            self._target, self._placement, self._sessions = targetId, None, None

    def quantize(
        self, calibData: Sequence[Any], inputsDtype: int, outputsDtype: int, perChannel: bool = True
    ) -> Net:
        """Return an int8 net. `calibData` has a batch for each input. Weights go by channel."""
        source = self._source.copy()
        batches = [calibData] if isinstance(calibData, np.ndarray) else list(calibData)
        if {inputsDtype, outputsDtype} - {CV_8S, CV_32F} or len(batches) != len(self._table.inputs):
            text = "quantize takes a batch for each input, and the types CV_32F or CV_8S"
            raise error(text, code=opencv.BAD_ARGUMENT)
        arrays = [np.array(opencv.on_host(batch), np.float32) for batch in batches]
        exact, net = Net(self._source), Net(source)
        exact._inputs = feed = dict(zip(source.table.inputs, arrays, strict=True))
        ends = self.getUnconnectedOutLayersNames()
        net._quantization = Quantization(
            {name: Int8Scale.of(x) for name, x in feed.items()},
            dict(zip(ends, map(Int8Scale.of, exact.forward(ends)), strict=True)),
            inputsDtype == CV_8S,
            outputsDtype == CV_8S,
        )
        alone = range(min(map(len, arrays)))
        source.calibration = [{name: x[i : i + 1] for name, x in feed.items()} for i in alone]
        net._input_names, net._registered_outputs = self._input_names, {*self._registered_outputs}
        return net

    def getInputDetails(self) -> tuple[Array, Array]:
        return details(self._quantized.inputs)

    def getOutputDetails(self) -> tuple[Array, Array]:
        return details(self._quantized.outputs)

    @property
    def _quantized(self) -> Quantization:
        if not self._quantization:
            raise error("the net is not quantized", code=opencv.NOT_QUANTIZED)
        return self._quantization

    # Hints about OpenCV's engines, which have no bearing on ONNX Runtime.
    def enableFusion(self, fusion: bool) -> None: ...

    def enableWinograd(self, useWinograd: bool) -> None: ...

    def enableTF32(self, useTF32: bool) -> None: ...

    def setHalideScheduler(self, scheduler: str) -> None: ...

    def finalizeNet(self) -> None: ...


_FORWARD_KEYWORDS = {"outputName", "outputBlobs", "outBlobNames"}


def _like(given: Any, results: Sequence[Array]) -> tuple[Any, ...]:
    """A program that passes UMats for the outputs gets UMats."""
    umats = isinstance(given, list | tuple) and any(map(opencv.is_umat, given))
    return tuple(map(opencv.cv2.UMat, results) if umats else results)
