"""int8: calibrate, quantize the operations that gain by it, and back off while the drift is high.

operations     what can run on integers
placement      which of those should, by a model of their cost
sensitivity    where noise does harm
search         the attempts, until the drift is tolerable
equalization   a factor for each channel     }
ranges         a step for each tensor        }  how integers stand for values
rounding       the weights, and their bias   }
padding, stems the shapes that fast kernels want
writing        the nodes
"""

import logging
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.graph import Array, building
from ortops.converter.graph.rewriting import apply, drop_identities
from ortops.converter.passes.cpu.lrn import expand_lrn
from ortops.converter.passes.cpu.padding import pad_channels
from ortops.converter.passes.cpu.pools import cascade_pools, pool_early
from ortops.converter.passes.cpu.powers import expand_powers
from ortops.converter.passes.cpu.subsampling import subsample_early
from ortops.converter.passes.precision.backbone import backbone, from_first_weights, heads
from ortops.converter.passes.precision.drift import Baseline, Drift
from ortops.converter.passes.precision.int8.operations import Operation, read_operations, tensors_of
from ortops.converter.passes.precision.int8.search import Search
from ortops.converter.passes.precision.samples import Samples
from ortops.converter.passes.precision.statistics import Observed, observe
from ortops.errors import ConversionError

log = logging.getLogger("ortops")

# Tuning leaves integers alone, so those of its rewrites that pay on them come first.
_TUNING = (
    subsample_early,
    cascade_pools,
    drop_identities,
    pool_early,
    pad_channels,  # which needs whole stretches of float32, before any border cuts them
    expand_lrn,
    expand_powers,
)


def to_int8(
    conversion: Conversion, samples: Samples, baseline: Baseline, *, portable: bool
) -> Drift:
    """`portable` is the symmetric form, wherever it is accurate, for runtimes such as TensorRT."""
    apply([] if portable else _TUNING, conversion.model)
    model = conversion.model.clone()  # each attempt starts from it
    with building(model.graph):
        nodes = backbone(model.graph)
        operations = read_operations(from_first_weights(nodes))
    if not (layers := [each for each in operations if each.is_learned]):
        raise ConversionError("int8 needs a convolution or an inner product; this net has none")
    seen = _calibrate(model, operations, samples)
    search = Search(model, operations, seen, baseline, portable)

    log.info("Quantizing")
    # A last layer's results are neither clipped nor rounded into ties.
    last = set(heads(nodes))
    able = [each for each in operations if each.nodes[0] not in last or each.can_give_floats]
    best = search.compute(able, runs=samples.affordable(4e10, least=1, most=8))
    best = search.store(best, layers)
    if not best.computed and not best.stored:
        raise ConversionError("the results collapse with any layer in int8; use float16")
    conversion.model.graph = best.model.graph
    conversion.options["int8"] = {
        "samples": len(samples.items),
        "layers": len(layers),
        "computed": sum(each.is_learned for each in best.computed),
    }
    return best.drift


def _calibrate(model: ir.Model, operations: Sequence[Operation], samples: Samples) -> Observed:
    log.info("Calibrating")
    if all(_is_blank(x) for feeds in samples for x in feeds.values()):
        raise ConversionError(
            "the calibration samples are blank, so the results would collapse on real input"
        )
    unbounded = [each.before_activation for each in operations]
    seen = observe(model, samples, [*tensors_of(operations), *unbounded])
    if not all(np.isfinite([found.peaks, found.means]).all() for found in seen.values()):
        raise ConversionError("the net gives NaN or infinity on the calibration samples")
    return seen


def _is_blank(x: Array) -> bool:
    if x.ndim < 4 or math.prod(x.shape[2:]) == 1:
        return not np.ptp(x)
    planes = x.reshape(-1, 3).T if x.dtype == np.uint8 else x.reshape(len(x) * x.shape[1], -1)
    return bool(np.allclose(planes, planes[:, :1], rtol=1e-4, atol=0))
