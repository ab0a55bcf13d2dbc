import numpy as np
import onnx_ir as ir
import pytest
from precision.lowered import arrays, stack

import ortops
from ortops.converter.passes.precision.drift import Baseline
from ortops.core.metadata import Decoding


@pytest.mark.parametrize(("gain", "moved"), [(1, 0), (1.1, 0.1), (0, None), (np.inf, None)])
def test_a_small_change_is_reported_and_a_collapse_is_refused(gain, moved):
    model = ir.from_proto(ortops.convert(**stack(1)))
    baseline = Baseline(model, [{"data": x} for x in arrays(2)])
    weights = model.graph[0].inputs[1]
    weights.const_value = ir.tensor(weights.const_value.numpy() * gain, name=weights.name)
    if moved is None:
        with pytest.raises(ortops.ConversionError, match="collapse in int8"):
            baseline.drift(model, Decoding(), "int8")
    else:
        assert baseline.drift(model, Decoding(), "int8") == {"conv0": {"error": moved}}
