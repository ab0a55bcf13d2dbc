"""Python imports this as it starts under `ortops exec`, in the program's workers too.

It installs the readers once the program imports cv2, so that settings made before that still
count, and a process without OpenCV pays nothing.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class _InstallAfterImport:
    """Watches for `ortops.dnn` too: if that imports cv2, it is not yet whole when cv2 is."""

    def __init__(self) -> None:
        self.waiting = {"cv2", "ortops.dnn"}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.waiting:
            return None
        specs = (f.find_spec(name, path, target) for f in sys.meta_path if f is not self)
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_install(module: Any) -> None:
                self.waiting.discard(name)  # cv2 imports itself again, for its native part
                execute(module)
                dnn = importlib.import_module("ortops.dnn")
                if hasattr(dnn, "install") and dnn.opencv.cv2:
                    dnn.install()

            spec.loader.exec_module = execute_then_install
        return spec


if importlib.util.find_spec("ortops"):  # the program may start another Python
    sys.meta_path.insert(0, _InstallAfterImport())

# This module hides any other of its name.
_elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
if (_hidden := importlib.machinery.PathFinder.find_spec(__name__, _elsewhere)) and _hidden.loader:
    sys.modules[__name__] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
