"""Run a model that is still being converted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, building, op
from ortops.converter.graph.shapes import reduce
from ortops.converter.passes.bodies import attach_bodies
from ortops.errors import ConversionError

Feeds: TypeAlias = dict[str, Array]
Results: TypeAlias = dict[str, Array]


def run(
    model: ir.Model, samples: Iterable[Feeds], names: Sequence[str] | None = None
) -> Iterator[Results]:
    """Yield the values of these names, or else the outputs, for each sample."""
    from ortops.session import InferenceSession, internal_options

    attach_bodies(model)
    proto = ir.to_proto(model)
    names = [output.name for output in proto.graph.output] if names is None else names
    for name in sorted(set(names) - {output.name for output in proto.graph.output}):
        proto.graph.output.add(name=name)
    options = internal_options()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = InferenceSession(proto, options, ["CPUExecutionProvider"], backend="numpy")
        del proto
        for feeds in samples:
            yield dict(zip(names, session.run(names, feeds), strict=True))
    except ValueError:  # such as a picture that cannot be read
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ConversionError(f"the model must run to lower its precision: {error}") from error


@dataclass
class Spread:
    """What a tensor held."""

    low: float
    high: float
    means: Array  # of each channel
    size: float


def observe(
    model: ir.Model, samples: Iterable[Feeds], values: Iterable[ir.Value]
) -> dict[str, Spread]:
    """Measure tensors inside the graph, so that none needs to outlive its readers."""
    probed, probes = model.clone(), {}
    twins = ir.convenience.create_value_mapping(probed.graph)
    with building(probed.graph):
        for name in dict.fromkeys(str(value.name) for value in values):
            x = op.Identity(twins[name])
            if x.shape is None or x.rank < 2 or x.sizes[1] is None:
                x = op.Reshape(x, [1, 1, -1])
            # Two steps, since ONNX Runtime is far quicker along the last axes.
            rows = [
                reduce(kind, reduce(kind, x, range(2, x.rank)), [0])
                for kind in ("Min", "Max", "Mean")
            ]
            probes[name] = str(op.Concat(*rows, axis=0).name), str(op.Shape(x).name)
    seen = list(run(probed, samples, [probe for pair in probes.values() for probe in pair]))
    spreads = {}
    for name, (probe, shape) in probes.items():
        low, high, mean = np.stack([results[probe].reshape(3, -1) for results in seen], axis=1)
        size = float(np.mean([results[shape].prod() for results in seen]))
        spreads[name] = Spread(float(low.min()), float(high.max()), mean.mean(axis=0), size)
    return spreads
