"""What each channel of a tensor held while the samples ran."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, building, op
from ortops.converter.graph.models import values_by_name
from ortops.converter.graph.shapes import concat, reduce
from ortops.converter.passes.precision.running import Feeds, run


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
    found = {}
    for x, reduced, sizes in _reduce(model, samples, values, "Min", "Max", "Sum", "SumSquare"):
        lows, highs, *sums = reduced
        with np.errstate(invalid="ignore"):
            means, squares = (s.sum(axis=0) * s.shape[1] / max(sum(sizes), 1) for s in sums)
            variances = np.fmax(squares - means**2, 0)
        found[x] = Statistics(lows, highs, means, variances, float(np.mean(sizes)))
    return found


def observe_peaks(
    model: ir.Model, samples: Iterable[Feeds], values: Iterable[ir.Value]
) -> dict[ir.Value, float]:
    """Return only each tensor's largest magnitude, which is quicker."""
    extremes = _reduce(model, samples, values, "Min", "Max")
    return {x: float(np.abs(reduced).max(initial=0)) for x, reduced, _ in extremes}


def _reduce(
    model: ir.Model, samples: Iterable[Feeds], values: Iterable[ir.Value], *kinds: str
) -> Iterator[tuple[ir.Value, list[Array], list[int]]]:
    """Yield each tensor with its reductions, as [pictures, channels], and its size in each run.

    They are computed inside the graph, so that no tensor needs to outlive its readers. For that,
    the first tensor's probe comes last: ONNX Runtime starts from the end.
    """
    probed, probes, wanted = model.clone(), {}, {str(x.name): x for x in values}
    with building(probed.graph):
        for name, x in reversed(values_by_name(probed.graph).items()):
            if name in wanted:
                has_channels = x.shape is not None and x.rank > 1 and x.sizes[1] is not None
                rows = op.Reshape(x, [0, 0, -1] if has_channels else [1, 1, -1])
                row = concat([reduce(kind, rows, [2], keep=False) for kind in kinds], 1)
                probes[wanted[name]] = str(row.name), str(op.Shape(rows).name)
    names = [name for pair in probes.values() for name in pair]
    runs = [results for results, _ in run(probed, samples, names)]
    for value, (reduced, shape) in probes.items():
        table = np.concatenate([results[reduced] for results in runs], dtype=float)
        yield value, np.split(table, len(kinds), axis=1), [int(r[shape].prod()) for r in runs]
