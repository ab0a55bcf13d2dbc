"""The standard-ONNX bodies, which need no extensions."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator
from ops.op_models import GOOD, prior_inputs, prior_model, ramp, reorg_model

from ortops import kernels, ops
from ortops.session import InferenceSession

GOLDEN = Path(__file__).with_name("golden.onnx")


def stock(model):
    return ort.InferenceSession(model.SerializeToString())


def with_ranks(model, inputs, output_rank):
    """The checker wants shapes on inputs and outputs."""
    for value in model.graph.input:
        for size in inputs[value.name].shape:
            value.type.tensor_type.shape.dim.add(dim_value=size)
    for _ in range(output_rank):
        model.graph.output[0].type.tensor_type.shape.dim.add()
    return model


def cases(opset=18):
    priors = prior_inputs()
    return [
        (with_ranks(reorg_model(opset=opset), GOOD, 4), GOOD, kernels.reorg(GOOD["x"], 2)),
        (
            with_ranks(prior_model(1, opset=opset), priors, 3),
            priors,
            kernels.prior_box(**priors, clip=True),
        ),
    ]


@pytest.mark.parametrize("opset", range(13, onnx.defs.onnx_opset_version() + 1))
def test_bodies_are_valid_at_every_opset(opset):
    for model, feed, expected in cases(opset):
        onnx.checker.check_model(model, full_check=True)
        np.testing.assert_array_equal(ReferenceEvaluator(model).run(None, feed)[0], expected)


def test_an_older_opset_is_refused():
    with pytest.raises(ValueError, match="not 12"):
        ops.functions(12)


def test_inlined_bodies_run_in_openvino():
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO may send usage data
    openvino = pytest.importorskip("openvino")
    core = openvino.Core()
    for model, feed, expected in cases():
        plain = core.read_model(onnx.inliner.inline_local_functions(model).SerializeToString())
        compiled = core.compile_model(plain, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        np.testing.assert_allclose(compiled(feed)[0], expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 6, 4, 4), (1, 4, 5, 4), (1, 4, 4, 5), (4, 4, 4)])
def test_reorg_body_refuses_a_shape_that_the_stride_does_not_divide(shape):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        stock(reorg_model()).run(None, {"x": ramp(*shape)})


@pytest.mark.parametrize("session", [InferenceSession, ort.InferenceSession])
def test_a_stored_file_keeps_its_meaning(session):
    """Files outlive releases: never regenerate golden.onnx to make this pass."""
    shuffled, priors = session(GOLDEN).run(None, {"x": ramp(1, 4, 2, 2)})
    assert shuffled.shape == (1, 16, 1, 1)
    assert shuffled.ravel().tolist() == [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]
    # A 1x2 map of a 16x32 image, steps (8, 0), offsets w 0.5 and h 0.25, one 8x12 (w x h) box.
    corners = [4 / 32, 0, 12 / 32, 8 / 16, 20 / 32, 0, 28 / 32, 8 / 16]
    assert priors.tolist() == [[corners, [0.125, 0.25, 0.5, 1] * 2]]


def test_the_signatures_are_those_of_the_stored_file():
    def signatures(functions):
        return [(f.domain, f.name, [*f.input], [*f.output], [*f.attribute]) for f in functions]

    assert signatures(ops.functions(18)) == signatures(onnx.load(GOLDEN).functions)
