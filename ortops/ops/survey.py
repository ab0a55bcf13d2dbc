"""Finds the Python ops in a serialised model without reading its weights or importing onnx."""

from __future__ import annotations

import mmap
import re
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
    texts: list[bytes]
    """The string attributes of Python ops."""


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
        if (value := self._data[at]) < 128:
            return value, at + 1
        value = 0
        for shift in range(0, 70, 7):
            byte = self._data[at]
            at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                break
        return value, at

    def messages(self, field: int, *words: str) -> list[Message]:
        """With `words`, only those that mention one of them: most of a graph can be skipped."""
        mentions = re.compile("|".join(map(re.escape, words)).encode()).search
        spans = self._spans[field]
        return [Message(self._data, *span) for span in spans if mentions(self._data, *span)]

    def values(self, field: int) -> list[bytes]:
        return [self._data[start:end] for start, end in self._spans[field]]

    def strings(self, field: int) -> list[str]:
        return [value.decode() for value in self.values(field)]


def survey(model: str | bytes) -> Survey | None:
    """Survey a file or its content. None if it is not ONNX protobuf: ONNX Runtime will judge it."""
    try:
        if isinstance(model, bytes):
            return _survey(model)
        with (
            open(model, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return _survey(data)
    except (OSError, ValueError, LookupError):
        return None


def _survey(data: Buffer) -> Survey:
    if data[4:8] == b"ORTM":
        raise ValueError("this is ONNX Runtime's own format")
    model = Message(data, 0, len(data))
    graphs = model.messages(MODEL_GRAPH)
    nodes = [node for graph in graphs for node in graph.messages(GRAPH_NODE, DOMAIN)]
    nodes = [node for node in nodes if any(map(_is_ours, node.strings(NODE_DOMAIN)))]

    # The imports cover nested nodes; ONNX Runtime also accepts a domain that is not imported.
    opsets = model.messages(MODEL_OPSET)
    for function in model.messages(MODEL_FUNCTION):
        opsets += function.messages(FUNCTION_OPSET)
    domains = {name for opset in opsets for name in opset.strings(OPSET_DOMAIN) if _is_ours(name)}
    domains.update(name for node in nodes for name in node.strings(NODE_DOMAIN))

    results = {name for node in nodes for name in node.strings(NODE_OUTPUT)}
    exposed = {name for graph in graphs if results for name in _exposed(graph, results)}
    attributes = [attribute for node in nodes for attribute in node.messages(NODE_ATTRIBUTE)]
    texts = [text for attribute in attributes for text in attribute.values(ATTRIBUTE_STRING)]
    return Survey(domains, exposed, texts)


def _is_ours(domain: str) -> bool:
    return domain == DOMAIN or domain.startswith(DOMAIN_PREFIX)


def _exposed(graph: Message, results: set[str]) -> set[str]:
    read: set[str] = set()
    for output in graph.messages(GRAPH_OUTPUT):
        read.update(output.strings(VALUE_NAME))
    for node in graph.messages(GRAPH_NODE, *results):
        if node.strings(NODE_TYPE) != ["Reshape"]:
            read.update(node.strings(NODE_INPUT))
    return read & results
