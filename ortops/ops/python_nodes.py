"""Finds the Python ops in a serialised model, and makes it safe for them."""

import mmap
from collections.abc import Iterator
from typing import Any, Self

from ortops.ops.op import DOMAIN
from ortops.ops.python_layer import DOMAIN_PREFIX

_BODIES_DOMAIN = f"{DOMAIN}.bodies"


class PythonNodes:
    """An outline of a model that mentions our domains. Each edit says if it changed anything."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._graphs = [
            graph for root in (model.graph, *model.functions) for graph in _with_subgraphs(root)
        ]
        self._nodes = [n for graph in self._graphs for n in graph.node if _is_ours(n.domain)]

    @classmethod
    def of(cls, source: str | bytes) -> Self | None:
        """None if it has none, or is no model: ONNX Runtime will say so."""
        try:
            if isinstance(source, bytes):
                return cls._parse(source)
            with (
                open(source, "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                return cls._parse(data)
        except (OSError, ValueError):
            return None

    @classmethod
    def _parse(cls, data: bytes | mmap.mmap) -> Self | None:
        if data.rfind(DOMAIN.encode()) < 0:  # Parsing copies the weights, so look first.
            return None
        from google.protobuf.message import DecodeError

        from ortops.ops.outline import Model

        if data[4:8] == b"ORTM":  # ONNX Runtime's own format, which we cannot look into.
            return cls(Model(graph={"node": [{"domain": DOMAIN}]}))
        try:
            with memoryview(data) as view:
                return cls(Model.FromString(view))
        except DecodeError:
            return None

    @property
    def domains(self) -> set[str]:
        return {node.domain for node in self._nodes if _is_ours(node.domain)}

    def check_attributes(self) -> None:
        """The extensions abort on bad UTF-8."""
        if not all(a.s.isascii() for node in self._nodes for a in node.attribute):
            raise ValueError("the string attributes of a Python op must be ASCII")

    def use_bodies(self) -> bool:
        """Move the built-in ops and their bodies to a domain that has no kernels."""
        functions = self.model.functions
        if not any(function.domain == DOMAIN for function in functions):
            return False
        opsets = [opset for part in (self.model, *functions) for opset in part.opset_import]
        for item in *functions, *opsets, *self._nodes:
            if item.domain == DOMAIN:
                item.domain = _BODIES_DOMAIN
        return True

    def add_reshapes(self) -> bool:
        """Pass through a Reshape each result that is read by anything else.

        A Python op aborts the process if it has to write into a buffer of another shape, such as
        an output that IOBinding has allocated. A Reshape in between raises an ordinary error.
        """
        changed = False
        for graph in reversed(self._graphs):  # Inner ones first: inserting a node may copy them.
            if graph.DESCRIPTOR.name == "Function":
                continue  # It need not import Reshape's domain.
            read = {value.name for value in graph.output}
            read.update(x for node in graph.node if node.op_type != "Reshape" for x in node.input)
            for position, node in reversed(list(enumerate(graph.node))):
                for index, name in enumerate(node.output if _is_ours(node.domain) else ()):
                    if name in read:
                        raw, shape = f"{name}/ortops:raw", f"{name}/ortops:shape"
                        node.output[index], new, changed = raw, type(node), True
                        measure = new(op_type="Shape", input=[raw], output=[shape])
                        reshape = new(op_type="Reshape", input=[raw, shape], output=[name])
                        graph.node.insert(position + 1, measure)
                        graph.node.insert(position + 2, reshape)
        return changed


def _is_ours(domain: str) -> bool:
    return domain == DOMAIN or domain.startswith(DOMAIN_PREFIX)


def _with_subgraphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        if node.op_type in ("If", "Loop", "Scan", "SequenceMap"):
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    yield from _with_subgraphs(attribute.g)
