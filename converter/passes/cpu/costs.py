"""What ONNX Runtime's kernels cost, in nanoseconds on two AVX2 cores. Only the ratios matter."""

import functools
import math

import numpy as np
import onnx
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import enlargement, window_of

PRODUCT = 1 / 95  # one multiply and add, in a kernel that runs at the processor's peak
FETCH = 0.04  # waiting for one weight, where a kernel computes as they arrive
PASS = 0.13  # reading and writing one value
CROSSING = 0.3  # moving one value between the blocked layout and channels last
NODE = 3000.0  # starting a kernel
LOADING = 4.0  # computing one weight while the session opens
RUNS = 200  # a slower start must pay for itself within this many runs

_TYPICAL_SIDE = 320


@functools.cache
def block_size() -> int:
    """Ask ONNX Runtime how many channels it keeps together here: 8 with AVX2, 16 with AVX-512."""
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
    except Exception:  # this processor has no blocked layout; the errors share no narrower base
        return 1


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Sizes:
    """The height and width of each map; where they are symbolic, those of a typical picture."""

    def __init__(self, graph: ir.Graph) -> None:
        self._guesses: dict[ir.Value, tuple[int, int]] = {}
        for node in graph:
            sources = [value for value in node.inputs if _has_sides(value)]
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
        height, width = self._guesses.get(value, (_TYPICAL_SIDE, _TYPICAL_SIDE))
        return value.sizes[2] or height, value.sizes[3] or width

    def values(self, value: ir.Value | None) -> int:
        """How many numbers a map holds for one picture."""
        assert isinstance(value, Tensor)
        return math.prod(self.sides(value)) * value.fixed(1)


def _has_sides(value: ir.Value | None) -> bool:
    return isinstance(value, Tensor) and value.shape is not None and value.rank == 4
