"""`cv2.dnn.Model` and its kin: a net, the way its pictures are prepared, and its results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from ortops.converter import Array
from ortops.dnn import opencv
from ortops.dnn.detections import YoloRows
from ortops.dnn.net import Net
from ortops.dnn.opencv import error
from ortops.dnn.readers import is_legacy_file, readNet

_FASTER_RCNN_SCALE = 1.6  # what OpenCV reports in `im_info`, whatever the picture


class Model:
    """Takes a net, or the files of one. For a net of OpenCV's it gives OpenCV's own model."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        ours = any(isinstance(a, Net) or is_legacy_file(a) for a in (*args, *kwargs.values()))
        if ours or cls not in ALL:
            return super().__new__(cls)
        return opencv.native(cls.__name__)(*args, **kwargs)

    def __init__(self, model: Any = None, config: Any = "", *, network: Any = None) -> None:
        net = network or model
        if not isinstance(net := net if hasattr(net, "forward") else readNet(model, config), Net):
            raise error("a subclass of ortops's models needs a Caffe or Darknet net")
        self._net, self._outputs = net, net.getUnconnectedOutLayersNames()
        self._has_im_info = net.getLayer(0).outputNameToIndex("im_info") >= 0
        self.setInputParams()
        if net._graph and net._graph.net.framework == "caffe":  # OpenCV ignores a cfg's size
            declared = next(iter(net._graph.net.declared.values()), ())
            if len(declared) == 4 and all(isinstance(size, int) for size in declared):
                self.setInputSize(declared[:1:-1])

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
        self._size: tuple[int, ...] = tuple(np.ravel(sizes).tolist())
        return self

    def setInputScale(self, scale: Any) -> Self:
        self._scale = (float(scale),) * 4 if np.ndim(scale) == 0 else scale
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

    def predict(self, frame: Array) -> tuple[Array, ...]:
        if min(self._size) <= 0:
            raise error("the input size is not specified; call setInputSize or setInputParams")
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
            raise error(f"the net has the outputs {self._outputs}; pick one with setOutputNames")
        return self.predict(frame)[0]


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
    def segment(self, frame: Array) -> Array:
        return np.asarray(self.predict(frame)[0][0].argmax(0), np.uint8)


class KeypointsModel(Model):
    def estimate(self, frame: Array, thresh: float = 0.5) -> Array:
        """Return the peak of each map but the last, or (-1, -1) where it is too low."""
        output = self._only_output(frame)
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
        for node in self._net._nodes:  # `detect` suppresses for itself
            if isinstance(node.present, YoloRows):
                node.present.overlap = 0

    def setNmsAcrossClasses(self, value: bool) -> Self:
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def detect(
        self, frame: Array, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Return class ids, confidences, and boxes as left, top, width and height in pixels."""
        kind = self._net._node(None).type
        if kind not in ("DetectionOutput", "Region"):
            raise error(f"detect needs a net that ends in DetectionOutput or YOLO, not {kind}")
        rows = np.concatenate([y.reshape(-1, y.shape[-1]) for y in self.predict(frame)])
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


ALL = (Model, ClassificationModel, DetectionModel, KeypointsModel, SegmentationModel)
