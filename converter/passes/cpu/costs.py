"""What ONNX Runtime's kernels cost on the processor that we tune for, in nanoseconds.

The constants were fitted on two cores of a Zen 5; the rate with AVX2 is a Zen 3's. Nothing is timed
during a conversion, so a machine always writes the same file.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import onnx
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution, enlargement, window_of
from ortops.converter.graph.rewriting import Pass, graph_pass, operand, rewrite
from ortops.kernels.machine import core_count

_PRODUCTS_PER_CORE = {8: 48, 16: 116}  # in a nanosecond, by the block, which is a vector's width


class Processor:
    """`threads` of this machine (0: all), for a session that is to repay its start in `runs`.

    `picture` is the height and width to expect where a model leaves them open.
    """

    def __init__(
        self, threads: int = 0, runs: int = 1000, picture: Sequence[int] | None = None
    ) -> None:
        self.picture = picture or (320, 320)
        self.threads = threads = min(threads or core_count(), core_count())
        # Arithmetic scales with the cores; shared caches do less, and main memory soon stops.
        self.value: float = 0.21 / threads**0.7  # reading and writing one
        self.reorder = 2.3 * self.value  # moving one between NCHWc and NHWC
        self.weight = 0.26 / min(threads, 4)  # fetching one from main memory
        self.node = 1500 + 250 * threads  # starting a kernel
        self.loading = 4 / runs  # a run's share of computing one weight as the session opens

    @property
    def block(self) -> int:
        return block_size()

    @property
    def product(self) -> float:
        """One multiply-add, in a kernel that runs at the processor's peak."""
        return 1 / (_PRODUCTS_PER_CORE.get(self.block, 40) * self.threads)


_assumed: ContextVar[Processor | None] = ContextVar("processor", default=None)


def cpu() -> Processor:
    return _assumed.get() or Processor()


@contextmanager
def assuming(processor: Processor) -> Iterator[None]:
    token = _assumed.set(processor)
    try:
        yield
    finally:
        _assumed.reset(token)


@functools.cache
def block_size() -> int:
    """Ask ONNX Runtime for the c of its NCHWc layout: 8 with AVX2, 16 with AVX-512, 1 if none."""
    import onnxruntime as ort

    from ortops.session import internal_options

    trial = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13, "com.microsoft.nchwc": 1]>'
        "trial (float[1, 4, 1, 1] x) => (float[1, C, 1, 1] y)"
        "{y = com.microsoft.nchwc.ReorderInput(x)}"
    )
    options = internal_options(threads=1)
    try:
        session = ort.InferenceSession(trial.SerializeToString(), options, ["CPUExecutionProvider"])
        return int(session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].shape[1])
    except Exception:  # ONNX Runtime's errors share no narrower base
        return 1


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def direct_cost(conv: Convolution, pixels: int) -> float:
    """The time of a convolution in NCHWc, for so many pixels of output."""
    filters, channels = conv.weights.shape[:2]
    weights = round_up(filters, cpu().block) * math.prod(conv.kernel)
    if conv.is_depthwise:  # each product needs a load
        return float(weights * pixels * 2.2 * cpu().product)
    weights *= round_up(channels, cpu().block) if channels > cpu().block else channels
    # The weights arrive during the arithmetic, unless there is little of that.
    return float(weights * (pixels * 0.97 * cpu().product + cpu().weight * min(1, 36 / pixels)))


class MapSizes:
    """The size of each map; where it is symbolic, that for one typical picture."""

    def __init__(self, graph: ir.Graph) -> None:
        self._guesses: dict[ir.Value, tuple[int, int]] = {}
        for node in graph:
            sources = [x for x in node.inputs if x and x.shape is not None and len(x.shape) == 4]
            if not sources:
                continue
            sides = [max(side) for side in zip(*map(self.sides, sources), strict=True)]
            if window := window_of(node, "Conv", "MaxPool", "AveragePool"):
                sides = [-(-n // s) for n, s in zip(sides, window.strides, strict=True)]
            elif window := window_of(node, "ConvTranspose"):
                sides = [n * s for n, s in zip(sides, window.strides, strict=True)]
            elif scales := enlargement(node):
                sides = [math.ceil(n * s) for n, s in zip(sides, scales, strict=True)]
            self._guesses.update(dict.fromkeys(node.outputs, (sides[0], sides[1])))

    def sides(self, value: ir.Value | None) -> tuple[int, int]:
        assert isinstance(value, Tensor)
        # A map that a rule has just built is about as large as the one that it came from.
        source = value
        while source not in self._guesses and (node := source.producer()) and any(node.inputs[:1]):
            source = operand(node)
        height, width = self._guesses.get(source, cpu().picture)
        return value.sizes[2] or height, value.sizes[3] or width

    def pixels(self, value: ir.Value | None) -> int:
        assert isinstance(value, Tensor)
        return (value.sizes[0] or 1) * math.prod(self.sides(value))

    def values(self, value: ir.Value | None) -> int:
        assert isinstance(value, Tensor)
        return self.pixels(value) * value.fixed(1)


def sized_pass(rule: Callable[[ir.Node, MapSizes], Tensor | None]) -> Pass:
    """Like `node_pass`, for a rule that weighs costs."""

    def change(model: ir.Model) -> None:
        sizes = MapSizes(model.graph)
        rewrite(model, lambda node: rule(node, sizes))

    return functools.wraps(rule)(graph_pass(change))
