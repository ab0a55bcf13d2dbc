"""Time the ops inside sessions, beside the same file in a stock ONNX Runtime."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from rich.console import Console
from rich.table import Table

from ortops import ops
from ortops.ops.op import Array
from ortops.session import InferenceSession, register

COPIES = 5

Case = tuple[str, bytes, dict[str, Array]]


def single(
    op: str, feed: dict[str, Array], constants: dict[str, Array], **attributes: Any
) -> bytes:
    """One op and the Reshape that follows it in a converted file."""
    domain = "" if op == "Neg" else ops.DOMAIN
    *operands, shape = [*feed, *constants]
    graph = helper.make_graph(
        [
            helper.make_node(op, operands, ["raw"], domain=domain, **attributes),
            helper.make_node("Reshape", ["raw", shape], ["y"]),
        ],
        op,
        [
            helper.make_tensor_value_info(k, onnx.TensorProto.FLOAT, x.shape)
            for k, x in feed.items()
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(x, k) for k, x in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18)] + [helper.make_opsetid(domain, 1)] * bool(domain)
    functions = ops.functions(18) if domain else []
    model = helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)
    return model.SerializeToString()


def reorg(c: int, side: int) -> Case:
    feed = {"x": np.random.default_rng(0).standard_normal((1, c, side, side), np.float32)}
    constants = {"shape": np.array([1, 4 * c, side // 2, side // 2])}
    return f"Reorg 1x{c}x{side}x{side}", single("Reorg", feed, constants, reorg_stride=2), feed


def prior_box(side: int, sizes: int) -> Case:
    lists = {
        "width": range(30, 30 + sizes),
        "height": range(60, 60 + sizes),
        "offset_w": [0.5],
        "offset_h": [0.5],
        "step": [0, 0],
        "variance": [0.1, 0.1, 0.2, 0.2],
    }
    constants = {
        "feature_size": np.array([side, side]),
        "image_size": np.array([300, 300]),
        **{name: np.array(values, np.float32) for name, values in lists.items()},
        "shape": np.array([1, 2, side * side * sizes * 4]),
    }
    return f"PriorBox {side}x{side}x{sizes}", single("PriorBox", {}, constants, clip=0), {}


def cases() -> Iterator[Case]:
    feed = {"x": np.ones(1, np.float32)}
    yield "No Python op", single("Neg", feed, {"shape": np.array([1])}), feed
    yield from (reorg(4, 2), reorg(64, 26), reorg(64, 38), reorg(64, 208))
    yield from (prior_box(1, 4), prior_box(19, 6), prior_box(38, 4))


def with_copies(content: bytes) -> bytes:
    """The model with more of its two nodes, which ONNX Runtime runs though nothing reads them."""
    model = onnx.load_from_string(content)
    op, reshape = model.graph.node
    for i in range(COPIES):
        model.graph.node.extend([op, reshape])
        model.graph.node[-2].output[0] = model.graph.node[-1].input[0] = f"raw{i}"
        model.graph.node[-1].output[0] = f"y{i}"
    return model.SerializeToString()


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The best mean of each call over interleaved rounds."""
    number = max(3, int(0.01 / min(timeit.repeat(calls[0], number=1))))
    rounds = [[timeit.timeit(call, number=number) for call in calls] for _ in range(20)]
    return list(np.min(rounds, 0) / number * 1e6)


def start_up(statement: str) -> float:
    """Milliseconds for a new process to import a runtime and open a model with Reorg."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.onnx").write_bytes(reorg(64, 26)[1])
        for _ in range(5):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", statement], cwd=folder, check=True)
            times.append(time.perf_counter() - start)
    return min(times) * 1e3


def main() -> None:
    table = Table("Microseconds", "one more node", "run: ours", "registered", "stock")
    for name, model, feed in cases():
        sessions = [
            InferenceSession(with_copies(model)),
            InferenceSession(model),
            ort.InferenceSession(model, register()),
            ort.InferenceSession(model),
        ]
        calls = [partial(session.run, None, feed) for session in sessions]
        for call in calls:
            np.testing.assert_array_equal(call()[0], calls[-1]()[0])
        repeated, *runs = microseconds(*calls)
        table.add_row(name, *(f"{t:.1f}" for t in [(repeated - runs[0]) / COPIES, *runs]))
    Console().print(table)
    for module in ("ortops.session", "onnxruntime"):
        took = start_up(f"import {module}; {module}.InferenceSession('m.onnx')")
        print(f"Start-up with {module}: {took:.0f} ms")


if __name__ == "__main__":
    main()
