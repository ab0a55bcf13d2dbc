"""Every case gives the results that were recorded from its framework."""

import zlib

import pytest
from nets import run
from reference.cases import CASES

import ortops

VARIANTS = [{"opset": 13}, {"opset": 15, "target": "standard"}, {"opset": 22}, {"tune": "cpu"}]
pytestmark = pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def check(case, probes=False, **options):
    names, inputs = list(case.entries(probes)), case.inputs()
    pictures = inputs if case.is_caffe else ["data"]  # a Darknet net's other inputs are states
    shapes = {name: list(inputs[name].shape) for name in pictures}
    options["input_shapes"] = shapes
    if probes and case.spec.get("probes"):
        options["outputs"] = names
    options |= case.spec.get("options", {})
    model = ortops.convert(case.definition, case.weights(), **options)
    feeds = [inputs[value.name] for value in model.graph.input]
    outputs = run(model, *feeds, stock=options.get("target") == "standard")
    results = dict(zip((value.name for value in model.graph.output), outputs, strict=True))
    for name in names:
        case.check(name, results[name])
    return model


@each_case
def test_every_layer(case):
    check(case, probes=True)


@each_case
def test_the_standard_file(case):
    model = check(case, target="standard")
    assert not model.functions
    assert {node.domain for node in model.graph.node} <= {""}


@each_case
def test_another_opset_or_tuning(case):
    """Each case takes one variant, picked by its name, to keep the run short."""
    check(case, **VARIANTS[zlib.crc32(case.name.encode()) % len(VARIANTS)])
