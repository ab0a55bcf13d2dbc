"""At every size, a symbolic file gives what the fixed one does, or raises where that is refused."""

import itertools

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import SSD, YOLO, cfg, close, layer, noise, prototxt

import ortops
from ortops.converter.graph.formulas import Formula
from ortops.session import internal_options

pytestmark = pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")


def pool(name, bottom, fields):
    return layer("Pooling", name, bottom, extra=f"pooling_param {{ {fields} }}")


def filled(kind, name, bottom, fields):
    filler = 'num_output: 3 weight_filler { type: "constant" value: 0.1 }'
    return layer(kind, name, bottom, extra=f"convolution_param {{ {filler} {fields} }}")


HALF = pool("half", "data", "kernel_size: 2 stride: 2")
FLAT = layer("Flatten", "a") + layer("Flatten", "b", "half")
NETS = {
    "sum of two sizes": prototxt(
        HALF, pool("b", "data", "kernel_size: 3 stride: 2"), layer("Eltwise", "y", "half b")
    ),
    "sum after upsampling": prototxt(
        HALF,
        layer("Upsample", "up", "half", extra="upsample_param { scale: 2 }"),
        layer("Eltwise", "y", "data up"),
    ),
    "sum of flat maps": prototxt(HALF, FLAT, layer("Eltwise", "y", "a b")),
    "scale": prototxt(HALF, layer("Scale", "y", "data half", extra="scale_param { axis: 0 }")),
    "slice": prototxt(
        layer("Slice", "s", tops="a b", extra="slice_param { axis: 2 slice_point: 2 }"),
        layer("Eltwise", "y", "a b"),
    ),
    "empty slice": prototxt(
        layer("Slice", "s", tops="a b", extra="slice_param { axis: 3 slice_point: 3 }")
    ),
    "crop": prototxt(HALF, layer("Crop", "y", "data half", extra="crop_param { offset: 2 }")),
    "pool": prototxt(pool("y", "data", "kernel_size: 4 stride: 2")),
    "empty window": prototxt(pool("y", "data", "pool: AVE kernel_size: 1 stride: 3")),
    "pool and convolution": prototxt(
        pool("p", "data", "kernel_size: 3 stride: 2"),
        filled("Convolution", "y", "p", "kernel_size: 2"),
    ),
    "deconvolution": prototxt(filled("Deconvolution", "y", "data", "kernel_size: 1 pad: 1")),
    "pyramid": prototxt(layer("SPP", "y", extra="spp_param { pyramid_height: 3 }")),
    "shortcut": cfg("[empty]", "[maxpool] size=2 stride=2", "[shortcut] from=0"),
    "shortcut after upsampling": cfg(
        "[empty]", "[maxpool] stride=2", "[upsample]", "[shortcut] from=0"
    ),
    "gate": cfg("[empty]", "[maxpool] size=8 stride=8", "[scale_channels] from=0"),
    "sum of blocks": cfg("[upsample] stride=-2"),
    "centre crop": cfg("[crop] crop_height=3 crop_width=4"),
}
# These take their way of joining from the declared size, so they may refuse more.
STRICTER = {"shortcut after upsampling"}


def session(text, shape, **options):
    model = ortops.convert(text, input_shapes=shape, **options)
    return ort.InferenceSession(model.SerializeToString(), internal_options(threads=1))


@pytest.mark.parametrize("name", NETS)
def test_a_symbolic_file_follows_the_fixed_ones(name):
    text, verdicts = NETS[name], set()
    symbolic = session(text, ["N", 3, "H", "W"])
    for size in [*itertools.product([1, 2, 4, 7], [1, 3, 4, 10]), (5, 5), (8, 8)]:
        x = noise(1, 3, *size)
        try:
            want = session(text, x.shape).run(None, {"data": x})
        except ortops.ConversionError:
            want = None
        verdicts.add(want is None)
        try:
            got = symbolic.run(None, {"data": x})
        except Exception:
            assert want is None or name in STRICTER, size
        else:
            assert want is not None, size
            for pair in zip(got, want, strict=True):
                close(*pair)
    assert verdicts == {True, False}


def test_the_check_survives_the_other_options():
    for options in {"tune": "cpu"}, {"target": "standard"}:
        model = session(NETS["scale"], ["N", 3, "H", "W"], **options)
        with pytest.raises(Exception, match="unsupported input size"):
            model.run(None, {"data": noise(1, 3, 2, 2)})


def test_inputs_that_share_a_symbol_must_agree():
    text = b'input: "a" input: "b"' + layer("Eltwise", "y", "a b").encode()
    model = session(text, {"a": ["N"], "b": ["N"]})
    close(model.run(None, {"a": noise(2), "b": noise(2)})[0], 2 * noise(2))
    with pytest.raises(Exception, match="unsupported input size"):
        model.run(None, {"a": noise(2), "b": noise(1)})


@pytest.mark.parametrize(
    "files",
    [
        SSD,
        YOLO,
        [NETS["pool and convolution"]],
        [cfg("[maxpool] stride=2", "[maxpool] size=3 stride=1", "[shortcut] from=0")],
        [prototxt(HALF, layer("Crop", "y", "data half", extra="crop_param { offset: 0 }"))],
    ],
)
def test_no_check_is_written_that_the_sizes_prove(files):
    model = ortops.convert(*files, input_shapes=["N", 3, "H", "W"])
    assert not [node.name for node in model.graph.node if "unsupported" in node.name]


@given(st.lists(st.tuples(st.sampled_from(["add", "mul", "floordiv"]), st.integers(-9, 9))))
def test_a_formula_is_its_arithmetic_and_its_name(steps):
    formula, values = Formula("H"), np.arange(1, 50, dtype=object)
    for name, number in steps:
        if (formula := getattr(formula, f"__{name}__")(number)) is None:
            return
        values = getattr(values, f"__{name}__")(number)
        assert Formula.parse(str(formula)) == formula
        assert [formula.at(size) for size in range(1, 50)] == list(values)
