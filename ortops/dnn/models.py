"""`cv2.dnn.Model` and its kin: a net, the way its pictures are prepared, and its results."""

from __future__ import annotations

import functools
import inspect
from abc import ABC
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from ortops.dnn import opencv
from ortops.dnn.layers import LayeredNet
from ortops.dnn.opencv import ASSERTION, error
from ortops.dnn.readers import is_legacy_file, readNet
from ortops.ops.op import Array

_FASTER_RCNN_SCALE = 1.6  # what OpenCV reports in `im_info`, whatever the picture


class Model(ABC):  # noqa: B024  (for its subclass hook)
    """Takes a net, or the files of one. With a net of OpenCV's, every method is OpenCV's own."""

    __class__ = opencv.passes_for_native()
    _native: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = [*args, *kwargs.values()]
        nets = [net for net in given if issubclass(type(net), LayeredNet)]
        if not (nets or any(map(is_legacy_file, given))):
            kind = next(cls for cls in type(self).__mro__ if cls in ALL)
            self._native = opencv.native(kind.__name__)(*args, **kwargs)
            return
        self._net = net = nets[0] if nets else readNet(*args, **kwargs)
        self._outputs = net.getUnconnectedOutLayersNames()
        self._has_im_info = "im_info" in net._input_names
        self._scale, self._mean, self._swap, self._crop = (1.0,) * 4, 0, False, False
        first = net._input("")
        declared = net._declared.get(first, ())
        declared = net._inputs[first].shape if first in net._inputs else declared
        sized = len(declared) == 4 and all(isinstance(size, int) for size in declared)
        self._size: tuple[Any, ...] = tuple(declared[:1:-1]) if sized else (0, 0)

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """After `install`, OpenCV's own models must still be instances of `cv2.dnn.Model`."""
        native = opencv.NAMES.get(cls.__name__) if cls in ALL else None
        return True if native and issubclass(other, native) else NotImplemented

    @opencv.none_is_default
    def setInputParams(
        self,
        scale: float = 1.0,
        size: Sequence[int] = (0, 0),
        mean: Any = 0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        self.setInputScale(scale).setInputSize(size).setInputMean(mean)
        self.setInputSwapRB(swapRB).setInputCrop(crop)

    def setInputSize(self, *size: Any, **named: Any) -> Self:
        """Take (width, height), as one argument or two."""
        sizes = size or named.get("size") or (named["width"], named["height"])
        self._size = tuple(np.ravel(sizes).tolist())
        return self

    def setInputScale(self, scale: Any) -> Self:
        first, *others = np.ravel(scale).tolist()
        self._scale = (first, *others) if any(others) else (first,) * 4
        return self

    def setInputMean(self, mean: Any) -> Self:
        self._mean = mean
        return self

    def setInputSwapRB(self, swapRB: bool) -> Self:
        self._swap = swapRB
        return self

    def setInputCrop(self, crop: bool) -> Self:
        self._crop = crop
        return self

    def setOutputNames(self, outNames: Iterable[str]) -> Self:
        self._outputs = tuple(outNames)
        return self

    def setPreferableBackend(self, backendId: int) -> Self:
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self, targetId: int) -> Self:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> Self:
        self._net.enableWinograd(useWinograd)
        return self

    def enableTF32(self, useTF32: bool) -> Self:
        """Accept a hint about OpenCV 5's engine."""
        return self

    def predict(self, frame: Any, outs: Any = None) -> tuple[Any, ...]:
        results = self._predict(opencv.on_host(frame))
        return tuple(map(opencv.cv2.UMat, results)) if opencv.is_umat(frame) else results

    def _predict(self, frame: Array) -> tuple[Array, ...]:
        if min(self._size) <= 0:
            text = "the input size is not specified; call setInputSize or setInputParams"
            raise error(text, code=opencv.BAD_SIZE)
        params = opencv.native("Image2BlobParams")()
        params.scalefactor, params.size, params.mean = self._scale, self._size, self._mean
        params.swapRB = bool(self._swap)
        params.paddingmode = opencv.native(f"DNN_PMODE_{'CROP_CENTER' if self._crop else 'NULL'}")
        self._net.setInput(opencv.native("blobFromImageWithParams")(frame, params))
        if self._has_im_info:
            self._net.setInput([[*self._size[::-1], _FASTER_RCNN_SCALE]], "im_info")
        return tuple(self._net.forward(self._outputs))

    def _only_output(self, frame: Array) -> Array:
        if len(self._outputs) != 1:
            text = f"the net has the outputs {self._outputs}; pick one with setOutputNames"
            raise error(text, code=ASSERTION)
        return self._predict(opencv.on_host(frame))[0]


