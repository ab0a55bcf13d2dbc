"""A standard node whose inputs are all constant becomes a constant, unless that is large."""

import math

import onnx_ir as ir

from ortops.converter import limits
from ortops.converter.graph import Array, current
from ortops.converter.graph.models import extract
from ortops.converter.graph.rewriting import graph_pass, replace, work_on
from ortops.errors import ConversionError

_LARGEST = 2**20  # values; anything larger is cheaper to compute when the file is loaded


@graph_pass
def fold_constants(model: ir.Model) -> None:
    graph = model.graph
    for node in list(graph):
        shape = node.inputs[0].shape if node.op_type == "Shape" and node.inputs[0] else None
        if shape is not None and shape.is_static() and not node.attributes:
            replace(node.outputs[0], current().constant(shape.numpy()))
    nodes = _foldable(graph)
    results = [
        value
        for node in nodes
        for value in node.outputs
        if any(reader not in nodes for reader in value.consumers())
    ]
    if results:
        for value, array in zip(results, _evaluate(model, results), strict=True):
            work_on(value.producer() or graph[0])
            replace(value, current().constant(array))


def _foldable(graph: ir.Graph) -> dict[ir.Node, None]:
    nodes: dict[ir.Node, None] = {}
    budget = limits.ALL_CONSTANT_VALUES
    for node in graph:
        inputs = [value for value in node.inputs if value is not None]
        if node.domain or node.op_type == "Loop" or any(v.is_graph_output() for v in node.outputs):
            continue
        if _unpacks(node):
            continue
        if all(value.const_value is not None or value.producer() in nodes for value in inputs):
            shapes = [v.shape for v in node.outputs if v.shape is not None and v.shape.is_static()]
            size = sum(math.prod(shape.numpy()) for shape in shapes)
            if size <= min(_LARGEST, budget):
                nodes[node], budget = None, budget - size
    return nodes


def _unpacks(node: ir.Node) -> bool:
    """Weights that are stored in fewer bits must stay so."""
    packed = ir.DataType.FLOAT16, ir.DataType.INT8
    return any(value is not None and value.dtype in packed for value in node.inputs) or (
        node.op_type == "DequantizeLinear"
    )


def _evaluate(model: ir.Model, results: list[ir.Value]) -> list[Array]:
    import onnxruntime as ort

    from ortops.session import internal_options

    proto = extract(model, [], results)
    options = internal_options(threads=1)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
        return list(session.run(None, {}))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ConversionError(f"a constant part of the net cannot be computed: {error}") from error
