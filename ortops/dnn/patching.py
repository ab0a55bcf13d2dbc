"""Everything that changes the cv2 module."""

from collections.abc import Callable

from ortops.dnn import custom, models, readers
from ortops.dnn.opencv import NAMES, cv2


def install() -> None:
    """Give `cv2.dnn` its Caffe and Darknet readers back. Other formats stay with OpenCV."""
    if cv2 is None:
        raise ImportError("install() needs OpenCV; without it, use 'from ortops import dnn'")
    cv2.dnn.DNN_BACKEND_HALIDE = NAMES["DNN_BACKEND_HALIDE"]
    for reader in (readers.readNet, readers.readNetFromCaffe, readers.readNetFromDarknet):
        setattr(cv2.dnn, reader.__name__, reader)
    for model in models.ALL:
        setattr(cv2.dnn, model.__name__, model)
        setattr(cv2, f"dnn_{model.__name__}", model)


def watch_registrations() -> None:
    """Let `cv2.dnn_registerLayer` reach our nets too, even without `install`.

    It lies outside `cv2.dnn`, so a program that only swaps that module still calls it, and would
    silently get the built-in layer in the place of its own.
    """
    if cv2 is not None:
        for ours in (custom.dnn_registerLayer, custom.dnn_unregisterLayer):
            setattr(cv2, ours.__name__, _both(getattr(cv2, ours.__name__), ours))


def _both(first: Callable[..., None], second: Callable[..., None]) -> Callable[..., None]:
    def call(*arguments: object) -> None:
        first(*arguments)
        second(*arguments)

    return call
