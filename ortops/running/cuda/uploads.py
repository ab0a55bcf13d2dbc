"""Bring pictures to the GPU by way of pinned memory, while it works on earlier ones."""

import itertools
from collections.abc import Sequence
from concurrent.futures import Executor, Future, wait

import numpy as np

from ortops.core.pictures import Pixels
from ortops.running.cuda.driver import Buffer, Context, Event, PinnedBuffer, Stream

COPIERS = 8  # threads; one alone fills pinned memory at a quarter of the bus's speed


class Upload:
    """Room for one batch of pictures, end to end, on the host and on the GPU."""

    def __init__(self, context: Context, nbytes: int) -> None:
        self.context, self.nbytes = context, nbytes
        self.host = PinnedBuffer(context, [nbytes], np.uint8)
        self.pixels = Buffer(context, [nbytes], np.uint8)
        self._stream, self._arrived = Stream(context), Event(context)
        self._copying: list[Future[None]] = []

    def send_one(self, picture: Pixels, stream: Stream) -> None:
        """The first half crosses the bus while the second is copied."""
        middle = len(picture) // 2
        self._send(picture[:middle], 0, stream)
        self._send(picture[middle:], picture[:middle].size, stream)

    def start(self, pictures: Sequence[Pixels], copiers: Executor) -> None:
        offsets = itertools.accumulate((picture.size for picture in pictures), initial=0)
        placed = list(zip(pictures, offsets, strict=False))

        def copy(first: int) -> None:
            with self.context:
                for picture, offset in placed[first::COPIERS]:
                    self._send(picture, offset, self._stream)

        self._copying = [copiers.submit(copy, first) for first in range(COPIERS)[: len(placed)]]

    def hand_to(self, stream: Stream) -> None:
        """Let what is enqueued there next wait for the pictures."""
        for copying in self._copying:
            copying.result()
        self._stream.record(self._arrived)
        stream.wait(self._arrived)

    def settle(self) -> None:
        wait(self._copying)
        self._stream.synchronize()

    def _send(self, picture: Pixels, offset: int, stream: Stream) -> None:
        np.copyto(self.host.array[offset : offset + picture.size].reshape(picture.shape), picture)
        stream.copy(self.pixels.address + offset, self.host.address + offset, picture.size)
