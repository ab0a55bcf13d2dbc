"""Import onnx-ir without sympy, which would take half of a short conversion's time.

onnx-ir needs it only for arithmetic on symbolic sizes, and gets the real one if it comes to that.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_LISTED_AT_IMPORT = ("Max", "Min", "Mod", "floor", "sqrt")  # in a table of onnx-ir's


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _LISTED_AT_IMPORT and sys.modules.get("sympy") is self:
            return lambda *args, **kwargs: getattr(self, name)(*args, **kwargs)
        self.withdraw()
        return getattr(importlib.import_module("sympy"), name)

    def withdraw(self) -> None:
        if sys.modules.get("sympy") is self:
            del sys.modules["sympy"]


_stand_in = _StandIn("sympy")
sys.modules.setdefault("sympy", _stand_in)
try:
    importlib.import_module("onnx_ir")
finally:
    _stand_in.withdraw()
