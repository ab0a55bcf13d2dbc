"""Declares the ops to onnxruntime-extensions and adds its library to session options."""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import sys
import threading
from types import ModuleType

import numpy as np
import onnxruntime as ort

from ortops.ops import BUILT_IN, dispatcher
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
            _set_up(core)
        for domain, op in list(state.layers.items()):
            if domain not in state.declared:
                _declare(core, domain, op)
        options.register_custom_ops_library(core.get_library_path())
        state.registered[options] = frozenset(state.declared)


def _set_up(core: ModuleType) -> None:
    """Install our dispatcher, and make the first call of a Python op where no signal can reach.

    In that call the extensions run Python code of their own, to find NumPy's version.
    """
    from ortops.ops.outline import Model

    def first_call() -> None:
        op = Op(f"{DOMAIN}.first", "First", (), ("float32",), {}, lambda _: (np.zeros(1),))
        _declare(core, op.domain, op)
        _declare(core, DOMAIN, *BUILT_IN)
        node = {"domain": op.domain, "op_type": op.name, "output": ["y"]}
        graph = {"node": [node], "output": [{"name": "y"}]}
        model = Model(ir_version=8, graph=graph, opset_import=[{"version": 18}])
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.register_custom_ops_library(core.get_library_path())
        ort.InferenceSession(model.SerializeToString(), options).run(None, {})

    core.PyCustomOpDef.install_hooker(dispatcher.dispatcher(core._on_pyop_invocation))
    atexit.register(dispatcher.finish_runs)
    thread = threading.Thread(target=first_call)
    thread.start()
    thread.join()


def _declare(core: ModuleType, domain: str, *ops: Op) -> None:
    def code(name: str) -> object:
        return getattr(core.PyCustomOpDef, f"dt_{TYPE_NAMES.get(name, name)}")

    state.declared.add(domain)
    for op in ops:
        definition = core.Opdef.create(
            op.kernel,
            op_type=f"{domain}::{op.name}",
            inputs=[code(name) for name in op.inputs],
            outputs=[code(name) for name in op.outputs],
            attrs={key: code(name) for key, name in op.attributes.items()},
        )
        dispatcher.add_kernel(id(definition), op)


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
