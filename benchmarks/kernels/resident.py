"""PyOpenCL array in and out, beside the device's plain copy or fill and the obvious kernels."""

import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyopencl as cl
from measure import ORDERS, Case, check, summarise
from pyopencl.array import empty, empty_like, to_device
from pyopencl.tools import ImmediateAllocator, MemoryPool

from ortops import kernels

REORGS = [
    ((1, 256, 512, 512), 2),
    ((1, 288, 384, 384), 3),
    ((1, 256, 512, 512), 4),
    ((1024, 64, 26, 26), 2),
    ((3, 99, 333, 351), 3),
]
MOVES = [
    *((shape, sign * stride) for shape, stride in REORGS for sign in (1, -1)),
    *((shape, order) for shape in [(8, 256, 128, 160), (9, 83, 191, 263)] for order in ORDERS),
    *(((1, 256, 512, 512), order) for order in [(0, 2, 3, 1), (0, 3, 1, 2)]),
    *(((6, 3, 1080, 1920), order) for order in [(0, 2, 3, 1), (0, 1, 3, 2), (0, 3, 2, 1)]),
    *(((6, 1080, 1920, 3), order) for order in [(0, 3, 1, 2), (0, 2, 1, 3)]),
    *(((29, 31, 33, 35, 37), order) for order in [(4, 3, 2, 1, 0), (0, 2, 4, 1, 3)]),
    *(((12, 16, 18, 20, 22, 24), order) for order in [(5, 3, 1, 4, 0, 2), (0, 1, 4, 2, 5, 3)]),
]
CASES = [Case(shape, move, dtype) for dtype in ("float32", "float16") for shape, move in MOVES]
GRIDS = [((1024, 1024), [2, 3]), ((2048, 2048), [2]), ((777, 1333), [2, 3, 4])]


class Device:
    """The default device, with a memory pool and the baseline kernels."""

    def __init__(self) -> None:
        self.queue = kernels.default_queue()
        self.pool = MemoryPool(ImmediateAllocator(self.queue))
        source = Path(__file__).with_name("baselines.cl").read_text()
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(self.queue.context, source).build()
        self.kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}

    def time(self, call: Callable[[], object], calls: int = 30) -> float:
        """Wall time for each of a series of calls, the wait for the last included. Median of 5."""
        times = []
        for _ in range(5):
            self.queue.finish()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            self.queue.finish()
            times.append((time.perf_counter() - start) / calls)
        return sorted(times)[2]

    def time_baseline(self, name: str, items: int, *arguments: object) -> float:
        kernel, size = self.kernels[name], math.ceil(items / 256) * 256
        kernel.set_args(np.uint32(items), *arguments)
        return self.time(lambda: cl.enqueue_nd_range_kernel(self.queue, kernel, (size,), (256,)))


def measure_move(device: Device, case: Case) -> tuple[float, float, float]:
    """The times of our kernel, of the faster of two plain copies, and of one item per element."""
    host = case.input()
    view = case.view(host).squeeze()
    expected = case.run(host, "numpy")  # the baseline, which follows the view, confirms it
    x = to_device(device.queue, host, allocator=device.pool)
    y = empty_like(x)
    check(case, case.run(x).get(), expected)
    copy = min(
        device.time(lambda: cl.enqueue_copy(device.queue, y.data, x.data)),
        device.time_baseline("copy", case.nbytes // 16, x.data, y.data),
    )
    axes = np.array([view.shape, np.array(view.strides) // view.itemsize], np.uint32).T.copy()
    arguments = x.data, y.data, np.int32(view.ndim), to_device(device.queue, axes).data
    naive = device.time_baseline(f"per_element_{view.itemsize}", x.size, *arguments)
    check(f"baseline of {case}", y.get(), expected)
    return device.time(lambda: case.run(x)), copy, naive


def measure_priors(device: Device, grid: tuple[int, int], ratios: list[int]) -> tuple[float, ...]:
    """The result's bytes, then the times of our kernel, of a fill, and of one item per cell."""
    queue, request = device.queue, (grid, (8 * grid[0], 8 * grid[1]), 30, 60, ratios)
    expected = kernels.prior_box(*request, backend="numpy")
    check(grid, kernels.prior_box(*request, queue=queue).get(), expected)
    y = empty(queue, expected.shape, np.float32)
    fill = min(
        device.time(lambda: cl.enqueue_fill_buffer(queue, y.data, np.float32(0.1), 0, y.nbytes)),
        device.time_baseline("fill", y.nbytes // 16, y.data),
    )
    sizes = np.stack(kernels.prior_sizes(*request[2:]), axis=1)
    arguments = y.data, np.int32(grid[1]), np.int32(len(sizes)), to_device(queue, sizes).data
    naive = device.time_baseline("per_cell", math.prod(grid), *arguments)
    np.testing.assert_allclose(y.get(), expected, atol=1e-6)
    ours = device.time(lambda: kernels.prior_box(*request, queue=queue, allocator=device.pool))
    return y.nbytes, ours, fill, naive


def main() -> None:
    device = Device()
    print(f"Resident on {device.queue.device.name}")
    print(f"{'MB':>47}   GB/s  of copy  x naive")
    moves = {}
    for case in CASES:
        ours, copy, naive = measure_move(device, case)
        moves[case] = 2 * case.nbytes / copy / 1e9, copy / ours, naive / ours
        print(case, f"{2 * case.nbytes / ours / 1e9:6.0f} {copy / ours:8.0%} {naive / ours:8.1f}")
    summarise("plain copy, GB/s read and written", (row[0] for row in moves.values()), "{:.0f}")
    for dtype in ("float32", "float16", ""):
        rows = [row for case, row in moves.items() if dtype in case.dtype]
        summarise(f"share of copy, {dtype or 'all'}", (row[1] for row in rows), "{:.0%}")
        summarise(f"one item per element / ours, {dtype or 'all'}", (row[2] for row in rows))
    for grid, ratios in GRIDS:
        nbytes, ours, fill, naive = measure_priors(device, grid, ratios)
        print(
            f"PriorBox {grid}, {nbytes / 1e6:.0f} MB: {nbytes / ours / 1e9:.0f} GB/s, "
            f"{fill / ours:.0%} of a fill, {naive / ours:.1f}x one item per cell"
        )
