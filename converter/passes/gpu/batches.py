"""Let a model for one picture take several, where no picture can affect another's result."""

import onnx_ir as ir

from ortops.converter.graph import Tensor, building, op
from ortops.converter.graph.nodes import ACTIVATIONS, ARITHMETIC
from ortops.converter.graph.rewriting import constant, work_on

# These work on each picture of their first input by itself.
_BY_PICTURE = {
    *ACTIVATIONS,
    *("Abs", "Cast", "Exp", "HardSwish", "Identity", "Log", "Neg", "Softplus", "Sqrt"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"),
    *("BatchNormalization", "InstanceNormalization", "LRN", "Reciprocal", "ThresholdedRelu"),
    *("Conv", "ConvTranspose", "DepthToSpace", "MatMul", "Pad", "Resize", "SpaceToDepth"),
}
_BROADCASTING = {*ARITHMETIC, "Equal", "Greater", "Less", "Min", "Pow", "PRelu", "Where"}
_USUAL_AXIS = {"ArgMax": 0, "Concat": 0, "Flatten": 1, "Gather": 0, "Softmax": -1, "Split": 0}
_AXES_INPUT = {"Slice": 3, "Squeeze": 1, "Unsqueeze": 1}


def free_batch(graph: ir.Graph, picture: Tensor) -> str | None:
    """Make the batch a symbol if it is 1, and return that. None if pictures must go one by one."""
    assert picture.shape is not None
    batch, reached, nodes = picture.shape[0], {picture: None}, []
    for node in graph:
        if node.op_type != "Shape" and any(x in reached for x in node.inputs):
            if not _keeps_apart(node, [x in reached for x in node.inputs], batch):
                return None
            reached |= dict.fromkeys(y for y in node.outputs if isinstance(y, Tensor))
            nodes.append(node)
    if not isinstance(batch, int):
        return batch.value
    if not all(y in reached for y in graph.outputs):
        return None
    with building(graph) as builder:
        for node in nodes:
            work_on(node)
            if node.op_type == "Reshape":
                _change_first(node, 1, [0])  # which keeps the input's
            elif node.op_type == "Resize" and len(node.inputs) > 3:
                _change_first(node, 3, op.Gather(op.Shape(node.inputs[0]), [0]))
        symbol = builder.unique("pictures")
    for value in reached:
        value.shape = ir.Shape([symbol, *(value.shape or ())[1:]])
    graph.sort()
    return symbol


def _change_first(node: ir.Node, position: int, first: Tensor | list[int]) -> None:
    sizes = node.inputs[position]
    node.replace_input_with(position, op.Concat(first, op.Slice(sizes, [1], [99]), axis=0))


def _keeps_apart(node: ir.Node, varying: list[bool], batch: int | ir.SymbolicDim) -> bool:
    x, y = node.inputs[varying.index(True)], node.outputs[0]
    if (
        x is None
        or not x.shape
        or not y.shape
        or (isinstance(y.shape[0], int) and y.shape[0] != batch)
    ):
        return False
    kind, rank = node.op_type, len(y.shape if node.op_type == "Unsqueeze" else x.shape)
    if kind in _BROADCASTING:
        inputs = (each for each, varies in zip(node.inputs, varying, strict=True) if varies)
        return all(each and each.shape and len(each.shape) == len(y.shape) for each in inputs)
    if not (all(varying) if kind == "Concat" else not any(varying[1:])):
        return False
    if kind == "Reshape":
        target = constant(node.inputs[1])
        return y.shape[0] == batch or (target is not None and int(target[0]) in (0, batch))
    if kind == "Transpose":
        return tuple(node.attributes.get_ints("perm", ()))[:1] == (0,)
    if kind == "Gemm":
        return not node.attributes.get_int("transA")
    if kind in _USUAL_AXIS:
        return node.attributes.get_int("axis", _USUAL_AXIS[kind]) not in (0, -rank)
    if position := 1 if kind.startswith("Reduce") else _AXES_INPUT.get(kind):
        given = constant(node.inputs[position]) if len(node.inputs) > position else None
        axes = node.attributes.get_ints("axes", [0]) if given is None else given.tolist()
        return not {0, -rank} & set(axes)
    return kind in _BY_PICTURE
