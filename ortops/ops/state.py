"""What the process has told onnxruntime-extensions, which can be neither undone nor repeated."""

import os
import sys
import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

from ortops.kernels import Backend
from ortops.ops.op import Op, Reply


class CurrentRun(threading.local):
    backend: Backend | None = None  # None unless this thread is in a session of ours.
    error: BaseException | None = None


class State:
    def __init__(self) -> None:
        self.default_backend: Backend = "auto"
        self.layers: dict[str, Op] = {}  # Users' ops, by domain.
        self.declared: set[str] = set()  # The domains that the extensions know.
        # By the extensions' id for an op: its kernel, and the reply that stands for a failure.
        self.calls: dict[int, tuple[Callable[..., Reply], Reply]] = {}
        # Session options that have the library, and the domains that it gave them.
        self.registered: WeakKeyDictionary[object, frozenset[str]] = WeakKeyDictionary()
        self.run = CurrentRun()
        self.exiting = False
        self._forget_threads()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
        self.lock = threading.Lock()
        self.running: set[object] = set()


# Kept on `sys`, where reloading or re-importing ortops cannot reset it.
state: State = vars(sys).setdefault("_ortops_state", State())
