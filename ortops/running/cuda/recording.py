"""A session on fixed buffers, whose kernels are recorded once and then launched by one call."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from ortops.running.cuda.driver import Buffer, Context, Graph, PinnedBuffer, Stream
from ortops.running.devices import Device
from ortops.session import internal_options

_MEMORY = "cuda"
_PLAIN_RUNS = 3  # by then kernels are chosen, memory is planned, and more runs are likely
# Opening a session waits for the whole GPU, which would spoil another thread's recording.
_exclusive = threading.RLock()


def dtype_of(value: Any) -> np.dtype[Any]:
    name = value.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype({"float": "float32", "double": "float64"}.get(name, name))


def is_fixed(values: Sequence[Any]) -> bool:
    return all(isinstance(size, int) for value in values for size in value.shape)


class Stage:
    """A model that only enqueues its work on a stream.

    `sizes` gives numbers to its symbols. With None they stay, and the CPU works sizes out.
    """

    def __init__(self, model: Any, stream: Stream, sizes: Mapping[str, int] | None) -> None:
        self.stream = stream

        def session(whole: bool) -> Any:
            options = internal_options(threads=1)
            options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
            for symbol, size in (sizes or {}).items():
                options.add_free_dimension_override_by_name(symbol, size)
            device = Device("cuda", stream.context.index)
            return device.open(model, options, user_compute_stream=stream.handle.value)

        self.is_on_gpu = False
        with _exclusive:
            if sizes is not None:
                with contextlib.suppress(Exception):  # some node needs the CPU
                    self.session, self.is_on_gpu = session(whole=True), True
            if not self.is_on_gpu:
                self.session = session(whole=False)
        self.inputs, self.outputs = self.session.get_inputs(), self.session.get_outputs()
        self._binding = self.session.io_binding()
        self._no_wait = ort.RunOptions()
        self._no_wait.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def enqueue(self, places: Mapping[str, tuple[Sequence[int], int]]) -> None:
        """Run on the tensors of these shapes and addresses, by name."""
        binding, index = self._binding, self.stream.context.index
        for values, bind in (self.inputs, binding.bind_input), (self.outputs, binding.bind_output):
            for value in values:
                bind(value.name, _MEMORY, index, dtype_of(value).type, *places[value.name])
        self.session.run_with_iobinding(binding, self._no_wait)


class Recording:
    """A stage of fixed sizes with its buffers, and host copies of the outputs in `fetched`.

    A launch costs microseconds, where a plain run costs as much again for each kernel.
    """

    def __init__(
        self, stage: Stage, fetched: Sequence[str] = (), given: Mapping[str, Buffer] | None = None
    ) -> None:
        self.stage, self.stream, context = stage, stage.stream, stage.stream.context
        self.buffers = {
            x.name: (given or {}).get(x.name) or Buffer(context, x.shape, dtype_of(x))
            for x in (*stage.inputs, *stage.outputs)
        }
        self.fetched = {
            name: PinnedBuffer(context, self.buffers[name].shape, self.buffers[name].dtype)
            for name in fetched
        }
        self.graph: Graph | None = None
        self._runs = 0

    def enqueue(self) -> None:
        self._runs += 1
        if self.graph:
            self.stream.launch(self.graph)
            return
        self._plainly()
        if self._runs == _PLAIN_RUNS and self.stage.is_on_gpu:
            self.graph = self._record()
            if self.graph is None:
                with contextlib.suppress(Exception):  # CUDA reports a failed recording once more
                    self._plainly()
                self._plainly()

    def _record(self) -> Graph | None:
        """A recording misses what a kernel does on the host, so it must repeat the last result."""
        outputs = [self.buffers[y.name] for y in self.stage.outputs]
        wanted = list(map(self.stream.download, outputs))
        try:
            with _exclusive:
                graph = self.stream.capture(self._plainly)
        except Exception:  # a kernel waits for a result; ONNX Runtime's errors share no base
            return None
        for buffer in outputs:
            self.stream.spoil(buffer)
        self.stream.launch(graph)
        pairs = zip(map(self.stream.download, outputs), wanted, strict=True)
        same = all(
            np.array_equal(got, want) or np.allclose(got, want, 1e-2, 1e-3, equal_nan=True)
            for got, want in pairs
        )
        return graph if same else None

    def _plainly(self) -> None:
        self.stage.enqueue({name: (b.shape, b.address) for name, b in self.buffers.items()})
        for name, host in self.fetched.items():
            self.stream.copy(host.address, self.buffers[name].address, host.nbytes)


class Replay:
    """Stands in for a session's `run`, at fixed input sizes. `sizes` fixes any symbols.

    A model whose outputs vary in size gets ordinary runs.
    """

    def __init__(self, model: Any, device: Device, sizes: Mapping[str, int] | None = None) -> None:
        self._context, self._lock = Context(device.index), threading.Lock()
        with self._context:
            self._stage = stage = Stage(model, Stream(self._context), sizes or {})
            self._recording, self._staged = None, {}
            if stage.is_on_gpu and is_fixed([*stage.inputs, *stage.outputs]):
                self._recording = Recording(stage, [y.name for y in stage.outputs])
                for x in stage.inputs:
                    self._staged[x.name] = PinnedBuffer(self._context, x.shape, dtype_of(x))
        self.get_inputs, self.get_outputs = stage.session.get_inputs, stage.session.get_outputs

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, npt.NDArray[Any]]
    ) -> list[npt.NDArray[Any]]:
        with self._context, self._lock:
            recording, stream = self._recording, self._stage.stream
            if recording is None:
                return list(self._stage.session.run(names, feed))
            try:
                for name, host in self._staged.items():
                    if feed[name].shape != host.shape:
                        raise ValueError(f"{name!r} must be {host.shape}, not {feed[name].shape}")
                    np.copyto(host.array, feed[name])
                    stream.copy(recording.buffers[name].address, host.address, host.nbytes)
                recording.enqueue()
            finally:
                stream.synchronize()
            return [recording.fetched[name].array.copy() for name in names or recording.fetched]
