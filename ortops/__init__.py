"""Caffe and Darknet models in ONNX Runtime."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from ortops.errors import ConversionError, ConversionWarning, DeviceError

if TYPE_CHECKING:
    from ortops.converter import convert
    from ortops.running.model import load
    from ortops.saving import save
    from ortops.session import register
    from ortops.tuning_session import InferenceSession

__version__ = "0.2.0"
__all__ = [
    "ConversionError",
    "ConversionWarning",
    "DeviceError",
    "InferenceSession",
    "convert",
    "load",
    "register",
    "save",
]

# ONNX Runtime reports to Microsoft unless it finds this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# A checkout without symbolic links has `converter` and `kernels` only one folder up.
if os.path.isfile(os.path.join(__path__[0], "converter")):
    __path__.append(os.path.dirname(__path__[0]))

_MODULES = ("converter", "dnn", "inspection", "kernels", "ops", "testing", "verification")
_HOMES = {
    "convert": "converter",
    "load": "running.model",
    "save": "saving",
    "InferenceSession": "tuning_session",
    "register": "session",
}


def __getattr__(name: str) -> object:
    """Load each part on first use, so that `import ortops` stays cheap."""
    if name in _HOMES:
        return getattr(import_module(f"ortops.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"ortops.{name}")
    raise AttributeError(f"module 'ortops' has no attribute {name!r}")
