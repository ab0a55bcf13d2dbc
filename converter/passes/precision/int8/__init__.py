"""int8: calibrate, quantize the operations that gain by it, and back off while the drift is high.

operations     what can run on integers
placement      which of those should, by a model of their cost
equalization   a factor for each channel     }
ranges         a step for each tensor        }  how integers stand for values
rounding       the weights, and their bias   }
padding, stems the shapes that fast kernels want
writing        the nodes
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.graph import Array, Tensor, building
from ortops.converter.graph.rewriting import apply, drop_identities
from ortops.converter.passes.cpu.lrn import expand_lrn
from ortops.converter.passes.cpu.pools import cascade_pools, pool_early
from ortops.converter.passes.cpu.powers import expand_powers
from ortops.converter.passes.cpu.subsampling import subsample_early
from ortops.converter.passes.precision.backbone import backbone, heads
from ortops.converter.passes.precision.drift import Baseline, Drift
from ortops.converter.passes.precision.int8.operations import Operation, read_operations
from ortops.converter.passes.precision.int8.placement import Placement
from ortops.converter.passes.precision.int8.ranges import choose_grids
from ortops.converter.passes.precision.int8.sensitivity import sensitivities
from ortops.converter.passes.precision.int8.writing import quantize, store_in_bytes
from ortops.converter.passes.precision.samples import Samples
from ortops.converter.passes.precision.statistics import Observed, observe
from ortops.converter.passes.precision.storage import round_to_halves
from ortops.errors import ConversionError

log = logging.getLogger("ortops")

# Tuning leaves integers alone, so those of its rewrites that pay on them come first.
_TUNING = (subsample_early, cascade_pools, drop_identities, pool_early, expand_lrn, expand_powers)
_ATTEMPTS = 3
_AIM = 0.85  # of the tolerated drift, since the next attempt's can only be estimated
_STORAGE_SHARE = 0.5  # stored weights save no time, so they get less of it


def to_int8(
    conversion: Conversion, samples: Samples, baseline: Baseline, *, portable: bool
) -> Drift:
    """`portable` is the symmetric form, wherever it is accurate, for runtimes such as TensorRT."""
    apply([] if portable else _TUNING, result := conversion.model)
    model = result.clone()  # each attempt starts from it again
    with building(model.graph):
        operations = read_operations(nodes := backbone(model.graph))
    if not (layers := [each for each in operations if each.is_learned]):
        raise ConversionError("int8 needs a convolution or an inner product; this net has none")
    seen = _calibrate(model, operations, samples)
    # A last layer's results are neither clipped nor rounded into ties.
    last = set(heads(nodes))
    able = [each for each in operations if each.nodes[0] not in last or each.can_give_floats]

    def attempt(computed: Sequence[Operation], stored: Sequence[Operation] = ()) -> Drift:
        result.graph = model.graph.clone()
        store_in_bytes(result, stored, seen)
        quantize(result, computed, seen, symmetric=portable)
        round_to_halves(result.graph)
        return baseline.compare(result)

    log.info("Quantizing")
    placement = Placement(able, seen, portable=portable)
    drift = attempt(computed := placement.choose())
    if drift.excess > 1 and computed:
        log.info("Finding the sensitive layers")
        groups = samples.affordable(4e10, least=1, most=8)
        noises = _noises(
            computed, seen, sensitivities(operations, seen), portable, groups, attempt, drift
        )
        budget = _AIM**2
        for left in reversed(range(_ATTEMPTS + 1)):
            computed = placement.within(noises, budget) if left else []
            if (drift := attempt(computed)).excess <= 1 or not computed:
                break
            budget = sum(noises.get(x, 0) for x in _tensors(computed)) * (_AIM / drift.excess) ** 2

    stored = sorted((each for each in layers if each not in computed), key=_weights)
    tolerated = min(1, math.hypot(drift.excess, _STORAGE_SHARE))
    for count in dict.fromkeys([len(stored), len(stored) // 2, len(stored) // 4]):
        larger, accepted = stored[len(stored) - count :], result.graph
        if sum(map(_weights, larger)) > 0.05 * sum(map(_weights, layers)):
            if (smaller := attempt(computed, larger)).excess <= tolerated:
                drift = smaller
                break
            result.graph = accepted
    else:
        if not computed:
            raise ConversionError("the results collapse with any layer in int8; use float16")
    count = sum(each.is_learned for each in computed)
    conversion.options["int8"] = {
        "samples": len(samples.items),
        "layers": len(layers),
        "computed": count,
    }
    return drift


def _weights(layer: Operation) -> int:
    return layer.filters.weights.size if layer.filters else 0


def _tensors(operations: Sequence[Operation]) -> list[Tensor]:
    return list(dict.fromkeys(x for each in operations for x in each.tensors))


def _calibrate(model: ir.Model, operations: Sequence[Operation], samples: Samples) -> Observed:
    log.info("Calibrating")
    if all(_is_blank(x) for feeds in samples for x in feeds.values()):
        raise ConversionError(
            "the calibration samples are blank, so the results would collapse on real input"
        )
    unbounded = [each.before_activation for each in operations]
    seen = observe(model, samples, [*_tensors(operations), *unbounded])
    if not all(np.isfinite([found.peaks, found.means]).all() for found in seen.values()):
        raise ConversionError("the net gives NaN or infinity on the calibration samples")
    return seen


def _is_blank(x: Array) -> bool:
    if x.ndim < 4 or math.prod(x.shape[2:]) == 1:
        return not np.ptp(x)
    planes = x.reshape(-1, 3).T if x.dtype == np.uint8 else x.reshape(len(x) * x.shape[1], -1)
    return bool(np.allclose(planes, planes[:, :1], rtol=1e-4, atol=0))


def _noises(
    operations: Sequence[Operation],
    seen: Observed,
    sensitive: Mapping[Tensor, Array],
    symmetric: bool,
    groups: int,
    attempt: Callable[[Sequence[Operation]], Drift],
    whole: Drift,
) -> Mapping[Tensor, float]:
    """Estimate what each tensor adds to the square of the drift: independent noises add up so.

    Runs of operations are tried alone. Within a run, a tensor is blamed by how coarse its step
    is for the variation of its channels.
    """
    coarseness = {
        x: float(sensitive[x] @ np.square(grid.step / grid.gains)) + 1e-30
        for x, grid in choose_grids(operations, seen, symmetric=symmetric).items()
    }
    noises = dict.fromkeys(coarseness, 0.0)
    count, groups = len(operations), min(groups, len(operations))
    for index in range(groups):
        run = operations[index * count // groups : (index + 1) * count // groups]
        excess = min((attempt(run) if groups > 1 else whole).excess, 1e3)
        total = sum(coarseness[x] for x in _tensors(run))
        for x in _tensors(run):
            noises[x] = max(noises[x], (excess**2 + 1e-6) * coarseness[x] / total)
    scale = min(whole.excess, 1e3) ** 2 / sum(noises.values())
    return {x: noise * scale for x, noise in noises.items()}
