"""NumPy array in, NumPy array out, beside the same layer of OpenCV 4."""

import itertools
import statistics
import threading
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from measure import ORDERS, Case, check, medians, summarise

from ortops import kernels

USUAL = [(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (0, 2, 1, 3)]
CASES = [
    *(Case((1, 64, n, n), move) for n in (26, 38, 64) for move in [2, *USUAL]),
    *(Case((1, 256, n, n), move) for n in (52, 128, 312) for move in [2, 4, *USUAL]),
    *(Case((1, 3, n, n), move) for n in (300, 1081) for move in USUAL),
    *(Case((2, 72, n, n), 3) for n in (39, 237)),
    *(Case((4, 37, 101, 123), order) for order in ORDERS),
    Case((12, 14, 16, 18, 20), (4, 2, 0, 3, 1)),
    Case((9, 10, 11, 12, 13, 14), (5, 3, 1, 4, 0, 2)),
]
BANDS = {"0.1 to 2 MB": (0, 2e6), "2 to 100 MB": (2e6, 1e9), "all sizes": (0, 1e9)}


class Times(NamedTuple):
    opencv: float  # setInput and forward
    opencv_layer: float  # by OpenCV's own profile, into memory that it holds already
    numpy: float
    opencl: float
    auto: float


def opencv_net(case: Case) -> Any:
    import cv2

    if isinstance(case.move, int):
        layer = f'type: "Reorg" reorg_param {{ reorg_stride: {case.move} }}'
    else:
        layer = f'type: "Permute" permute_param {{ order: {list(case.move)} }}'
    text = f"""input: "x" input_shape {{ dim: {list(case.shape)} }}
        layer {{ name: "y" bottom: "x" top: "y" {layer} }}"""
    return cv2.dnn.readNetFromCaffe(np.frombuffer(text.encode(), np.uint8))


def measure(case: Case) -> Times:
    import cv2

    x, net, ticks = case.input(), opencv_net(case), []

    def opencv() -> Any:
        net.setInput(x)
        y = net.forward()
        ticks.append(net.getPerfProfile()[0])
        return y

    calls = [opencv, *(partial(case.run, x, backend) for backend in ("numpy", "opencl", "auto"))]
    expected = case.view(x).copy()
    for call in calls:
        check(case, call(), expected)
    for _ in range(20):  # `auto` gets OpenCL ready, and makes its choice
        case.run(x)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
    whole, *ours = medians(calls, 0.06)
    return Times(whole, statistics.median(ticks) / cv2.getTickFrequency(), *ours)


def main() -> None:
    print(f"Host to host; OpenCL on {kernels.default_queue().device.name}; times in microseconds")
    print(f"{'MB':>47}", *(f"{name:>12}" for name in (*Times._fields, "opencv/auto")))
    results = {}
    for case in CASES:
        times = results[case] = measure(case)
        print(case, *(f"{t * 1e6:12.0f}" for t in times), f"{times.opencv / times.auto:11.1f}x")
    for peer, (band, (low, high)) in itertools.product(("opencv", "opencv_layer"), BANDS.items()):
        chosen = [times for case, times in results.items() if low <= case.nbytes < high]
        summarise(f"{peer} / auto, {band}", (getattr(t, peer) / t.auto for t in chosen))
    summarise("opencv / numpy", (t.opencv / t.numpy for t in results.values()))
    summarise("auto / faster backend", (t.auto / min(t.numpy, t.opencl) for t in results.values()))
