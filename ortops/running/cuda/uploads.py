"""Bring pictures to the GPU by way of pinned memory, while it works on earlier ones."""

from collections.abc import Sequence

import numpy as np

from ortops.core.pictures import Pixels
from ortops.kernels.machine import core_count
from ortops.running.cuda.driver import Buffer, Context, Event, PinnedBuffer, Stream
from ortops.running.devices import Device
from ortops.session import internal_options

_COPYING_THREADS = 8
_READY_FOR = "2000"  # microseconds after a copy, before the threads sleep


class Packer:
    """Lays a few pictures end to end, with a model of one Concat.

    One core copies at a fraction of the bus's speed, and Python's threads take longer to wake
    than a picture takes to copy. ONNX Runtime's are ready at once.
    """

    def __init__(self, model: bytes) -> None:
        threads = min(_COPYING_THREADS, max(core_count() // 2, 1))
        options = internal_options(threads)
        options.add_session_config_entry("session.intra_op.spin_duration_us", _READY_FOR)
        self._session = Device().open(model, options)
        self._binding = self._session.io_binding()
        self._names = [x.name for x in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        self.count = len(self._names)

    def pack(self, pictures: Sequence[Pixels], address: int) -> int:
        """Return the number of bytes written."""
        parts = [picture.ravel() for picture in pictures]
        parts += [parts[0][:0]] * (self.count - len(parts))
        for name, part in zip(self._names, parts, strict=True):
            self._binding.bind_cpu_input(name, part)
        nbytes = sum(map(len, parts))
        self._binding.bind_output(self._output, "cpu", 0, np.uint8, [nbytes], address)
        self._session.run_with_iobinding(self._binding)
        return nbytes


class Upload:
    """Room for one batch of pictures, end to end, on the host and on the GPU."""

    def __init__(self, context: Context, nbytes: int) -> None:
        self.nbytes = nbytes
        self.host = PinnedBuffer(context, [nbytes], np.uint8)
        self.pixels = Buffer(context, [nbytes], np.uint8)
        self.stream, self._arrived = Stream(context), Event(context)

    def send_one(self, picture: Pixels, stream: Stream) -> None:
        """The first half crosses the bus while the second is copied."""
        staged = self.host.array[: picture.size].reshape(picture.shape)
        middle = len(picture) // 2
        half = middle * staged.strides[0]
        staged[:middle] = picture[:middle]
        stream.copy(self.pixels.address, self.host.address, half)
        staged[middle:] = picture[middle:]
        stream.copy(self.pixels.address + half, self.host.address + half, picture.size - half)

    def send(self, pictures: Sequence[Pixels], packer: Packer, then: Stream) -> None:
        """Copy on a stream of its own. What is next enqueued on the other waits for that."""
        offset = 0
        for first in range(0, len(pictures), packer.count):
            nbytes = packer.pack(pictures[first : first + packer.count], self.host.address + offset)
            self.stream.copy(self.pixels.address + offset, self.host.address + offset, nbytes)
            offset += nbytes
        self.stream.record(self._arrived)
        then.wait(self._arrived)
