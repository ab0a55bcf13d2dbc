"""`cv2.dnn.Net` and `cv2.dnn.Layer`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ortops.converter import Array
from ortops.dnn import devices
from ortops.dnn.graph import Graph, Node
from ortops.dnn.opencv import error, ticks
from ortops.dnn.sessions import RUN_ERRORS, Sessions
from ortops.errors import ConversionError, suggestion

_INPUT_LAYER = "_input"


class Net:
    """A Caffe or Darknet net, as `readNet` gives it. Layer ids count from 1; 0 holds the inputs."""

    def __init__(self, graph: Graph | None = None) -> None:
        self._graph = graph
        self._nodes = graph.nodes if graph else []
        self._input_names = [blob.name for blob in graph.net.inputs] if graph else []
        self._ids = {_INPUT_LAYER: 0} | {node.name: i for i, node in enumerate(self._nodes, 1)}
        self._inputs: dict[str, Array] = {}
        self._backend = self._target = 0
        self._device: devices.Device | None = None
        self._sessions: Sessions | None = None
        self._profile: tuple[int, Node | None] = 0, None

    def setInput(
        self, blob: npt.ArrayLike, name: str = "", scalefactor: float = 1.0, mean: Any = None
    ) -> None:
        """Set the named input, or else the first, to a copy of (blob - mean) * scalefactor."""
        if (name := name or next(iter(self._input_names), "")) not in self._input_names:
            raise error(f"no input is named {name!r}; the inputs are {self._input_names}")
        values = np.array(blob, np.float32, order="C")
        if not values.ndim or not values.size:
            raise error(f"the input {name!r} must be an array with values, not {blob!r}")
        if mean is not None:  # as in OpenCV, channels that it leaves out keep their values
            for channel, value in zip(np.moveaxis(values, 1, 0), np.ravel(mean), strict=False):
                channel -= value
        if scalefactor != 1:
            values *= scalefactor
        self._inputs[name] = values

    def forward(
        self, outputName: str | Iterable[str] | None = None, *, outBlobNames: Any = None
    ) -> Any:
        """Return the named layer's first output, or the last layer's; a tuple for several names."""
        names = outputName if outBlobNames is None else outBlobNames
        if names is None or isinstance(names, str):
            return self._run([(self._node(names), 0)])[0]
        return tuple(self._run([(self._node(name), 0) for name in list(names) or [""]]))

    def forwardAndRetrieve(self, outBlobNames: Iterable[str]) -> tuple[tuple[Array, ...], ...]:
        """Return all outputs of each named layer."""
        nodes = [self._node(name) for name in outBlobNames]
        results = iter(self._run([(node, i) for node in nodes for i in range(len(node.outputs))]))
        return tuple(tuple(next(results) for _ in node.outputs) for node in nodes)

    def _run(self, wanted: Sequence[tuple[Node, int]]) -> list[Array]:
        assert self._graph
        if self._sessions is None:
            self._device = self._device or devices.choose(
                self._graph.net, self._backend, self._target
            )
            self._sessions = Sessions(self._graph, self._device)
        start = ticks()
        try:
            names = [node.outputs[index].name for node, index in wanted]
            results = self._sessions.run(names, self._inputs)
        except (ConversionError, *RUN_ERRORS) as failure:
            raise error(*map(str, failure.args)) from failure
        if len(set(names)) < len(names):  # `present` may work in place
            results = [result.copy() for result in results]
        batch = len(self._inputs.get(self._input_names[0], results[0]))
        results = [node.present(y, batch) for (node, _), y in zip(wanted, results, strict=True)]
        self._profile = ticks() - start, wanted[-1][0]
        return results

    def _node(self, name: str | None) -> Node:
        if not self._nodes:
            raise error("the net is empty")
        if name and not self._ids.get(name):
            # Convolutions go by their tops, and other layers' tops are no names at all.
            near = [n.name for n in self._nodes if n.record.name == name][-1:]
            hint = f" OpenCV calls it {near[0]!r}." if near else suggestion(name, self._ids)
            raise error(f"no layer is named {name!r}.{hint}")
        if not (node := self._nodes[self._ids[name] - 1 if name else -1]).outputs:
            raise error(node.record.says("it has no top"))
        return node

    def empty(self) -> bool:
        return not self._nodes

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(node.name for node in self._nodes)

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str) -> Layer:
        if layerId in (0, _INPUT_LAYER):
            return Layer(self, None)
        if isinstance(layerId, str):
            return Layer(self, self._node(layerId))
        if not 0 < layerId <= len(self._nodes):
            raise error(f"no layer has the id {layerId}; the ids go up to {len(self._nodes)}")
        return Layer(self, self._nodes[layerId - 1])

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({"__NetInputLayer__", *(node.type for node in self._nodes)}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(node.type == layerType for node in self._nodes)

    def getUnconnectedOutLayers(self) -> Array:
        return np.array([self._ids[name] for name in self.getUnconnectedOutLayersNames()], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return self._graph.unconnected if self._graph else ()

    def getParam(self, layer: int | str, numParam: int = 0) -> Array:
        return self.getLayer(layer).blobs[numParam]

    def setParam(self, layer: int | str, numParam: int, blob: npt.ArrayLike) -> None:
        blobs = list(self.getLayer(layer).blobs)
        blobs[numParam] = np.asarray(blob)
        self.getLayer(layer).blobs = blobs

    def getPerfProfile(self) -> tuple[int, Array]:
        """Return the last forward's ticks. Layers are fused, so its output layer bears them all."""
        total, last = self._profile
        return total, np.array([total * (node is last) for node in self._nodes], np.float64)

    def setPreferableBackend(self, backendId: int) -> None:
        if backendId != self._backend:
            self._backend, self._device, self._sessions = backendId, None, None

    def setPreferableTarget(self, targetId: int) -> None:
        if targetId != self._target:
            self._target, self._device, self._sessions = targetId, None, None

    def enableFusion(self, fusion: bool) -> None:
        """Accept a hint about OpenCV's engine, which has no bearing on ONNX Runtime."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Accept a hint about OpenCV's engine, which has no bearing on ONNX Runtime."""


class Layer:
    """A view of one layer of a net, or of its inputs."""

    def __init__(self, net: Net, node: Node | None) -> None:
        self._net, self._node = net, node
        self.name, self.type = (node.name, node.type) if node else (_INPUT_LAYER, "")

    @property
    def blobs(self) -> Sequence[Array]:
        """Copies of the weights. Assign a list to replace them."""
        graph = self._net._graph
        return (
            tuple(blob.copy() for blob in graph.blobs(self._node)) if graph and self._node else ()
        )

    @blobs.setter
    def blobs(self, blobs: Sequence[Array]) -> None:
        if not (self._net._graph and self._node):
            raise error("the input layer has no blobs")
        self._net._graph.set_blobs(self._node, [np.array(blob, np.float32) for blob in blobs])
        self._net._sessions = None

    def outputNameToIndex(self, outputName: str) -> int:
        if self._node:  # as in OpenCV, only the input layer knows names
            return 0
        names = self._net._input_names
        return names.index(outputName) if outputName in names else -1
