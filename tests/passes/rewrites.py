"""Build a small graph, apply one rewrite, and require the same results from the new graph."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from nets import noise

from ortops.converter.graph import building, op
from ortops.converter.graph.models import new_input, new_model
from ortops.converter.graph.rewriting import prune


def build(net, shape, opset=18):
    model = new_model("net", [x := new_input("x", shape)], opset)
    with building(model.graph):
        results = net(x)
    model.graph.outputs.extend(results if isinstance(results, list) else [results])
    prune(model)
    return model


def conv(x, filters, kernel=1, stride=1, pad=None, groups=1, dilation=1):
    """A convolution with seeded weights that keep the scale of its input."""
    kernel = np.broadcast_to(kernel, 2).tolist()
    shape = (filters, x.fixed(1) // groups, *kernel)
    seed = len(x.graph)
    weights = noise(*shape, seed=seed) * np.float32(np.sqrt(3 / np.prod(shape[1:])))
    pads = [k // 2 * dilation for k in kernel] * 2 if pad is None else np.resize(pad, 4).tolist()
    window = {"kernel_shape": kernel, "strides": [stride] * 2, "dilations": [dilation] * 2}
    return op.Conv(x, weights, noise(filters, seed=seed), group=groups, pads=pads, **window)


def pool(x, kernel, stride, pads=(0, 0, 0, 0)):
    return op.MaxPool(x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=list(pads))


def run(model, x, level=ort.GraphOptimizationLevel.ORT_ENABLE_ALL):
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    session = ort.InferenceSession(proto.SerializeToString(), options)
    names = [y.name for y in session.get_outputs()]
    return dict(zip(names, session.run(None, {"x": x}), strict=True))


def check(rewrite, net, shape, *, symbolic=False, opset=18, scale=1.0, tolerance=2e-5):
    """Return the rewritten model, having compared its outputs and their names."""
    model = build(net, ["N", shape[1], "H", "W"] if symbolic else shape, opset)
    x = noise(*shape, seed=1000) * np.float32(scale)
    want = run(model, x, ort.GraphOptimizationLevel.ORT_DISABLE_ALL)
    model = ir.from_proto(ir.to_proto(model))  # a pass takes a model from a file too
    rewrite(model)
    got = run(model, x)
    assert list(got) == list(want)
    for name, expected in want.items():
        assert got[name].shape == expected.shape
        spread = np.sqrt(np.mean(np.square(expected)))
        np.testing.assert_allclose(got[name], expected, rtol=tolerance, atol=tolerance * spread)
    return model


def operators(model):
    return Counter(node.op_type for node in model.graph)


def nodes(model, op_type):
    return [node for node in model.graph if node.op_type == op_type]


def weight_shapes(model):
    return [tuple(node.inputs[1].shape) for node in nodes(model, "Conv")]


def leaves_alone(rewrite, net, shape):
    model = build(net, shape)
    before = list(model.graph)
    return not rewrite(model) and set(model.graph) == set(before)
