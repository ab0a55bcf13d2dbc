"""Pictures in and answers out, on the stages that `ortops.core.stages` lists."""

import functools
import itertools
import math
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ortops.core.pictures import Pixels
from ortops.core.stages import EXACT, FRAME, NET, PACK, PREPARE
from ortops.running.cuda.driver import Context, Event, Stream
from ortops.running.cuda.recording import Recording, Stage, is_fixed
from ortops.running.cuda.suppression import Suppressor
from ortops.running.cuda.uploads import Packer, Upload
from ortops.running.devices import Device
from ortops.running.engine import Answer, Facts
from ortops.session import internal_options

_BATCH_BYTES = 2**27  # of pixels
_STEADY = 3  # batches of one size that earn it a recording
_MOST_STEADY = 8


class VaryingSizes(Exception):
    """ONNX Runtime cannot tell the net's sizes ahead of a run, so it has no use for this engine."""


class CudaEngine:
    def __init__(
        self, stages: Mapping[str, bytes], facts: Facts, device: Device, batch_size: int
    ) -> None:
        self.stages, self.facts = stages, facts
        # Each size has a session with its own copy of the weights, so there are few.
        sizes = [1, max(batch_size // 4, 1), batch_size] if facts.shares_batch else [1]
        self.batch_sizes, self.batch_size = sorted(set(sizes)), max(sizes)
        self._context, self._lock = Context(device.index), threading.Lock()
        self._nets: dict[int, Recording] = {}
        self._suppressors: dict[int, Suppressor] = {}
        self._uploads: dict[int, Upload] = {}
        self._steady: dict[Hashable, Recording] = {}
        self._seen: Counter[Hashable] = Counter()
        self._framed: dict[int, tuple[int, ...]] = {}  # the picture size that each net was told
        self._frame = Device().open(stages[FRAME], internal_options(1)) if FRAME in stages else None
        with self._context:
            self._stream = Stream(self._context)
            self._finished, *self._prepared = (Event(self._context) for _ in range(3))
            self._prepare = Stage(stages[PREPARE], self._stream, None)
            self._net(1)

    def run(self, pictures: Sequence[Pixels], deliver: Callable[[Answer], object]) -> None:
        with self._context, self._lock:
            try:
                if len(pictures) == 1:
                    deliver(self._run_one(pictures[0]))
                else:
                    self._run_batches(self._batches(pictures), deliver)
            except BaseException:  # the next call must find the buffers idle
                for upload in self._uploads.values():
                    upload.stream.synchronize()
                self._stream.synchronize()
                raise

    def _run_one(self, picture: Pixels) -> Answer:
        upload, net = self._upload(0, picture.size), self._net(1)
        upload.send_one(picture, self._stream)
        self._enqueue_prepare([picture], upload, net)
        self._enqueue_net(1, picture.shape)
        self._stream.synchronize()
        return self._collect(1, 1)[0]

    def _run_batches(
        self, batches: Iterable[Sequence[Pixels]], deliver: Callable[[Answer], object]
    ) -> None:
        """While the GPU has one batch, the last one's results are made and the next is uploaded."""
        collect: Callable[[], Sequence[Answer]] = list
        for index, batch in enumerate(batches):
            upload = self._upload(index % 2, sum(picture.size for picture in batch))
            net = self._net(size := min(each for each in self.batch_sizes if each >= len(batch)))
            self._prepared[index % 2].synchronize()  # the batch that had this upload before
            upload.send(batch, self._packer, then=self._stream)
            self._enqueue_prepare(batch, upload, net)
            self._stream.record(self._prepared[index % 2])
            self._finished.synchronize()
            answers = collect()  # before the net overwrites them
            self._enqueue_net(size, batch[0].shape)
            self._stream.record(self._finished)
            collect = functools.partial(self._collect, size, len(batch))
            for answer in answers:
                deliver(answer)
        self._finished.synchronize()
        for answer in collect():
            deliver(answer)

    @functools.cached_property
    def _packer(self) -> Packer:
        return Packer(self.stages[PACK])

    def _batches(self, pictures: Sequence[Pixels]) -> Iterator[Sequence[Pixels]]:
        # A letterbox also tells the net where the picture lies, once for the whole batch.
        one_size = self._frame is not None
        for _, alike in itertools.groupby(pictures, lambda p: one_size and p.shape):
            batch: list[Pixels] = []
            room = _BATCH_BYTES
            for picture in alike:
                if batch and (len(batch) == self.batch_size or picture.size > room):
                    yield batch
                    batch, room = [], _BATCH_BYTES
                batch.append(picture)
                room -= picture.size
            yield batch

    def _net(self, size: int) -> Recording:
        if size not in self._nets:
            sizes = {self.facts.batch_symbol: size} if self.facts.batch_symbol else {}
            stage = Stage(self.stages[NET], self._stream, sizes)
            if not is_fixed(stage.outputs):
                raise VaryingSizes
            detects = EXACT in self.stages
            net = Recording(stage, [] if detects else [y.name for y in stage.outputs])
            if detects:
                self._suppressors[size] = Suppressor(self.stages, self.facts, net)
            self._nets[size] = net
        return self._nets[size]

    def _upload(self, slot: int, needed: int) -> Upload:
        if slot not in self._uploads or self._uploads[slot].nbytes < needed:
            self._stream.synchronize()  # it may be reading the old one
            self._uploads[slot] = Upload(self._context, 1 << needed.bit_length())
            self._steady.clear()  # and so would these
            self._seen.clear()
        return self._uploads[slot]

    def _enqueue_prepare(self, batch: Sequence[Pixels], upload: Upload, net: Recording) -> None:
        shapes = [picture.shape for picture in batch]
        key = (upload, net, *shapes)
        if steady := self._steady.get(key) or self._steadied(key, shapes, upload, net):
            steady.enqueue()
            return
        (source,), (data,) = self._prepare.inputs, self._prepare.outputs
        target = net.buffers[data.name]
        read, written = upload.pixels.address, target.address
        for shape, alike in itertools.groupby(shapes):
            count = len(list(alike))
            ends = ((count, *shape), read), ((count, *target.shape[1:]), written)
            self._prepare.enqueue(dict(zip((source.name, data.name), ends, strict=True)))
            read += count * math.prod(shape)
            written += count * target.nbytes // target.shape[0]

    def _steadied(
        self, key: Hashable, shapes: Sequence[tuple[int, ...]], upload: Upload, net: Recording
    ) -> Recording | None:
        """Fix `prepare` to a size that keeps coming, as a camera's does."""
        if len(self._seen) > 1000:
            self._seen.clear()
        self._seen[key] += len(set(shapes)) == 1
        if self._seen[key] < _STEADY:
            return None
        if len(self._steady) == _MOST_STEADY:
            del self._steady[oldest := next(iter(self._steady))]
            self._seen[oldest] = -100 * _STEADY  # sizes that take turns must not keep recording
        (source,), (data,) = self._prepare.inputs, self._prepare.outputs
        shape, target = (len(shapes), *shapes[0]), net.buffers[data.name]
        sizes = {s: n for s, n in zip(source.shape, shape, strict=True) if isinstance(s, str)}
        given = {
            source.name: upload.pixels.view(shape),
            data.name: target.view((len(shapes), *target.shape[1:])),
        }
        self._steady[key] = Recording(Stage(self.stages[PREPARE], self._stream, sizes), given=given)
        return self._steady[key]

    def _enqueue_net(self, size: int, shape: tuple[int, ...]) -> None:
        net = self._nets[size]
        if self._frame and self._framed.get(size) != shape:
            feed = {self._frame.get_inputs()[0].name: np.empty((1, *shape), np.uint8)}
            for y, array in zip(
                self._frame.get_outputs(), self._frame.run(None, feed), strict=True
            ):
                self._stream.copy(net.buffers[y.name].address, array.ctypes.data, array.nbytes)
            self._framed[size] = shape
        net.enqueue()
        if size in self._suppressors:
            self._suppressors[size].enqueue()

    def _collect(self, size: int, count: int) -> Sequence[Answer]:
        if size in self._suppressors:
            return self._suppressors[size].collect(count)
        arrays = {name: host.array for name, host in self._nets[size].fetched.items()}
        return [{name: x[i : i + 1].copy() for name, x in arrays.items()} for i in range(count)]
