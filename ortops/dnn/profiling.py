"""Each layer's share of a forward's time, from ONNX Runtime's profile of one more run."""

import contextlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime as ort

from ortops.core.layer_table import LayerRow
from ortops.dnn.building import Built, build
from ortops.dnn.source import NetSource
from ortops.ops.op import Array
from ortops.running import cache

_WEIGHTED = ("Convolution", "Deconvolution", "InnerProduct")


def time_shares(source: NetSource, built: Built, inputs: Mapping[str, Array]) -> Array:
    """Programs ask on every frame, mostly for the total, so a session is measured only once."""
    if built.time_shares is None:
        key = built.recipe.key(source, "dnn time shares")
        if entry := None if source.classes else cache.find(key):
            built.time_shares = np.array(entry.notes["shares"])
        else:
            times = np.zeros(len(source.table.rows))
            with contextlib.suppress(OSError):  # there is no folder for the profile
                times = _layer_times(source, built, inputs)
                cache.store(key, notes={"shares": (times / max(times.sum(), 1)).tolist()})
            built.time_shares = times / max(times.sum(), 1)
    return np.asarray(built.time_shares)


def _layer_times(source: NetSource, built: Built, inputs: Mapping[str, Array]) -> Array:
    with tempfile.TemporaryDirectory() as folder:

        def new_options() -> ort.SessionOptions:
            options = built.recipe.session_options()
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
            return options

        feed = {name: inputs[name] for name in built.recipe.inputs}
        twin = build(source, built.recipe, [x.shape for x in feed.values()], new_options)
        assert twin
        for _ in range(2):  # the first run also allocates
            twin.session.run(None, feed)
        events = json.loads(Path(twin.session.end_profiling()).read_bytes(), strict=False)
    kernels = [event for event in events if event["name"].endswith("_kernel_time")]
    rows = source.table.rows
    ids = {row.origin: number for number, row in reversed(list(enumerate(rows)))}
    times, index = np.zeros(len(rows)), 0
    for event in kernels[len(kernels) // 2 :]:
        # A node of ONNX Runtime's own is named after one of ours, or else joins the one before.
        name = event["name"]
        starts = (name[:end] for end in range(len(name), 0, -1))
        origin = next(filter(None, map(twin.notes["origins"].get, starts)), "")
        index = ids.get(origin, index)
        fused = "Conv" in event["args"]["op_name"] or "Gemm" in event["args"]["op_name"]
        times[_weighted_before(rows, index) if fused else index] += event["dur"]
    return times


def _weighted_before(rows: list[LayerRow], index: int) -> int:
    """Like OpenCV, book a fused activation or batch norm to the layer that it follows."""
    at = index
    while rows[at].type not in _WEIGHTED:
        if not rows[at].inputs or not (source := max(layer for layer, _ in rows[at].inputs)):
            return index
        at = source - 1
    return at
