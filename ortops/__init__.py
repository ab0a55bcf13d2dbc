"""Caffe and Darknet models in ONNX Runtime."""

from importlib import import_module
from typing import TYPE_CHECKING

from ortops.errors import ConversionError, ConversionWarning

if TYPE_CHECKING:
    from ortops.converter import convert
    from ortops.saving import save
    from ortops.session import InferenceSession, register

__version__ = "0.1.0"
__all__ = [
    "ConversionError",
    "ConversionWarning",
    "InferenceSession",
    "convert",
    "register",
    "save",
]

_HOMES = {
    "convert": "converter",
    "save": "saving",
    "InferenceSession": "session",
    "register": "session",
}


def __getattr__(name: str) -> object:
    """Load each part on first use, so that `import ortops` stays cheap."""
    if name in _HOMES:
        return getattr(import_module(f"ortops.{_HOMES[name]}"), name)
    if name in ("converter", "dnn", "kernels", "ops", "testing"):
        return import_module(f"ortops.{name}")
    raise AttributeError(f"module 'ortops' has no attribute {name!r}")
