"""What a net is made from: its files, and what the program has changed since it read them."""

from __future__ import annotations

import contextlib
import copy
import gc
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ortops.core.fingerprints import fingerprint, plugins
from ortops.core.layer_table import AddedLayer, LayerTable
from ortops.dnn.held_files import HeldFile
from ortops.dnn.recent import Recent
from ortops.ops.op import Array
from ortops.running import cache

if TYPE_CHECKING:
    from ortops.converter import OpenCvView

LARGE = 16 << 20  # bytes of files, from which copies of the weights count

# The classes that the program has registered, by layer type.
classes: dict[str, Any] = {}
_tables: Recent[LayerTable] = Recent(32)


class NetSource:
    """Reading a net that has been read before takes only its table, from memory or the cache."""

    _last_large: ClassVar[Callable[[], NetSource | None]] = staticmethod(lambda: None)

    def __init__(self, files: Sequence[HeldFile]) -> None:
        self.files = files
        self.blobs: dict[int, list[Array]] = {}  # by layer id
        self.added: dict[int, AddedLayer] = {}
        self.calibration: list[dict[str, Array]] | None = None
        self.classes: dict[str, Any] = {}
        self._view: OpenCvView | None = None
        checksums = sorted(file.checksum for file in files)
        self._identity = *checksums, fingerprint(plugins) if plugins else None
        self.table = _tables.get(self._identity) or self._load_table()
        _tables.put(self._identity, self.table)

    def _load_table(self) -> LayerTable:
        key = cache.Key([], "dnn layers", self._identity)
        if entry := cache.find(key):
            return LayerTable.from_json(entry.notes["table"])
        # A program may read several nets before it runs one, so only the last stays parsed.
        if (other := NetSource._last_large()) and not other.classes:
            other.drop_view()
        table = self.view().table()
        cache.store(key, notes={"table": table})
        if self.size > LARGE:
            NetSource._last_large = weakref.ref(self)
        return table

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def identity(self) -> tuple[object, ...]:
        """All that decides the net's results, unless it has registered classes."""
        edits = self.blobs, self.added, self.calibration
        return *self._identity, fingerprint(edits) if any(edits) else None

    def adopt_classes(self) -> None:
        """Programs register their layers before or after they read the net, until it runs."""
        types = {row.type for row in self.table.rows} if classes else set()
        self.classes = {kind: classes[kind] for kind in types & classes.keys()} | self.classes

    def view(self) -> OpenCvView:
        """Parse the files, which imports the converter, and apply the program's changes."""
        if (view := self._view) is None:
            with collector_paused(lasting="ortops.converter" not in sys.modules):
                from ortops.converter import opencv_view, read

                view = opencv_view(read(*self.files))
            for layer in self.added.values():
                view.add_layer(layer)
            for number, blobs in self.blobs.items():
                view.set_blobs(view.nodes[number - 1], blobs)
            self._view = view
        return view

    def drop_view(self) -> None:
        """It holds a copy of the weights."""
        self._view = None

    def set_blobs(self, number: int, blobs: list[Array]) -> None:
        self.blobs[number] = blobs
        if self._view:
            self._view.set_blobs(self._view.nodes[number - 1], blobs)

    def copy(self) -> NetSource:
        twin = copy.copy(self)
        twin.blobs, twin.added, twin._view = dict(self.blobs), dict(self.added), None
        return twin


@contextlib.contextmanager
def collector_paused(*, lasting: bool = False) -> Iterator[None]:
    """Importing and converting make many objects, and looking for cycles would add a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if lasting and not gc.get_freeze_count():  # this makes them old without a look at them
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
