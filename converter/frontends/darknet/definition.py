"""A Darknet net: number its sections, resolve their references, and open its weights."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.lowering import lower_layers
from ortops.converter.frontends.common.parameters import Amount, Binder, Unsupported, keywords
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.registry import Rule, darknet_layer
from ortops.converter.frontends.common.weights import Weights
from ortops.converter.frontends.darknet import cfg
from ortops.converter.frontends.darknet.checkpoint import (
    CheckpointWeights,
    is_checkpoint,
    read_state,
)
from ortops.converter.frontends.darknet.weights import DarknetWeights, Stream
from ortops.converter.graph import Array
from ortops.core.files import File
from ortops.core.options import Options, Shape
from ortops.errors import ConversionError

_TRAINING_IN_NET = """
    B1 B2 adam adversarial_lr angle aspect attention augment_speed badlabels_rejection_percentage
    batch blur burn_in center clip contrastive contrastive_color contrastive_jit_flip cutmix decay
    dynamic_minibatch ema_alpha eps equidistant_point exposure flip gamma gaussian_noise hue
    label_smooth_eps learning_rate learning_rate_min loss_scale max_batches max_chart_loss max_crop
    max_epochs max_ratio min_crop min_ratio mixup momentum mosaic mosaic_bound notruth
    num_sigmas_reject_badlabels optimized_memory policy power random resize_step saturation scale
    scales seen seq_scales sequential_subdivisions sgdr_cycle sgdr_mult show_receptive_field step
    steps subdivisions time_steps track try_fix_nan unsupervised use_cuda_graph
    weights_reject_freq workspace_size_limit_MB
"""
# Forks read these. None changes a layer's result that the layer's own keys do not show.
_FORKS_IN_NET = "conf_thresh embedding_dim num_keypoints test_height test_width"
_TRAINING_IN_LAYER = """
    burnin_update clip dont_update dontsave learning_rate onlyforward smooth stopbackward stream
    train_only_bn truth wait_stream
"""


@dataclass(frozen=True)
class _Header:
    height: Amount = 0
    width: Amount = 0
    channels: Amount = 0
    inputs: Amount = 0
    letter_box: bool = False

    @property
    def shape(self) -> Shape | None:
        if self.channels:
            return [1, self.channels, self.height or "H", self.width or "W"]
        return [1, self.inputs] if self.inputs else None


@dataclass(frozen=True)
class _Loading:
    dontload: bool = False
    dontloadscales: bool = False
    numload: Unsupported = False


@dataclass
class DarknetDefinition(Definition):
    framework = "darknet"
    registry = darknet_layer

    header: Record | None = None  # the [net] section

    @functools.cached_property
    def checkpoint(self) -> dict[str, Array]:
        """The tensors of a weights file that is PyTorch's."""
        file = self.weights_file
        return read_state(file) if file and is_checkpoint(file) else {}

    @functools.cached_property
    def weights_version(self) -> tuple[int, ...]:
        file = self.weights_file
        return Stream.open(file, lambda: None).version if file and not self.checkpoint else ()

    def needed(self, outputs: Iterable[Blob]) -> list[Record]:
        """Weights have no names, so a layer's place in the file depends on all before it."""
        if (outputs := set(outputs)).issuperset(self.outputs):
            return self.layers
        wanted = {blob.producer for blob in outputs}
        last = max((i for i, record in enumerate(self.layers) if record in wanted), default=-1)
        return self.layers[: last + 1]

    def read_fields(self, record: Record, rule: Rule) -> tuple[dict[str, Any], Binder]:
        binder = cfg.DarknetBinder(record)
        loading = keywords(_Loading)
        binder.bind(_Loading, {key: v for key, v in record.fields.items() if key in loading})
        ignored = {
            *rule.ignored,
            *loading,
            *_TRAINING_IN_LAYER.split(),
            _reference_key(record) or "",
        }
        ignored -= keywords(rule.function).keys()
        return binder.bind(rule.function, record.fields, ignored), binder

    def weights(self, options: Options) -> Weights:
        if self.weights_file is None:
            return _Absent(None, options.blobs)
        if self.checkpoint:
            given = options.blobs or {}
            return CheckpointWeights(self.weights_file, self.checkpoint, self.layers, given)

        @functools.cache
        def counted() -> DarknetWeights:
            """Count the whole net's weights, for the few layouts that only a length tells."""
            counter = DarknetWeights()
            with contextlib.suppress(ConversionError):
                lower_layers(self, Options(dialect=options.dialect), counter)
            return counter

        stream = Stream.open(self.weights_file, lambda: counted().position)
        if norms := [record for record in self.layers if record.type == "batchnorm"]:
            biases = sum(counted().counts.get(record, 0) for record in norms) // 4
            stream = replace(stream, batchnorm_bias=stream.count != counted().position - biases)
        return DarknetWeights(stream, options.blobs, self.layers[-1] if self.layers else None)


