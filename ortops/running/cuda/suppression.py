"""From a net's boxes and scores on the GPU to exact detections on the host.

A table of candidates has a fixed length, and its cost grows with that. So there are several: the
one that sufficed lately goes first, a longer one follows if it falls short, and last comes the CPU.
"""

import functools
from collections.abc import Mapping

import numpy as np

from ortops.core.stages import BOXES, EXACT, SCORES, TABLE, TABLES, read_table, table_stage
from ortops.running.cuda.driver import PinnedBuffer
from ortops.running.cuda.recording import Recording, Stage
from ortops.running.devices import Device
from ortops.running.engine import Facts
from ortops.running.results import Array, detection_rows
from ortops.session import InferenceSession, internal_options

_PATIENCE = 4  # runs that a shorter table could have held, before it is tried again
_MOST_PATIENCE = 1024


class Suppressor:
    def __init__(self, stages: Mapping[str, bytes], facts: Facts, net: Recording) -> None:
        self.stages, self.facts, self.net = stages, facts, net
        self._tables: dict[int, Recording] = {}
        self._host: dict[int, PinnedBuffer] = {}
        self._level, self._calm, self._patience = 0, 0, _PATIENCE

    def enqueue(self) -> None:
        if self._level not in self._tables:
            scores = self.net.buffers[SCORES].shape
            sizes = {"pictures": scores[0], "boxes": scores[1]}
            stage = Stage(self.stages[table_stage(self._level)], self.net.stream, sizes)
            # The last kernel writes it straight to the host, which is sooner than a copy.
            host = PinnedBuffer(self.net.stream.context, stage.outputs[0].shape, np.float32)
            self._host[self._level] = host
            self._tables[self._level] = Recording(stage, given={**self.net.buffers, TABLE: host})
        self._tables[self._level].enqueue()

    def collect(self, count: int) -> list[Array]:
        """Return the first pictures' rows, once what was enqueued is done."""
        while True:
            tables = self._host[self._level].array[:count]
            found = [read_table(table, self.facts.most) for table in tables]
            if self._level == len(TABLES) - 1 or all(rows is not None for rows in found):
                break
            self._level, self._calm = self._level + 1, 0
            self.enqueue()
            self.net.stream.synchronize()
        if self._level:
            self._consider_shorter(tables)
        return [self._exactly(i) if rows is None else rows for i, rows in enumerate(found)]

    def _consider_shorter(self, tables: Array) -> None:
        length, _ = TABLES[self._level - 1]
        fits = not np.count_nonzero(tables[:, 4, length - 1])
        self._calm = self._calm + 1 if fits else 0
        if self._calm >= self._patience:  # it may still have too few rounds, so try ever less often
            self._level, self._calm = self._level - 1, 0
            self._patience = min(4 * self._patience, _MOST_PATIENCE)

    def _exactly(self, index: int) -> Array:
        stream, buffers = self.net.stream, self.net.buffers
        feed = {name: stream.download(buffers[name].row(index)) for name in (BOXES, SCORES)}
        return detection_rows(self._on_cpu.run(None, feed), self.facts.threshold)[: self.facts.most]

    @functools.cached_property
    def _on_cpu(self) -> InferenceSession:
        return Device().open(self.stages[EXACT], internal_options(threads=1))
