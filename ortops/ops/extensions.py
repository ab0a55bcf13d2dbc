"""Declares the ops to onnxruntime-extensions and adds its library to session options."""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

import onnxruntime as ort

from ortops.ops import BUILT_IN, guard
from ortops.ops.op import DOMAIN, Op
from ortops.ops.state import state

PACKAGE = "onnxruntime_extensions"
MISSING = (
    "Python kernels need onnxruntime-extensions, which is not installed (it has no build for "
    "Python 3.14 or later). ortops.InferenceSession(model) and a stock ONNX Runtime session run "
    "Reorg and PriorBox without it, through their standard-ONNX bodies."
)
TYPE_NAMES = {"float32": "float", "float64": "double", "str": "string"}


def installed() -> bool:
    try:
        return importlib.util.find_spec(PACKAGE) is not None
    except ImportError:
        return False


def add_library(options: ort.SessionOptions) -> None:
    """Give the options every op known now. Doing so twice would spoil them, so it is skipped."""
    with state.lock:
        if options in state.registered:
            return
        core = _import_core()
        if not state.declared:
            _declare(core, DOMAIN, *BUILT_IN)
            atexit.register(guard.finish_runs)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=state.running.clear)
        for domain, op in list(state.layers.items()):
            if domain not in state.declared:
                _declare(core, domain, op)
        options.register_custom_ops_library(core.get_library_path())
        state.registered[options] = frozenset(state.declared)


def _declare(core: ModuleType, domain: str, *ops: Op) -> None:
    def code(name: str) -> object:
        return getattr(core.PyCustomOpDef, f"dt_{TYPE_NAMES.get(name, name)}")

    state.declared.add(domain)
    for op in ops:
        definition = core.Opdef.create(
            guard.contain(op),
            op_type=f"{domain}::{op.name}",
            inputs=[code(name) for name in op.inputs],
            outputs=[code(name) for name in op.outputs],
            attrs={key: code(name) for key, name in op.attributes.items()},
        )
        # `contain` converts the attributes, faster and inside its `try`.
        definition.cast_attributes = dict


def _import_core() -> ModuleType:
    """The module behind Python ops, without its package, which imports onnx and even torch."""
    if not installed():
        raise ImportError(MISSING, name=PACKAGE)
    if sys.platform == "win32" or PACKAGE in sys.modules:  # On Windows it imports the package.
        return importlib.import_module(f"{PACKAGE}._ocos")
    package = importlib.util.find_spec(PACKAGE)
    assert package
    for name in (f"{PACKAGE}._extensions_pydll", f"{PACKAGE}._ocos"):
        if name not in sys.modules:
            spec = importlib.machinery.PathFinder.find_spec(
                name, package.submodule_search_locations
            )
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