def header_has(definition: Definition, key: str) -> str | None:
    """Find evidence of a fork: a key in [net]."""
    header = definition.header if isinstance(definition, DarknetDefinition) else None
    return f"{key} in [net]" if header and header.has(key) else None


class _Absent(DarknetWeights):
    def take(self, record: Record, index: int, shape: tuple[int, ...], default: Any) -> Any:
        if (given := self.from_user(record, index, shape)) is None:
            raise ConversionError("it has weights, but no weights file was given")
        return given


def read(file: File, weights: File | None) -> DarknetDefinition:
    first, *sections = cfg.parse(file.text(), file.name)
    if first.type.lower() not in ("net", "network"):
        raise ConversionError(f"{file.name}:{first.line}: the first section must be [net]")
    binder = cfg.DarknetBinder(first)
    header = _Header(
        **binder.bind(_Header, first.fields, f"{_TRAINING_IN_NET} {_FORKS_IN_NET}".split())
    )
    if binder.problems:
        raise ConversionError(*binder.problems)
    net = DarknetDefinition(file, weights_file=weights, warnings=binder.warnings, header=first)
    net.inputs[previous := Blob("data")] = header.shape
    net.declared = {"data": header.shape} if header.shape else {}
    has_old_reorg = any(record.type.lower() == "reorg_old" for record in sections)
    for index, record in enumerate(sections):
        if has_old_reorg and record.type.lower() == "reorg":
            problem = "beside [reorg_old] it is ambiguous; write [reorg3d] for space-to-depth"
            record.problems.append(record.says(problem))
        for entries in record.fields.values():  # JDE's "$key" stands for a value in [net]
            if str(entries[0].value).startswith("$"):
                entries[:] = first.fields.get(str(entries[0].value)[1:], entries)
        if rule := darknet_layer.any_rule(record.type):
            record.type = rule.types[0]
        record.name = f"{'conv' if record.type == 'convolutional' else record.type.lower()}_{index}"
        record.inputs = [previous] * (_reference_key(record) != "layers") + _sources(
            record, net.layers, net.warnings
        )
        record.outputs = [previous := Blob(record.name, record)]
        net.layers.append(record)
    heads = [record for record in sections if net.role(record) == "head"]
    ends = heads or [record for record in sections if net.role(record) != "loss"][-1:]
    net.outputs = [record.outputs[0] for record in ends]
    resize = "letterbox" if header.letter_box else "stretch" if heads else "crop"
    net.preprocess = {"channels": "rgb", "scale": 1 / 255, "resize": resize, "align_corners": True}
    net.preprocess["mean"] = 0
    return net


def _sources(record: Record, earlier: list[Record], warnings: list[str]) -> list[Blob]:
    """Resolve the references of a route, a shortcut or their kin."""
    if (key := _reference_key(record)) is None:
        return []
    if key not in record.fields:
        record.problems.append(record.says(f"{key} is missing"))
        return []
    binder = cfg.DarknetBinder(record)
    try:
        references = binder.read(key, list[int], record.fields[key])
        warnings += binder.warnings
        return [cfg.referenced(earlier, at).outputs[0] for at in references]
    except ValueError as error:
        record.problems.append(record.says(f"{key}: {error}", record.fields[key][0].line))
        return []


def _reference_key(record: Record) -> str | None:
    """A layer that needs more than the previous one's output names its sources in `from`."""
    if record.type.startswith("route") and darknet_layer.any_rule(record.type):
        return "layers"
    rules = darknet_layer.meanings(record.type).values()
    if "from" in record.fields and any(rule.accepts(2) for rule in rules):
        return "from"
    return "from" if rules and not any(rule.accepts(1) for rule in rules) else None
