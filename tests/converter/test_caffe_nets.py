"""Wiring, cuts, training files, old syntax and the encodings of weights."""

import io
import struct

import h5py
import numpy as np
import pytest
from nets import blob, caffemodel, close, field, layer, noise, prototxt, run, shape_of, varint

import ortops

X, W = noise(1, 3, 8, 8), noise(2, 3, 1, 1, seed=1)
CONV = "convolution_param { num_output: 2 kernel_size: 1 bias_term: false }"
NET = prototxt(layer("Convolution", "conv", extra=CONV))
WANT = np.einsum("nchw,fc->nfhw", X, W[..., 0, 0])


def outputs(model):
    return [value.name for value in model.graph.output]


def test_a_name_means_the_blobs_last_value_or_else_a_layer():
    text = prototxt(layer("Convolution", "c", tops="x", extra=CONV), layer("ReLU", "r", "x", "x"))
    model = ortops.convert(text, caffemodel({"c": [W]}), outputs=["x", "c", "layer:r"])
    assert outputs(model) == ["x", "c", "layer:r"]
    close(np.array(run(model, X)), [WANT.clip(0), WANT, WANT.clip(0)])


def test_what_lies_beyond_a_cut_need_not_convert():
    text = prototxt(layer("ReLU", "a"), layer("Mystery", "b", "a ghost"), layer("Convolution", "c"))
    close(run(ortops.convert(text, outputs="a"), X)[0], X.clip(0))
    with pytest.raises(ortops.ConversionError, match=r"no tensor or layer is named 'aa'.*'a'"):
        ortops.convert(text, outputs=["aa"])


def test_silence_hides_a_top_unless_nothing_else_is_left():
    hidden = [layer("ReLU", "a"), layer("Silence", "s", "a", "")]
    assert outputs(ortops.convert(prototxt(*hidden))) == ["a"]
    assert outputs(ortops.convert(prototxt(*hidden, layer("TanH", "b")))) == ["b"]


def test_split_gives_as_many_tops_as_opencv_asks_for():
    model = ortops.convert(prototxt(layer("Split", "s", extra="split_param { top_count: 3 }")))
    close(np.array(run(model, X)), [X] * 3)


def test_a_training_file_gives_its_test_net():
    transform = "transform_param { crop_size: 8 } data_param { batch_size: 50 }"
    text = "".join(
        [
            layer("Data", "train", "", "data label", "include { phase: TRAIN }"),
            layer("Data", "test", "", "data label", "include { phase: TEST }" + transform),
            layer("Convolution", "conv", extra=CONV),
            layer("Dropout", "drop", "conv", "conv", "exclude { phase: TEST }"),
            layer("Flatten", "truth", "label"),
            layer("SoftmaxWithLoss", "loss", "conv truth"),
            layer("Accuracy", "accuracy", "conv label"),
        ]
    )
    model = ortops.convert(text.encode(), caffemodel({"conv": [W]}))
    assert [shape_of(value) for value in model.graph.input] == [[1, 3, 8, 8]]
    assert outputs(model) == ["conv"]
    close(run(model, X)[0], WANT)


def test_a_twin_takes_the_weights_that_it_shares():
    twins = [layer("Convolution", n, extra=CONV + 'param { name: "w" }') for n in "ab"]
    close(np.array(run(ortops.convert(prototxt(*twins), caffemodel({"a": [W]})), X)), [WANT] * 2)


def test_blobs_supply_and_replace_weights():
    close(run(ortops.convert(NET, blobs={"conv": [W[..., 0, 0]]}), X)[0], WANT)
    close(run(ortops.convert(NET, caffemodel({"conv": [W]}), blobs={"conv": -W}), X)[0], -WANT)
    with pytest.raises(ortops.ConversionError, match=r"'cnov', which does not exist.*'conv'"):
        ortops.convert(NET, blobs={"cnov": [W]})
    with pytest.raises(ortops.ConversionError, match=r"\[2, 3, 1, 1\], but blobs= has \[3, 2\]"):
        ortops.convert(NET, blobs={"conv": [W[..., 0, 0].T]})


@pytest.mark.parametrize(
    "body",
    [
        f'layers {{ name: "conv" type: CONVOLUTION bottom: "data" top: "y" blobs_lr: 1 {CONV} }}',
        'layers { layer { name: "conv" type: "conv" num_output: 2 kernelsize: 1 biasterm: false }'
        ' bottom: "data" top: "y" }',
        "layer: < name: 'co' \"nv\", type: 'Convolution'; bottom: ['data'] top: '\\171'"
        " convolution_param: { num_output: 0x2 kernel_size: [01] bias_term: f } >",
    ],
    ids=["V1", "V0", "unusual"],
)
def test_syntax(body):
    close(run(ortops.convert(prototxt(body), caffemodel({"conv": [W]})), X)[0], WANT)


def test_weights_written_in_the_definition():
    inline = f"blobs {{ shape {{ dim: [2, 3, 1, 1] }} data: {W.ravel().tolist()} }}"
    close(run(ortops.convert(prototxt(layer("Convolution", "c", extra=CONV + inline))), X)[0], WANT)


def hdf5():
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file["data/conv/0"] = W
    return buffer.getvalue()


def current(payload):
    return field(100, field(1, b"conv") + field(7, payload))


LEGACY_SHAPE = b"".join(varint(n << 3) + varint(size) for n, size in enumerate(W.shape, 1))
ENCODINGS = {
    "V1": field(2, field(4, b"conv") + field(6, blob(W))),
    "V0": field(2, field(1, field(1, b"conv") + field(50, blob(W)))),
    "doubles": current(LEGACY_SHAPE + field(8, W.astype("<f8").tobytes())),
    "unpacked": current(LEGACY_SHAPE + b"".join(b"\x2d" + struct.pack("<f", v) for v in W.flat)),
    "half": current(LEGACY_SHAPE + b"\x50\x02" + field(12, W.astype("<f2").tobytes())),
    "hdf5": hdf5(),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_encoding(name):
    close(run(ortops.convert(NET, ENCODINGS[name]), X)[0], WANT, 1e-3 if name == "half" else 1e-5)


def test_dummy_data_is_the_input_of_a_net_without_one():
    dummy = "dummy_data_param { shape { dim: [1, 3, 8, 8] } data_filler { type: 'gaussian' } }"
    labels = layer("DummyData", "label", "", extra="dummy_data_param { shape { dim: 1 } }")
    text = layer("DummyData", "data", "", extra=dummy) + labels + layer("ReLU", "y")
    close(np.array(run(ortops.convert(text.encode()), X)), [X.clip(0)])


def test_the_stages_that_a_net_declares_hold():
    staged = [
        layer("ReLU", name, extra=f"include {{ {name}: 'a' }}") for name in ("stage", "not_stage")
    ]
    assert outputs(ortops.convert(prototxt(*staged))) == ["not_stage"]
    assert outputs(ortops.convert(prototxt(*staged, "state { stage: 'a' }"))) == ["stage"]


def test_a_data_layer_for_training_alone_still_gives_the_input():
    extra = "include { phase: TRAIN } transform_param { crop_size: 8 }"
    text = layer("Data", "feed", "", "data label", extra) + layer("ReLU", "y")
    close(run(ortops.convert(text.encode()), X)[0], X.clip(0))
