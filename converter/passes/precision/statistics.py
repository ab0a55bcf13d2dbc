"""What each channel of a tensor held while the samples ran."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, building, op
from ortops.converter.graph.models import values_by_name
from ortops.converter.graph.shapes import concat, reduce
from ortops.converter.passes.precision.running import Feeds, run

_REDUCTIONS = ("Min", "Max", "Sum", "SumSquare")


@dataclass(frozen=True)
class Statistics:
    lows: Array  # [pictures, channels]
    highs: Array
    means: Array  # [channels]
    variances: Array
    size: float  # values in the tensor

    @property
    def peaks(self) -> Array:
        """The largest magnitude in each channel."""
        return np.asarray(np.maximum(-self.lows.min(axis=0), self.highs.max(axis=0)))


Observed: TypeAlias = Mapping[ir.Value, Statistics]


def observe(model: ir.Model, samples: Iterable[Feeds], values: Iterable[ir.Value]) -> Observed:
    """Reduce the tensors inside the graph, so that none needs to outlive its readers."""
    probed = model.clone()
    twins = values_by_name(probed.graph)
    with building(probed.graph):
        probes = {value: _probe(twins[str(value.name)]) for value in dict.fromkeys(values)}
    names = [name for pair in probes.values() for name in pair]
    runs, found = [results for results, _ in run(probed, samples, names)], {}
    for value, (reduced, shape) in probes.items():
        rows = np.concatenate([results[reduced] for results in runs], dtype=float)
        lows, highs, sums, squares = np.split(rows, len(_REDUCTIONS), axis=1)
        count = sum(float(results[shape].prod()) for results in runs)
        with np.errstate(invalid="ignore"):
            means, squares = (x.sum(axis=0) * x.shape[1] / max(count, 1) for x in (sums, squares))
            variances = np.fmax(squares - means**2, 0)
        found[value] = Statistics(lows, highs, means, variances, count / len(runs))
    return found


def _probe(x: Tensor) -> tuple[str, str]:
    has_channels = x.shape is not None and x.rank > 1 and x.sizes[1] is not None
    rows = op.Reshape(x, [0, 0, -1] if has_channels else [1, 1, -1])
    reduced = concat([reduce(kind, rows, [2], keep=False) for kind in _REDUCTIONS], 1)
    return str(reduced.name), str(op.Shape(x).name)
