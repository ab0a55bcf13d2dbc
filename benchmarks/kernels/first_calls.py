"""The first 20 calls of a new process, beside OpenCV 4's, with the results dropped or kept."""

import multiprocessing
import time
from collections import deque
from collections.abc import Callable

from host import opencv_net
from measure import Case, summarise

CALLS = 20
CASES = [
    Case((1, 64, 26, 26), 2),
    Case((1, 128, 56, 56), (0, 2, 3, 1)),
    Case((1, 720, 1280, 3), (0, 3, 1, 2)),
    Case((1, 3, 720, 1280), (0, 2, 3, 1)),
    Case((2, 96, 150, 150), (0, 2, 3, 1)),
    Case((2, 96, 150, 150), (0, 2, 1, 3)),
    Case((1, 128, 152, 152), 2),
    Case((1, 64, 508, 508), 2),
]


def measure(case: Case, keep: bool) -> tuple[float, float]:
    """The seconds of all calls together: ours, then OpenCV's."""
    x = case.input()

    def total(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        _results = deque((call() for _ in range(CALLS)), maxlen=CALLS * keep)
        return time.perf_counter() - start

    total(x.copy)  # the first to touch a virtual machine's memory pays its host too
    ours, net = total(lambda: case.run(x)), opencv_net(case)
    return ours, total(lambda: (net.setInput(x), net.forward()))


def main() -> None:
    print(f"The first {CALLS} calls of a process, in milliseconds, and OpenCV's time over that")
    print(f"{'MB':>47} {'results dropped':>18} {'results kept':>18}")
    ratios: dict[bool, list[float]] = {False: [], True: []}
    for case in CASES:
        cells = []
        for keep, found in ratios.items():
            with multiprocessing.get_context("spawn").Pool(1) as process:
                ours, opencv = process.apply(measure, (case, keep))
            found.append(opencv / ours)
            cells.append(f"{ours * 1e3:10.1f} ({found[-1]:4.1f}x)")
        print(case, *cells)
    summarise("opencv / auto, results dropped", ratios[False])
    summarise("opencv / auto, results kept", ratios[True])
