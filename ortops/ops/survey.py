"""Finds the Python ops in a serialised model without reading its weights or importing onnx."""

from __future__ import annotations

import contextlib
import mmap
from collections import defaultdict
from typing import NamedTuple

from ortops.ops.op import DOMAIN
from ortops.ops.python_layer import DOMAIN_PREFIX

Buffer = bytes | mmap.mmap

# Field numbers of onnx.proto.
MODEL_GRAPH, MODEL_OPSET, MODEL_FUNCTION = 7, 8, 25
OPSET_DOMAIN, FUNCTION_OPSET = 1, 9
GRAPH_NODE, GRAPH_OUTPUT, VALUE_NAME = 1, 12, 1
NODE_INPUT, NODE_OUTPUT, NODE_TYPE, NODE_ATTRIBUTE, NODE_DOMAIN = 1, 2, 4, 5, 7
ATTRIBUTE_STRING = 4


class Survey(NamedTuple):
    domains: set[str]
    """The model's domains that hold Python ops."""
    exposed: set[str]
    """Outputs of Python ops that are read by anything but a Reshape."""


class Message:
    """The strings and sub-messages of a protobuf message, located but not parsed."""

    def __init__(self, data: Buffer, at: int, end: int) -> None:
        self._data = data
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        while at < end:
            tag, at = self._varint(at)
            match tag & 7:
                case 0:
                    _, at = self._varint(at)
                case 2:
                    size, at = self._varint(at)
                    self._spans[tag >> 3].append((at, at + size))
                    at += size
                case fixed:
                    at += {1: 8, 5: 4}[fixed]
        if at > end:
            raise ValueError("the message is cut short")

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._data[at]
            at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                break
        return value, at

    def messages(self, field: int) -> list[Message]:
        return [Message(self._data, *span) for span in self._spans[field]]

    def strings(self, field: int) -> list[str]:
        return [self._data[start:end].decode() for start, end in self._spans[field]]


def survey(model: str | bytes) -> Survey | None:
    """Survey a file or its content. None if it is not ONNX protobuf: ONNX Runtime will judge it."""
    with contextlib.ExitStack() as stack:
        try:
            data: Buffer
            if isinstance(model, str):
                file = stack.enter_context(open(model, "rb"))
                data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            else:
                data = model
            if data[4:8] == b"ORTM":
                return None
            root = Message(data, 0, len(data))
            graphs = root.messages(MODEL_GRAPH)
            nodes = [node for graph in graphs for node in graph.messages(GRAPH_NODE)]
            domains = _domains(root, nodes)
            ours = [node for node in nodes if domains.intersection(node.strings(NODE_DOMAIN))]
            attributes = [item for node in ours for item in node.messages(NODE_ATTRIBUTE)]
            exposed = _exposed(graphs, nodes, ours) if ours else set()
        except (OSError, ValueError, LookupError):
            return None
        try:
            for attribute in attributes:
                attribute.strings(ATTRIBUTE_STRING)
        except UnicodeDecodeError as error:  # The extensions would abort on it.
            raise ValueError(f"an attribute of a Python op is not UTF-8: {error}") from None
        return Survey(domains, exposed)


def _domains(model: Message, nodes: list[Message]) -> set[str]:
    opsets = model.messages(MODEL_OPSET)
    for function in model.messages(MODEL_FUNCTION):
        opsets += function.messages(FUNCTION_OPSET)
    names = {name for opset in opsets for name in opset.strings(OPSET_DOMAIN)}
    # ONNX Runtime also accepts a registered domain that the model does not import.
    names.update(name for node in nodes for name in node.strings(NODE_DOMAIN))
    return {name for name in names if name == DOMAIN or name.startswith(DOMAIN_PREFIX)}


def _exposed(graphs: list[Message], nodes: list[Message], ours: list[Message]) -> set[str]:
    read: set[str] = set()
    for graph in graphs:
        for output in graph.messages(GRAPH_OUTPUT):
            read.update(output.strings(VALUE_NAME))
    for node in nodes:
        if node.strings(NODE_TYPE) != ["Reshape"]:
            read.update(node.strings(NODE_INPUT))
    return {name for node in ours for name in node.strings(NODE_OUTPUT) if name in read}
