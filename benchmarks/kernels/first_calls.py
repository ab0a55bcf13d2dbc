"""The first 20 calls of a new process, beside OpenCV 4's, with the results dropped or kept."""

import multiprocessing
import time
from collections import deque

import numpy as np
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


def measure(case: Case, keep: bool, ours: bool) -> float:
    """The seconds of all calls together."""
    x = case.input()
    np.ones(CALLS * case.nbytes, np.uint8)  # a virtual machine's first touch costs its host too
    net, start = None if ours else opencv_net(case), time.perf_counter()
    results = (
        case.run(x) if net is None else (net.setInput(x), net.forward()) for _ in range(CALLS)
    )
    _kept = deque(results, maxlen=CALLS * keep)
    return time.perf_counter() - start


def main() -> None:
    print(f"The first {CALLS} calls of a process, in milliseconds, and OpenCV's time over that")
    print(f"{'MB':>47} {'results dropped':>18} {'results kept':>18}")
    ratios: dict[bool, list[float]] = {False: [], True: []}
    for case in CASES:
        cells = []
        for keep, found in ratios.items():
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as process:
                ours, opencv = (process.apply(measure, (case, keep, o)) for o in (True, False))
            found.append(opencv / ours)
            cells.append(f"{ours * 1e3:10.1f} ({found[-1]:4.1f}x)")
        print(case, *cells)
    summarise("opencv / auto, results dropped", ratios[False])
    summarise("opencv / auto, results kept", ratios[True])
