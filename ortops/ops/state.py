"""What the process has told onnxruntime-extensions, which can be neither undone nor repeated."""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from ortops.kernels import Backend
    from ortops.ops.guard import Run
    from ortops.ops.op import Op


class State:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.default_backend: Backend = "auto"
        self.layers: dict[str, Op] = {}  # Users' ops, by domain.
        self.declared: set[str] = set()  # The domains that the extensions know.
        # Session options that have the library, and the domains that it gave them.
        self.registered: WeakKeyDictionary[object, frozenset[str]] = WeakKeyDictionary()
        self.run: ContextVar[Run | None] = ContextVar("ortops_run", default=None)
        self.running: set[Run] = set()
        self.exiting = False


# Kept on `sys`, where reloading or re-importing ortops cannot reset it.
state: State = vars(sys).setdefault("_ortops_state", State())