class ClassificationModel(Model):
    _softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> Self:
        self._softmax = bool(enable)
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._softmax

    def classify(self, frame: Array) -> tuple[int, float]:
        scores = self._only_output(frame).ravel()
        best = scores.max()
        return int(scores.argmax()), float(
            1 / np.exp(scores - best).sum() if self._softmax else best
        )


class SegmentationModel(Model):
    def segment(self, frame: Any, mask: Any = None) -> Any:
        labels = np.asarray(self._predict(opencv.on_host(frame))[0][0].argmax(0), np.uint8)
        return opencv.cv2.UMat(labels) if opencv.is_umat(frame) else labels


class KeypointsModel(Model):
    @opencv.none_is_default
    def estimate(self, frame: Array, thresh: float = 0.5) -> Array:
        """Return the peak of each map but the last, or (-1, -1) where it is too low."""
        output = self._only_output(frame := opencv.on_host(frame))
        if output.ndim != 4:  # the net gives the points themselves
            return output[0, :, :2]
        maps = output[0, :-1].reshape(output.shape[1] - 1, -1)
        rows, columns = np.divmod(maps.argmax(1), output.shape[3])
        stretch = np.divide(frame.shape[1::-1], output.shape[:1:-1], dtype=np.float32)
        points = np.stack([columns, rows], 1).astype(np.float32) * stretch
        return np.where(maps.max(1)[:, None] > thresh, points, np.float32(-1))


class DetectionModel(Model):
    _across_classes = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self._native is None:
            self._net._suppresses = False  # `detect` does that for itself

    def setNmsAcrossClasses(self, value: bool) -> Self:
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    @opencv.none_is_default
    def detect(
        self, frame: Array, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Return class ids, confidences, and boxes as left, top, width and height in pixels."""
        kind, frame = self._net._source.table.rows[-1].type, opencv.on_host(frame)
        if kind not in ("DetectionOutput", "Region"):
            text = f"detect needs a net that ends in DetectionOutput or YOLO, not {kind}"
            raise error(text, code=opencv.NOT_IMPLEMENTED)
        rows = np.concatenate([y.reshape(-1, y.shape[-1]) for y in self._predict(frame)])
        size = np.array(self._size if self._has_im_info else frame.shape[1::-1], np.float32)
        decode = _yolo_boxes if kind == "Region" else _ssd_boxes
        labels, scores, corner, extent = decode(rows, size, np.float32(confThreshold))
        corner = corner.clip(0, size - 1)
        boxes = np.hstack([corner, extent.clip(1, size - corner)]).astype(np.int32)
        if kind == "Region" and nmsThreshold:
            kept = self._suppress(labels, scores, boxes, confThreshold, nmsThreshold)
            labels, scores, boxes = labels[kept], scores[kept], boxes[kept]
        return (labels.astype(np.int32), scores, boxes) if len(boxes) else ((), (), ())

    def _suppress(
        self, labels: Array, scores: Array, boxes: Array, *thresholds: float
    ) -> list[int]:
        groups = labels * (not self._across_classes)
        kept: list[int] = []
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            best = opencv.native("NMSBoxes")(boxes[members], scores[members], *thresholds)
            kept.extend(members[list(best)])
        return kept


def _ssd_boxes(rows: Array, size: Array, threshold: np.float32) -> tuple[Array, ...]:
    rows = rows[rows[:, 2] >= threshold]
    corners = rows[:, 3:].reshape(-1, 2, 2)
    # Corners that span no pixels to speak of are fractions of the picture.
    relative = (np.diff(np.trunc(corners), axis=1) < 2).any(2, keepdims=True)
    low, high = np.trunc(np.where(relative, corners * size, corners)).transpose(1, 0, 2)
    return rows[:, 1], rows[:, 2].copy(), low, high - low + 1


def _yolo_boxes(rows: Array, size: Array, threshold: np.float32) -> tuple[Array, ...]:
    if threshold > 0:  # no score passes its objectness, which is far quicker to scan
        rows = rows[rows[:, 4] >= threshold]
    rows = rows[rows[:, 5:].max(1) >= threshold]
    centre, extent = np.trunc(rows[:, :2] * size), np.trunc(rows[:, 2:4] * size)
    return rows[:, 5:].argmax(1), rows[:, 5:].max(1), centre - extent // 2, extent


def _or_native(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Model, *args: Any, **kwargs: Any) -> Any:
        if (native := getattr(self, "_native", self)) is None:
            return method(self, *args, **kwargs)
        return getattr(native, method.__name__)(*args, **kwargs)

    return call


ALL = (Model, ClassificationModel, DetectionModel, KeypointsModel, SegmentationModel)
for _class in ALL:
    for _name, _method in list(vars(_class).items()):
        if inspect.isfunction(_method) and not _name.startswith("_"):
            setattr(_class, _name, _or_native(_method))
