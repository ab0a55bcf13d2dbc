"""Find the inference net inside a training file: phases, data layers and losses."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from ortops.converter.frontends.caffe.syntax import blocks, texts
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.registry import caffe_layer

Phase = Enum("Phase", "TRAIN TEST", start=0)
_SCORING = re.compile(
    r"(Loss|Accuracy|Evaluate|Target)(?![a-z])|^(?i:hdf5_?output|Yolov3|EvalDetection)$"
    r"|:(ClusterGroundtruth|ScoreDetections|mAP)$"
)
_LABEL = re.compile(r"(?i)label|truth|(?<![a-z])gt(?![a-z])")


@dataclass(frozen=True)
class State:
    phase: Phase = Phase.TEST
    level: int = 0
    stage: Sequence[str] = ()


@dataclass(frozen=True)
class StateRule:
    phase: Phase | None = None
    min_level: int = -(2**31)
    max_level: int = 2**31
    stage: Sequence[str] = ()
    not_stage: Sequence[str] = ()

    def holds(self, stages: set[str]) -> bool:
        """Whether the rule holds in phase TEST, at level 0."""
        staged = stages.issuperset(self.stage) and stages.isdisjoint(self.not_stage)
        return staged and self.phase in (None, Phase.TEST) and self.min_level <= 0 <= self.max_level


def in_test_phase(
    include: Sequence[StateRule], exclude: Sequence[StateRule], stages: set[str]
) -> bool:
    if include:
        return any(rule.holds(stages) for rule in include)
    return not any(rule.holds(stages) for rule in exclude)


def feeds_data(record: Record, bottoms: Sequence[str]) -> bool:
    if caffe_layer.any_rule(record.type) or bottoms:
        return False
    return "data" in record.type.lower() or record.type.startswith("Python:")


def scores_training(record: Record, bottoms: Sequence[str]) -> bool:
    if rule := caffe_layer.any_rule(record.type):
        return rule.role == "loss"
    weighted = "loss_weight" in record.fields and len(bottoms) > 1
    is_writer = bool(bottoms) and "top" not in record.fields and record.type != "Silence"
    return weighted or is_writer or bool(_SCORING.search(record.type))


def missing_links(tested: Mapping[Record, bool], inputs: Iterable[str]) -> set[Record]:
    """Return the layers outside the TEST net that alone give what it reads.

    Caffe can only train such a file, so those layers are its one meaning.
    """
    bottoms, tops = ({r: set(texts(r.fields, key)) for r in tested} for key in ("bottom", "top"))
    given = set(inputs).union(*(tops[r] - bottoms[r] for r in tested if tested[r]))
    fed = set[str]().union(*(tops[r] for r in tested if feeds_data(r, list(bottoms[r]))))
    lacking: set[str] = set()
    found = set()
    for record in reversed(list(tested)):
        if not tested[record]:
            augments = tops[record] & bottoms[record] & fed
            if augments or tops[record] & given or not tops[record] & lacking:
                continue
            found.add(record)
            lacking -= tops[record]
        if not scores_training(record, list(bottoms[record])):
            lacking |= bottoms[record] - given
    return found


def passes_through(record: Record, bottoms: Sequence[str], tops: Sequence[str]) -> int:
    """Count the tops that are, outside training, the bottoms in the same place."""
    if "ProposalTarget" in record.type:  # it draws a sample of the proposals
        return 1
    if record.type == "GuidedDropout" and "stochastic" in record.values("type"):
        return 1
    between_workers = record.type in ("Gather", "Scatter", "MPIGather", "MPIScatter")
    return len(tops) if between_workers and len(tops) == len(bottoms) else 0


def is_learned(record: Record) -> bool:
    return record.has("num_output") and caffe_layer.any_rule(record.type) is not None


def is_named_as_label(name: str) -> bool:
    return bool(_LABEL.search(name))


def label_layers(
    layers: Sequence[Record], extras: Iterable[Blob], fed: Collection[Blob], scored: set[Blob]
) -> set[Record]:
    """Return the layers that depend on a label, and so serve only to compute a loss.

    `extras` are the inputs after the first, `fed` those from data layers, and `scored` is what
    losses read. An extra that reaches weights of its own is a true input, whatever its name.
    """
    found: set[Record] = set()
    for extra in extras:
        reached, alone, readers = {extra}, {extra}, []
        for record in layers:
            if not reached.isdisjoint(record.inputs):
                readers.append(record)
                reached.update(record.outputs)
                alone.update(record.outputs if alone.issuperset(record.inputs) else ())
        is_label = alone & scored or (extra in fed and is_named_as_label(extra.name))
        if is_label and not _own_weights(readers, layers):
            found.update(readers)
    return found


def _own_weights(some: Sequence[Record], layers: Sequence[Record]) -> bool:
    """Whether these layers learn what no other does. Hard-example mining only runs a copy."""

    def names(record: Record) -> set[str]:
        return {name for param in blocks(record.fields, "param") for name in texts(param, "name")}

    others = set[str]().union(*map(names, set(layers).difference(some)))
    return any(others.isdisjoint(names(record)) for record in some if is_learned(record))
