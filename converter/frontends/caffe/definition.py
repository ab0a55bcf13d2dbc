"""A Caffe net: read its two files, and find each layer's own fields."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ortops.converter.frontends.caffe import caffemodel, feeds, prototxt, quiet, snapshot
from ortops.converter.frontends.caffe.messages import CaffeBinder
from ortops.converter.frontends.caffe.param_str import literal_fields
from ortops.converter.frontends.caffe.syntax import blocks, own_blocks, text, upgrade
from ortops.converter.frontends.caffe.weights import CaffeWeights
from ortops.converter.frontends.caffe.wiring import Common, Wiring
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.lowering import lower_layers
from ortops.converter.frontends.common.parameters import Binder, keywords
from ortops.converter.frontends.common.records import Blob, Fields, Record
from ortops.converter.frontends.common.registry import Rule, caffe_layer
from ortops.converter.frontends.common.weights import Weights
from ortops.core.files import File
from ortops.core.options import Options, Shape
from ortops.errors import ConversionError, suggestion

ANY_BLOCK = "*_param"


@dataclass
class CaffeDefinition(Definition):
    framework = "caffe"
    registry = caffe_layer

    stored: dict[str, list[caffemodel.StoredBlob]] = field(default_factory=dict)
    header: Fields = field(default_factory=dict)  # the net's own fields
    is_trial: bool = False  # evidence that needs a trial starts none within one

    def weights(self, options: Options) -> Weights:
        file = self.weights_file.name if self.weights_file else None
        return CaffeWeights(self.layers, self.stored, file, options.blobs)

    def fits(self, with_weights: bool = False, **options: Any) -> bool:
        """Whether all the shapes work out, in a trial."""
        try:
            weights = self.weights(Options()) if with_weights else Weights()
            return not lower_layers(self, Options(**options), weights).problems
        except ConversionError:
            return False

    def fits_only_as(self, records: list[Record], rule: Rule, usual: Rule) -> bool:
        """Whether the shapes work out if these layers follow `rule`, and not otherwise."""
        if not records or self.is_trial:
            return False
        before, after = (
            replace(self, overrides=self.overrides | dict.fromkeys(records, each), is_trial=True)
            for each in (usual, rule)
        )
        return not before.fits() and after.fits()

    @cached_property
    def _harmless(self) -> set[str]:
        """Caffe itself ignores a block that belongs to another type of layer."""
        rules = (rule for d in (caffe_layer, *caffe_layer.forks.values()) for rule in d.values())
        return quiet.IN_LAYER.union(*map(own_blocks, rules)) - {"quantization_param"}

    def read_fields(self, record: Record, rule: Rule) -> tuple[dict[str, Any], Binder]:
        binder, fields = CaffeBinder(record), Fields()
        own = ("python_param",) if record.type.startswith("Python:") else own_blocks(rule)
        if own == (ANY_BLOCK,):
            own = tuple(key for key in record.fields if key.endswith("_param"))
        for key, entries in record.fields.items():
            if key in own:
                if len(entries) > 1 or not isinstance(entries[0].value, dict):
                    problem = f"{key} must be one block in braces"
                    binder.problems.append(record.says(problem, entries[-1].line))
                else:
                    fields |= entries[0].value
            elif key == "quantization_param" and quiet.has_ranges(record.fields):
                continue
            elif not (key in keywords(Common) or key in self._harmless):
                binder.unknown(key, entries[0].line, suggestion(key, [*own, *keywords(Common)]))
        if record.type.startswith("Python:"):
            fields = {key: fields[key] for key in fields.keys() & {"param_str"}}
            if fields and "param_str" not in keywords(rule.function):
                try:
                    fields = literal_fields(text(fields, "param_str"), record.line)
                except ConversionError as error:
                    binder.problems.append(record.says(str(error)))
        return binder.bind(rule.function, fields, rule.ignored | {"engine"}), binder


def read(file: File, weights: File | None) -> CaffeDefinition:
    """`file` is a .prototxt, or else a .caffemodel, which then gives the layers too."""
    weights = weights if file.framework else file
    data = weights.read() if weights else b""
    if file.framework:
        fields = _without_solver(prototxt.parse(file.text(), file.name))
    else:
        fields = snapshot.read(data, file.name)
    net = CaffeDefinition(file, weights_file=weights, header=fields)
    layers = _layers(fields, file.name)
    if weights:
        net.stored = caffemodel.read_layers(data, weights.name)
    wiring = Wiring(net, net.stored)
    wiring.add_header(fields)
    wiring.add_layers(layers)
    wiring.finish()
    if quiet.is_rounded(fields):
        net.warnings.append(f"{file.name}: {quiet.ROUNDING_LEFT_OUT}")
    for picture, others in wiring.other_shapes.items():
        if others and not net.fits():
            _try_shapes(net, [picture], [[shape] for shape in others])
    if wiring.companions and wiring.other_shapes:
        picture = next(iter(wiring.pictures))
        shapes = [net.declared[picture.name], *wiring.other_shapes[picture]]
        choices = feeds.with_companions(shapes, len(wiring.companions))
        _try_shapes(net, [picture, *wiring.companions], list(choices))
    return net


def _without_solver(fields: Fields) -> Fields:
    """A solver may hold its net, in the place of naming a file."""
    nets = (blocks(fields, key) for key in ("net_param", "test_net_param", "train_net_param"))
    return next((found[0] for found in nets if found), fields)


def _try_shapes(net: CaffeDefinition, inputs: list[Blob], choices: list[list[Shape]]) -> None:
    """Give the inputs the first shapes that suit the weights, or failing that the layers."""
    for with_weights in (True, False) if net.stored else (False,):
        for shapes in choices:
            named = {blob.name: shape for blob, shape in zip(inputs, shapes, strict=True)}
            if net.fits(with_weights, input_shapes=named):
                net.inputs.update(zip(inputs, shapes, strict=True))
                net.declared |= named
                return


def _layers(fields: Fields, file: str) -> list[tuple[Fields, int]]:
    if "layer" in fields and "layers" in fields:
        raise ConversionError(
            f"{file}:{fields['layers'][0].line}: it mixes 'layer' and 'layers' blocks, "
            "which Caffe refuses; write them all in one syntax"
        )
    entries = fields.get("layer") or fields.get("layers")
    if not entries:
        solver = " It is a solver; give the file that its 'net' names." * ("base_lr" in fields)
        raise ConversionError(f"{file}: it defines no layers.{solver}")
    layers = []
    for value, line in entries:
        if isinstance(value, str):
            raise ConversionError(f"{file}:{line}: a layer must be a block in braces")
        layers.append((value, line))
    return upgrade(layers) if "layers" in fields else layers
