"""Small models of the custom ops, for the tests of this folder and their child processes."""

import json

import numpy as np
from onnx import TensorProto, helper

from ortops import ops


def build(nodes, inputs, outputs, *, opset=18, **graph_fields):
    """`inputs` and `outputs` map names to dtypes."""

    def values(dtypes):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), None)
            for name, t in dtypes.items()
        ]

    graph = helper.make_graph(nodes, "test", values(inputs), values(outputs), **graph_fields)
    domains = sorted({node.domain for node in nodes} - {""})
    return helper.make_model(
        graph,
        opset_imports=[
            helper.make_opsetid("", opset),
            *(helper.make_opsetid(d, 1) for d in domains),
        ],
        functions=ops.functions(opset) if ops.DOMAIN in domains else [],
        ir_version=10,
    )


def reorg_node(x="x", y="y", stride=2):
    return helper.make_node("Reorg", [x], [y], domain=ops.DOMAIN, reorg_stride=stride)


def reorg_model(stride=2, dtype="float32", *, reshape=None, opset=18):
    """Reorg as the last node, or followed by a Reshape as in a converted file."""
    nodes = [reorg_node(y="raw" if reshape else "y", stride=stride)]
    if reshape:
        shape = helper.make_tensor("shape", TensorProto.INT64, [len(reshape)], reshape)
        nodes += [
            helper.make_node("Constant", [], ["shape"], value=shape),
            helper.make_node("Reshape", ["raw", "shape"], ["y"]),
        ]
    return build(nodes, {"x": dtype}, {"y": dtype}, opset=opset)


def prior_inputs(**changes):
    values = {
        "feature_size": [2, 3],
        "image_size": [20, 30],
        "width": [4, 8],
        "height": [4, 16],
        "offset_w": [0.5],
        "offset_h": [0.5],
        "step": [0, 0],
        "variance": [0.1, 0.1, 0.2, 0.2],
    } | changes
    return {k: np.array(v, "int64" if k.endswith("size") else "float32") for k, v in values.items()}


def prior_model(clip=0, *, opset=18):
    inputs = {name: array.dtype for name, array in prior_inputs().items()}
    node = helper.make_node("PriorBox", list(inputs), ["y"], domain=ops.DOMAIN, clip=clip)
    return build([node], inputs, {"y": "float32"}, opset=opset)


def layer_model(name, function, inputs=("x",), outputs=("y",), **params):
    domain = ops.python_op(name, function, len(inputs), len(outputs))
    node = helper.make_node(name, inputs, outputs, domain=domain, params=json.dumps(params))
    return build([node], dict.fromkeys(inputs, "float32"), dict.fromkeys(outputs, "float32"))


def ramp(*shape, dtype="float32"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


GOOD = {"x": ramp(1, 4, 4, 4)}
BAD = {"x": ramp(1, 4, 5, 4)}
