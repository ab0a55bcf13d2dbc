"""int8: measure each tensor's range, choose the layers, and quantize them.

A layer computes in int8 where that pays. Elsewhere only its weights are stored in int8.
"""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.passes.precision.backbone import activations, backbone, heads
from ortops.converter.passes.precision.drift import Baseline
from ortops.converter.passes.precision.int8.choosing import bearing, paying, products
from ortops.converter.passes.precision.int8.preparing import prepare
from ortops.converter.passes.precision.int8.quantizing import quantize
from ortops.converter.passes.precision.int8.weights import is_quantizable, round_layers, weights_of
from ortops.converter.passes.precision.samples import Samples
from ortops.converter.passes.precision.storage import to_bytes
from ortops.converter.passes.precision.trials import Spread, observe
from ortops.core.metadata import Decoding
from ortops.errors import ConversionError

log = logging.getLogger("ortops")

_MOST_SAMPLES = 128  # ranges have long settled by then
_STORAGE_SHARE = 0.5  # of the tolerance; stored weights save no time, so they get less


def to_int8(
    model: ir.Model, samples: Samples, baseline: Baseline, decoding: Decoding
) -> dict[str, int]:
    prepare(model)
    nodes = backbone(model.graph)
    if not (layers := list(filter(is_quantizable, nodes))):
        raise ConversionError("int8 needs a convolution or an inner product; this net has none")
    count = min(len(samples.items), _MOST_SAMPLES)
    spreads = _calibrate(model, nodes, samples, count)
    # A clipped peak costs far more than a coarser step, and few samples show few of the peaks.
    compute = partial(quantize, spreads=spreads, headroom=1 + 2 / math.sqrt(count))
    store = partial(round_layers, spreads=spreads, rounding=lambda node: to_bytes(weights_of(node)))

    def noise(change: Callable[[ir.Graph, list[ir.Node]], None], chosen: list[ir.Node]) -> float:
        trial, names = model.clone(), {node.name for node in chosen}
        change(trial.graph, [node for node in trial.graph if node.name in names])
        return baseline.noise(trial)

    log.info("Choosing the layers for int8")
    # In float, the heads neither round their scores into ties nor clip the best of them.
    last, tolerance = heads(nodes), _tolerance(model, baseline, decoding)
    inner = [node for node in layers if node not in last] or layers
    work = partial(products, spreads=spreads)
    robust = bearing(paying(inner, inner, spreads), work, partial(noise, compute), tolerance)
    computed = paying(inner, robust, spreads)
    stored = bearing(
        [node for node in layers if node not in computed],
        lambda node: weights_of(node).size,
        partial(noise, store),
        tolerance * _STORAGE_SHARE,
    )
    if not computed and not stored:
        raise ConversionError("the results collapse with any layer in int8; use float16")
    log.info("Quantizing")
    store(model.graph, stored)
    compute(model.graph, computed)
    return {"samples": count, "layers": len(layers), "computed": len(computed)}


def _calibrate(
    model: ir.Model, nodes: list[ir.Node], samples: Samples, count: int
) -> dict[str, Spread]:
    log.info("Calibrating")
    if all(_is_blank(x) for feeds in samples.take(count) for x in feeds.values()):
        raise ConversionError(
            "the calibration samples are blank, so the results would collapse on real input"
        )
    spreads = observe(model, samples.take(count), activations(nodes))
    if not all(math.isfinite(spread.high - spread.low) for spread in spreads.values()):
        raise ConversionError("the net gives NaN or infinity on the calibration samples")
    return spreads


def _tolerance(model: ir.Model, baseline: Baseline, decoding: Decoding) -> float:
    """Return the RMS by which the heads may move."""
    if decoding.task == "detection":
        return min(0.08, 0.25 * baseline.signal)  # in logits: a score moves by about 0.02
    if decoding.task == "classification" and any(n.op_type == "Softmax" for n in model.graph):
        return min(0.2, 0.1 * baseline.signal)
    return 0.05 * baseline.signal


def _is_blank(x: Array) -> bool:
    if x.ndim < 4 or math.prod(x.shape[2:]) == 1:
        return not np.ptp(x)
    planes = x.reshape(-1, 3).T if x.dtype == np.uint8 else x.reshape(len(x) * x.shape[1], -1)
    return bool(np.allclose(planes, planes[:, :1], rtol=1e-4, atol=0))
