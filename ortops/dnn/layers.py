"""The half of `cv2.dnn.Net` that lists, describes and edits layers; and `cv2.dnn.Layer`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ortops.core.layer_table import AddedLayer, LayerRow, LayerTable, Pin
from ortops.dnn import describing, opencv
from ortops.dnn.opencv import ASSERTION, NOT_FOUND, error
from ortops.dnn.source import NetSource
from ortops.errors import suggestion
from ortops.ops.op import Array

_INPUT_LAYER, _INPUT_TYPE = "_input", "__NetInputLayer__"
_NO_LAYERS = LayerTable("", [], {}, [], [], False)


class LayeredNet:
    """Layer ids count from 1; 0 holds the inputs."""

    def __init__(self, source: NetSource | None = None) -> None:
        self._read = source
        self._input_names = list(self._table.inputs)  # the program may rename them
        # OpenCV ignores a cfg's size.
        self._declared = dict(self._table.declared) if self._table.framework == "caffe" else {}
        self._ids = {row.name: number for number, row in enumerate(self._table.rows, 1)}
        self._registered_outputs: set[str] = set()
        self._inputs: dict[str, Array] = {}
        self._sessions: Any = None
        self._described: tuple[object, list[describing.LayerFacts]] = None, []
        self._target = 0

    @property
    def _table(self) -> LayerTable:
        return self._read.table if self._read else _NO_LAYERS

    @property
    def _source(self) -> NetSource:
        if not self._read:
            raise error("the net is empty; only a net that is read from a file has layers here")
        return self._read

    def _changed(self) -> None:
        self._sessions, self._described = None, (None, [])

    def _id(self, name: str | None, code: int = opencv.UNSPECIFIED) -> int:
        """The id of the named layer, or of the last."""
        rows = self._source.table.rows
        if name and name not in self._ids:
            # Convolutions go by their tops, and other layers' tops are no names at all.
            near = [row.name for row in rows if row.origin == name][-1:]
            hint = f" OpenCV calls it {near[0]!r}." if near else suggestion(name, self._ids)
            raise error(f"no layer is named {name!r}.{hint}", code=code)
        return self._ids[name] if name else len(rows)

    def _checked(self, layer: int | str) -> int:
        if isinstance(layer, str):
            return 0 if layer == _INPUT_LAYER else self._id(layer, NOT_FOUND)
        last = len(self._table.rows)
        if np.ndim(layer) or layer not in range(last + 1):
            raise error(f"no layer has the id {layer}; the ids go up to {last}", code=NOT_FOUND)
        return int(layer)

    def _input(self, name: str) -> str:
        """The definition's name for the input that the program calls this, or for the first."""
        if not self._input_names or (name and name not in self._input_names):
            text = f"no input is named {name!r}; the inputs are {self._input_names}"
            raise error(text, code=NOT_FOUND)
        return self._table.inputs[self._input_names.index(name) if name else 0]

    def empty(self) -> bool:
        return not self._table.rows

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(row.name for row in self._table.rows)

    def getLayerId(self, layer: str) -> int:
        return 0 if layer == _INPUT_LAYER else self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str = "", *, layerName: str = "") -> Layer:
        return Layer(self, self._checked(layerName or layerId))

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({_INPUT_TYPE, *(row.type for row in self._table.rows)}))

    def getLayersCount(self, layerType: str) -> int:
        return [_INPUT_TYPE, *(row.type for row in self._table.rows)].count(layerType)

    def getUnconnectedOutLayers(self) -> Array:
        return np.array([self._ids[name] for name in self.getUnconnectedOutLayersNames()], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(sorted(self._registered_outputs) or self._table.unconnected)

    @opencv.none_is_default
    def getParam(self, layer: int | str = "", numParam: int = 0, *, layerName: str = "") -> Array:
        blobs = self._blobs(self._checked(layerName or layer))
        return blobs[_slot(blobs, numParam)].copy()

    def setParam(
        self, layer: int | str = "", numParam: int = 0, blob: Any = None, *, layerName: str = ""
    ) -> None:
        blobs = list(self._blobs(number := self._checked(layerName or layer)))
        blobs[_slot(blobs, numParam)] = blob
        Layer(self, number).blobs = blobs

    def _blobs(self, number: int) -> list[Array]:
        if not number or number in self._source.blobs:
            return self._source.blobs.get(number, [])
        with opencv.refusals_as_errors():
            view = self._source.view()
            return view.blobs(view.nodes[number - 1])

    def setInputsNames(self, inputBlobNames: Iterable[str]) -> None:
        """Rename the inputs, in their order."""
        if len(names := list(inputBlobNames)) > len(self._table.inputs):
            raise error(f"the net has only the inputs {self._table.inputs}", code=ASSERTION)
        self._input_names, self._declared = names, {}

    def setInputShape(self, inputName: str, shape: Sequence[int]) -> None:
        """Declare a shape. As in OpenCV, that gives a model class its input size."""
        self._declared[self._input(inputName)] = np.ravel(shape).tolist()

    def getLayersShapes(
        self, netInputShapes: Any = (), *, netInputShape: Any = ()
    ) -> tuple[Array, Any, Any]:
        facts = self._describe([*netInputShapes, *netInputShape])
        inputs, outputs = zip(
            *((_arrays(f.inputs), _arrays(f.outputs)) for f in facts), strict=True
        )
        return np.arange(len(facts), dtype=np.int32), inputs, outputs

    def getLayerShapes(self, netInputShapes: Any, netInputTypes: Any, layerId: int) -> Any:
        """OpenCV 5's call for one layer."""
        [layer] = self._facts(layerId, netInputShapes)
        return _arrays(layer.inputs), _arrays(layer.outputs)

    def getFLOPS(self, *args: Any, **kwargs: Any) -> int:
        """Take the shapes of the inputs, after a layer's id for that layer alone."""
        return sum(layer.flops for layer in self._facts(*args, **kwargs))

    def getMemoryConsumption(self, *args: Any, **kwargs: Any) -> tuple[int, int]:
        """Return the bytes of weights and of outputs. The arguments are those of `getFLOPS`."""
        facts = self._facts(*args, **kwargs)
        return sum(f.weight_bytes for f in facts), sum(f.output_bytes for f in facts)

    def _facts(self, *args: Any, **kwargs: Any) -> list[describing.LayerFacts]:
        one = "layerId" in kwargs or (args and isinstance(args[0], int | np.integer))
        names = ("layerId", "netInputShape") if one else ("netInputShape", "netInputTypes")
        given = dict(zip(names, args, strict=False)) | kwargs
        shapes = given.get("netInputShapes", given.get("netInputShape", ()))
        facts = self._describe(shapes)
        return [facts[self._checked(given["layerId"])]] if one else facts

    def _describe(self, shapes: Any) -> list[describing.LayerFacts]:
        if self._sessions is None:
            self._source.adopt_classes()
        key = repr(shapes)  # programs ask of one layer after another
        if self._described[0] != key:
            self._described = key, describing.describe(self._source, shapes)
        return self._described[1]

    def dump(self) -> str:
        return describing.as_dot(self._facts_as_fed())

    def dumpToFile(self, path: str | os.PathLike[str]) -> None:
        self._write(path, self.dump())

    def dumpToPbtxt(self, path: str | os.PathLike[str]) -> None:
        self._write(path, describing.as_pbtxt(self._facts_as_fed(), self._table.inputs))

    def _facts_as_fed(self) -> list[describing.LayerFacts]:
        shapes = self._table.declared | self._declared
        shapes |= {name: list(x.shape) for name, x in self._inputs.items()}
        for name in set(self._table.inputs) - shapes.keys():
            raise error(f"the input {name!r} is not set; call setInput first", code=ASSERTION)
        return self._facts([shapes[name] for name in self._table.inputs])

    def _write(self, path: str | os.PathLike[str], text: str) -> None:
        from ortops.saving import Writer

        with opencv.refusals_as_errors():
            Writer(f.path for f in self._source.files if f.path).write(path, [text.encode()])

    def addLayer(self, name: str, type: str, dtype: int, params: Mapping[str, Any]) -> int:
        """Append a layer of one of Caffe's types, with one input and one output."""
        if name in self._ids:
            raise error(f"there is already a layer {name!r}", code=opencv.BAD_ARGUMENT)
        source, table = self._source, self._table
        number = self._ids[name] = len(table.rows) + 1
        source.added[number] = added = AddedLayer(name, type, dict(params), None, f"{name}#added")
        rows = [*table.rows, LayerRow(name, type, name, [], [added.output], [])]
        source.table = table._replace(rows=rows, unconnected=[*table.unconnected, name])
        source.drop_view()
        self._changed()
        return number

    def addLayerToPrev(self, name: str, type: str, dtype: int, params: Mapping[str, Any]) -> int:
        number = self.addLayer(name, type, dtype, params)
        self._connect((number - 1, 0), number)
        return number

    def connect(self, outPin: str, inpPin: str) -> None:
        """Feed an added layer from the first output of an earlier one."""
        self._connect((self._checked(outPin), 0), self._checked(inpPin))

    def registerOutput(self, outputName: str, layerId: int, outputPort: int) -> int:
        """Give an output a name. From then on, only such names count as unconnected."""
        if (self.getLayerId(outputName), outputPort) != (layerId, 0):
            pin = self._checked(layerId), outputPort
            self._connect(pin, self.addLayer(outputName, "Identity", 0, {}))
        self._registered_outputs.add(outputName)
        return self._ids[outputName]

    def _connect(self, pin: Pin, number: int) -> None:
        source, table, (layer, port) = self._source, self._table, pin
        names = table.rows[layer - 1].outputs if layer else table.inputs
        if layer >= number or not 0 <= port < len(names) or table.rows[number - 1].inputs:
            text = "only a free input of an added layer can be connected, to an earlier output"
            raise error(text, code=ASSERTION)
        source.added[number] = source.added[number]._replace(source=names[port])
        rows, before = list(table.rows), table.rows[layer - 1] if layer else None
        same = before.layout if before and rows[number - 1].type == "Identity" else []
        rows[number - 1] = rows[number - 1]._replace(inputs=[pin], layout=same)
        ends = [name for name in table.unconnected if not before or name != before.name]
        source.table = table._replace(rows=rows, unconnected=ends)
        source.drop_view()
        self._changed()


def _slot(blobs: Sequence[Array], index: int) -> int:
    if not 0 <= index < len(blobs):
        raise error(
            f"the layer has {len(blobs)} blobs, so none has the index {index}", code=ASSERTION
        )
    return index


def _arrays(shapes: Iterable[Sequence[int]]) -> tuple[Array, ...]:
    return tuple(np.array(shape, np.int32) for shape in shapes)


class Layer:
    """A view of one layer of a net, or of its inputs."""

    __class__ = opencv.passes_for_native()

    def __init__(self, net: LayeredNet, number: int) -> None:
        self._net, self._number = net, number
        self.name, self.type = net._table.rows[number - 1][:2] if number else (_INPUT_LAYER, "")
        self.preferableTarget = net._target

    @property
    def blobs(self) -> Sequence[Array]:
        """Copies of the weights. Assign a list to replace them."""
        return tuple(blob.copy() for blob in self._net._blobs(self._number))

    @blobs.setter
    def blobs(self, blobs: Sequence[npt.ArrayLike]) -> None:
        count = self._net._table.rows[self._number - 1].blob_count if self._number else 0
        if count not in (None, len(blobs)):
            raise error(f"the layer {self.name!r} takes {count} blobs, not {len(blobs)}")
        if self._number:
            arrays = [np.array(opencv.on_host(blob), np.float32) for blob in blobs]
            with opencv.refusals_as_errors():
                self._net._source.set_blobs(self._number, arrays)
            self._net._changed()

    # What every `cv2.Algorithm` has.
    def clear(self) -> None: ...

    def empty(self) -> bool:
        return False

    def getDefaultName(self) -> str:
        return "my_object"

    def outputNameToIndex(self, outputName: str) -> int:
        if self._number:  # as in OpenCV, only the input layer knows names
            return 0
        names = self._net._input_names
        return names.index(outputName) if outputName in names else -1
