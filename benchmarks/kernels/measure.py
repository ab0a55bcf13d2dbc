"""What both parts of the benchmark share: cases, timing and summaries."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortops import kernels

Shape = tuple[int, ...]
_NOISE = np.random.default_rng(0).integers(0, 256, 1_000_003, np.uint8)  # repeats at a prime
ORDERS = list(itertools.permutations(range(4)))


class Case(NamedTuple):
    """A permute if `move` is an order; a Reorg if it is a stride, reversed if negative."""

    shape: Shape
    move: Shape | int
    dtype: str = "float32"

    def __str__(self) -> str:
        if isinstance(self.move, int):
            name = f"{'reorg' if self.move > 0 else 'reverse'} {abs(self.move)}"
        else:
            name = "permute " + "".join(map(str, self.move))
        return f"{name:15}{'x'.join(map(str, self.shape)):18}{self.dtype:8}{self.nbytes / 1e6:6.1f}"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def input(self) -> NDArray[Any]:
        return np.resize(_NOISE, self.nbytes).view(self.dtype).reshape(self.shape)

    def run(self, x: Any, backend: kernels.Backend = "auto") -> Any:
        if isinstance(self.move, int):
            return kernels.reorg(x, abs(self.move), reverse=self.move < 0, backend=backend)
        return kernels.permute(x, self.move, backend=backend)

    def view(self, x: NDArray[Any]) -> NDArray[Any]:
        """A view of `x` that holds the result's values in their order."""
        if not isinstance(self.move, int):
            return x.transpose(self.move)
        (n, _, _, w), s = x.shape, abs(self.move)
        if self.move > 0:
            return x.reshape(n, -1, s, w, s).transpose(0, 2, 4, 1, 3)
        return x.reshape(n, s, s, -1, w).transpose(0, 3, 1, 4, 2)


def check(name: object, result: NDArray[Any], expected: NDArray[Any]) -> None:
    if not np.array_equal(result.ravel().view(np.uint8), expected.ravel().view(np.uint8)):
        raise SystemExit(f"WRONG RESULT: {name}")


def medians(calls: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The median time of each call. They take turns, so that a disturbance hits all alike."""
    times: list[list[float]] = [[] for _ in calls]
    turns = list(zip(calls, times, strict=True))
    for _ in range(4):
        turns.reverse()  # a call that follows single-threaded work finds the other cores asleep
        for call, samples in turns:
            end = time.perf_counter() + seconds / 4
            while (start := time.perf_counter()) < end:
                call()
                samples.append(time.perf_counter() - start)
    return [statistics.median(samples) for samples in times]


def summarise(title: str, ratios: Iterable[float], form: str = "{:.2f}x") -> None:
    values = list(ratios)
    mean, low, high = map(
        form.format, (statistics.geometric_mean(values), min(values), max(values))
    )
    print(f"{title:44} geometric mean {mean}, from {low} to {high} ({len(values)} cases)")
