"""Seeded weights for a definition that has none."""

import math
import zlib
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ortops.converter import limits
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.weights import Default, Weights
from ortops.converter.graph import Array
from ortops.converter.graph.builder import layer_of
from ortops.errors import ConversionError

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_OPEN_SIZE = 128  # of the trial picture, where the net leaves it open
_LARGEST_TRIAL = 2**27  # values in one tensor


class StandIns(Weights):
    """Makes up each blob that `given` lacks."""

    def __init__(self, given: Weights) -> None:
        super().__init__(given.supplied)
        self.given = given
        self.made: dict[int, Array] = {}
        self.layers: set[str] = set()  # those with blobs in `made`
        self.count = 0

    def stored_shapes(self, record: Record) -> list[tuple[int, ...]]:
        return self.given.stored_shapes(record)

    def take(
        self, record: Record, index: int, shape: tuple[int, ...], default: Default | None
    ) -> Array:
        make = partial(self._make, record.name, index, default)
        return self.given.take_or_make(record, index, shape, make)

    def finish_layer(self, record: Record, taken: int) -> None:
        self.given.finish_layer(record, taken)

    def _make(
        self, layer: str, index: int, default: Default | None, shape: tuple[int, ...]
    ) -> Array:
        size = math.prod(shape)
        self.count += size
        if self.count > limits.STAND_IN_VALUES:
            raise ConversionError(
                f"the net needs more stand-in weights than the limit of {limits.STAND_IN_VALUES:,}"
            )
        is_vector = len(shape) < 2 or size == max(shape)
        if default and size <= limits.CONSTANT_VALUES:
            written = default(shape)  # a constant is a fit gain or shift, but no fit kernel
            if written.any() if is_vector else np.ptp(written):
                return np.array(written)
        seed = zlib.crc32(f"{layer}/{index}".encode())
        values = np.random.default_rng(seed).random(shape, np.float32)
        if not is_vector:
            values -= 0.5
            values *= math.sqrt(12 * shape[0] / size)
        else:  # small and positive, so as to serve as a bias, a gain, a mean or a variance
            values *= 0.1
            values += 0.15 if size > 1 else 0.95
        self.made[id(values)] = values
        self.layers.add(layer)
        return values

    def normalize(self, model: ir.Model) -> None:
        """Run the net once on noise, and scale each kernel so that its result is of unit size.

        This is LSUV initialisation. No formula of the shapes alone holds over hundreds of layers.
        """
        trial = _Trial(model)
        made_up = self.layers - self.supplied.keys()
        for node in model.graph:
            if node.op_type == "BatchNormalization" and layer_of(node) in made_up:
                _tame(*(value.const_value.numpy() for value in node.inputs[1:3]))  # type: ignore[union-attr]
            results = trial.run(node)
            if results and node.op_type in _PRODUCTS:
                _, kernel, *rest = (trial.value(value) for value in node.inputs)
                owner = kernel if kernel is None or kernel.base is None else kernel.base
                if (own := self.made.pop(id(owner), None)) is not None:
                    bias = np.asarray(rest or 0, np.float32).reshape(
                        -1, *[1] * (results[0].ndim - 2)
                    )
                    results[0] = _rescaled(own, results[0] - bias) + bias
            trial.store(node, results)


def _tame(gain: Array, shift: Array) -> None:
    """Bring a gain to about one. A negative shift before each ReLU would make a net chaotic."""
    size = np.abs(gain).mean() or 1
    gain /= size
    shift[:] = np.abs(shift) / max(size, 1)


def _rescaled(kernel: Array, product: Array) -> Array:
    size = math.sqrt(np.mean(np.square(product), dtype=np.float64)) if product.size else 0.0
    if not 1e-15 < size < 1e15:
        return product
    factor = 2.0 ** -round(math.log2(size))  # a power of two comes out alike on every machine
    kernel *= factor
    return product * factor


class _Trial:
    """Runs a graph one node at a time. What follows a node that cannot run stays unknown."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.sessions: dict[bytes, Any] = {}
        self.readers: dict[ir.Value, int] = {}
        self.values: dict[ir.Value, Array] = {}
        picture = [_OPEN_SIZE] * 2
        for x in model.graph.inputs:
            sizes = enumerate(x.shape or ())
            shape = [n if isinstance(n, int) else _OPEN_SIZE if a > 1 else 1 for a, n in sizes]
            if x.name == "im_info":  # R-CNN's height, width and scale
                self.values[x] = np.resize(np.array([*picture, 1, 1, 1, 1], np.float32), shape)
            elif math.prod(shape) <= _LARGEST_TRIAL:
                self.values[x] = np.random.default_rng(0).random(shape, np.float32)
                picture = shape[2:] if len(shape) == 4 else picture

    def value(self, value: ir.Value | None) -> Array | None:
        if value is None:
            return None
        return self.values.get(value) if value.const_value is None else value.const_value.numpy()

    def run(self, node: ir.Node) -> list[Array]:
        feeds = {f"x{i}": self.value(v) for i, v in enumerate(node.inputs) if v is not None}
        shapes = (y.shape for y in node.outputs if y.shape is not None and y.shape.is_static())
        if (
            node.domain
            or any(values is None for values in feeds.values())
            or any(math.prod(shape.numpy()) > _LARGEST_TRIAL for shape in shapes)
        ):
            return []
        try:
            return list(self._session(node).run(None, feeds))
        except Exception:  # a size that the net cannot take; ONNX Runtime's errors share no base
            return []

    def store(self, node: ir.Node, results: list[Array]) -> None:
        self.values.update(zip(node.outputs, results, strict=False))
        for value in filter(None, node.inputs):
            self.readers[value] = self.readers.get(value, len(value.uses())) - 1
            if not self.readers[value]:
                self.values.pop(value, None)

    def _session(self, node: ir.Node) -> Any:
        """Nets repeat themselves, so a session takes any shape, and its weights as inputs."""
        import onnxruntime as ort

        from ortops.session import internal_options

        names = ["" if value is None else f"x{i}" for i, value in enumerate(node.inputs)]
        outputs = [f"y{index}" for index in range(len(node.outputs))]
        alone = onnx.helper.make_node(node.op_type, names, outputs)
        alone.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
        inputs = [
            onnx.helper.make_tensor_value_info(name, int(value.dtype or 0), None)
            for name, value in zip(names, node.inputs, strict=True)
            if value is not None
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        key = onnx.helper.make_model(
            onnx.helper.make_graph([alone], "trial", inputs, results),
            ir_version=self.model.ir_version,
            opset_imports=[onnx.helper.make_opsetid("", self.model.opset_imports[""])],
        ).SerializeToString()
        if key not in self.sessions:
            options = internal_options(threads=1)
            options.enable_cpu_mem_arena, options.log_severity_level = False, 4
            self.sessions[key] = ort.InferenceSession(key, options, ["CPUExecutionProvider"])
        return self.sessions[key]
