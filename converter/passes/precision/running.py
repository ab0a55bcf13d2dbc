"""Run a model that is still being converted."""

from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.graph.models import values_by_name
from ortops.converter.graph.rewriting import prune
from ortops.converter.passes.bodies import inline_bodies
from ortops.errors import ConversionError

Feeds: TypeAlias = dict[str, Array]
Results: TypeAlias = dict[str, Array]

_WORTH_LENDING = 2**14  # values


def run(
    model: ir.Model, samples: Iterable[Feeds], names: Sequence[str]
) -> Iterator[tuple[Results, float]]:
    """Compute only the named values. Yield them for each sample, with the seconds that it took."""
    from onnxruntime import OrtValue

    from ortops.session import InferenceSession, internal_options

    part, names = model.clone(), list(dict.fromkeys(names))
    values = values_by_name(part.graph)
    part.graph.outputs[:] = [values[name] for name in names]
    prune(part)
    inline_bodies(part)  # so that no kernel of ours is needed
    options = internal_options()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Weights are lent, since a serialized model would be three more copies of them.
    lent = {}
    for name, value in part.graph.initializers.items():
        if (tensor := value.const_value) is not None and tensor.size > _WORTH_LENDING:
            lent[name] = OrtValue.ortvalue_from_numpy(array := np.ascontiguousarray(tensor.numpy()))
            value.const_value = ir.ExternalTensor(
                "lent", 0, array.nbytes, tensor.dtype, shape=ir.Shape(array.shape), name=name
            )
    options.add_external_initializers(list(lent), list(lent.values()))
    try:
        session = InferenceSession(ir.to_proto(part), options, ["CPUExecutionProvider"])
        for feeds in samples:
            start = perf_counter()
            results = session.run(None, feeds)
            yield dict(zip(names, results, strict=True)), perf_counter() - start
    except ValueError:  # such as a picture that cannot be read
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ConversionError(f"the model must run to lower its precision: {error}") from error
