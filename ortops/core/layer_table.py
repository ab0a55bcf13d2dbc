"""A net's layers as OpenCV names and numbers them. It is plain data, and so can be cached."""

from typing import Any, NamedTuple, Self

# A layer's id and one of its outputs. Ids count from 1, and 0 stands for the net's inputs.
Pin = tuple[int, int]


class LayerRow(NamedTuple):
    name: str
    type: str
    origin: str  # the name of the definition's layer or section, which can make several
    inputs: list[Pin]
    outputs: list[str]  # what the converter calls them
    layout: list[Any]  # the name and settings of OpenCV's layout for its outputs, if it has one
    blob_count: int | None = None  # where the format fixes it


class LayerTable(NamedTuple):
    framework: str
    inputs: list[str]
    declared: dict[str, list[int | str]]
    rows: list[LayerRow]
    unconnected: list[str]  # the layers of which nothing reads any output
    ties_size: bool  # a dense layer reads a whole map, so pictures have one size

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        table = cls(*fields)
        return table._replace(rows=[LayerRow(*row) for row in table.rows])

    def inputs_of(self, ids: set[int]) -> list[str]:
        """The inputs of the net on which these layers depend."""
        needed, ports = set(ids), set()
        for number in range(max(ids), 0, -1):
            for source, port in self.rows[number - 1].inputs if number in needed else ():
                needed.add(source)
                ports |= set() if source else {port}
        return [self.inputs[port] for port in sorted(ports)]


class AddedLayer(NamedTuple):
    """One that the program has appended."""

    name: str
    type: str
    params: dict[str, Any]
    source: str | None  # the tensor that it reads
    output: str


class LayerMeasures(NamedTuple):
    shapes: list[list[int | None]]  # of its outputs; None where only a run can tell
    flops: int
    weight_bytes: int
