"""An Identity goes, unless it is all that gives an output a name of its own."""

import onnx_ir as ir


def drop_identities(model: ir.Model) -> None:
    for node in list(model.graph):
        if node.domain or node.op_type != "Identity" or (source := node.inputs[0]) is None:
            continue
        result, name = node.outputs[0], node.outputs[0].name
        if result.is_graph_output():
            if source.producer() is None or source.is_graph_output():
                continue
            source.name = name
        result.replace_all_uses_with(source, replace_graph_outputs=True)
        model.graph.remove(node, safe=True)
