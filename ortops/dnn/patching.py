"""Everything that changes the cv2 module."""

from collections.abc import Callable
from typing import Any

from ortops.dnn import models, readers, source
from ortops.dnn.opencv import LOST_CONSTANTS, NAMES, cv2


def install() -> None:
    """Give `cv2.dnn` its Caffe and Darknet readers back. Other formats stay with OpenCV."""
    if cv2 is None:
        raise ImportError("install() needs OpenCV; without it, use 'from ortops import dnn'")
    for name in LOST_CONSTANTS:
        setattr(cv2.dnn, name, NAMES[name])
    for reader in (readers.readNet, readers.readNetFromCaffe, readers.readNetFromDarknet):
        setattr(cv2.dnn, reader.__name__, reader)
    for model in models.ALL:
        setattr(cv2.dnn, model.__name__, model)
        setattr(cv2, f"dnn_{model.__name__}", model)


def dnn_registerLayer(layer_type: str, layer_class: Any, /) -> None:
    """Run `layer_class(params, blobs)`, with `getMemoryShapes` and `forward`, for a layer type."""
    source.classes[layer_type] = layer_class


def dnn_unregisterLayer(layer_type: str, /) -> None:
    source.classes.pop(layer_type, None)


def watch_registrations() -> None:
    """Let `cv2.dnn_registerLayer` reach our nets too, even without `install`.

    It lies outside `cv2.dnn`, so a program that only swaps that module still calls it, and would
    silently get the built-in layer in the place of its own.
    """
    if cv2 is not None:
        for ours in (dnn_registerLayer, dnn_unregisterLayer):
            setattr(cv2, ours.__name__, _both(getattr(cv2, ours.__name__), ours))


def _both(first: Callable[..., None], second: Callable[..., None]) -> Callable[..., None]:
    def call(*arguments: object) -> None:
        first(*arguments)
        second(*arguments)

    return call
