"""A net's layers as OpenCV names and numbers them, tied to the converter's records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ortops.converter import Array, Definition
from ortops.converter.frontends.common.records import Blob, Record


def _as_mat(output: Array, _batch: int) -> Array:
    return output if output.ndim > 1 else output.reshape(-1, 1)


@dataclass(eq=False)
class Node:
    """One layer in OpenCV's eyes. A record of the converter can stand for several."""

    name: str
    type: str
    record: Record
    inputs: Sequence[Blob]
    outputs: Sequence[Blob]
    # Brings an output into OpenCV's layout, given the batch size. It may work in place.
    present: Callable[[Array, int], Array] = _as_mat


class Graph(ABC):
    """Owns a net that has been read, and alters it to suit."""

    def __init__(self, net: Definition) -> None:
        self.net = net
        self.nodes: list[Node] = []
        self.supplied: dict[str, list[Array]] = {}  # weights that the program has set
        self.build()
        for file in net.files:  # the program may delete them before the first forward
            file.digest()
        # A name that is rewritten in place would select only its last value.
        for index, record in enumerate(net.layers):
            for position, blob in enumerate(record.outputs):
                blob.name += f"#{index}.{position}"

    @abstractmethod
    def build(self) -> None:
        """Fill `nodes`."""

    @abstractmethod
    def blobs(self, node: Node) -> list[Array]:
        """Return a layer's weights in OpenCV's order and shapes."""

    @abstractmethod
    def set_blobs(self, node: Node, blobs: list[Array]) -> None:
        """Replace a layer's weights."""

    def prepare(self) -> None:  # noqa: B027
        """Do what has to wait until just before a conversion."""

    @cached_property
    def unconnected(self) -> tuple[str, ...]:
        """The names of the layers of which nothing reads any output."""
        read = {blob for node in self.nodes for blob in node.inputs}
        ends = [n for n in self.nodes if n.type == "Silence" or read.isdisjoint(n.outputs)]
        return tuple(node.name for node in ends)
