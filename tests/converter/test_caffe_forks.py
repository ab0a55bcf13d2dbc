"""How a fork is told from the files. tests/reference has what its layers compute."""

import numpy as np
import pytest
from nets import caffemodel, close, field, layer, noise, prototxt, run, shape_of, varint

import ortops
from ortops.core.metadata import Metadata
from ortops.inspection import inspect_legacy


def convolution(name="c", bottom="data", fields="kernel_size: 1", more=""):
    own = f"num_output: 3 bias_term: false {fields} weight_filler {{ value: 1 }}"
    return layer("Convolution", name, bottom, extra=f"convolution_param {{ {own} }} {more}")


PADDED = convolution(fields="kernel_size: 1 pad: 2")
CROP = layer("Crop", "crop", "c data")


def test_a_bare_crop_asks_and_records_the_answer():
    net, x = prototxt(PADDED, CROP), noise(1, 3, 8, 8)
    with pytest.raises(ortops.ConversionError, match='dialect="hed" or dialect="bvlc"'):
        ortops.convert(net)
    model = ortops.convert(net, dialect="hed")
    close(run(model, x)[0][0, 0], x[0].sum(0))
    close(run(ortops.convert(net, dialect="bvlc"), x)[0][0, 0, 2:, 2:], x[0, :, :6, :6].sum(0))
    assert list(Metadata.of(model).dialects) == ["hed"]


@pytest.mark.parametrize(
    "layers",
    [
        [convolution(), CROP],
        [PADDED, layer("Crop", "crop", "c data", extra="crop_param { axis: 2 }")],
        [PADDED, CROP, convolution("d", "c", "kernel_size: 2"), layer("Crop", "half", "d data")],
    ],
    ids=["both start at the corner", "a field of BVLC's", "HED would refuse another crop"],
)
def test_a_crop_that_needs_no_question(layers):
    assert not Metadata.of(ortops.convert(prototxt(*layers))).dialects


def test_a_crop_in_the_v1_syntax_is_heds():
    text = (PADDED + CROP).replace("layer ", "layers ")
    text = text.replace('"Convolution"', "CONVOLUTION").replace('"Crop"', "CROP")
    assert "V1" in inspect_legacy(prototxt(text)).dialects["hed"]


@pytest.mark.parametrize(
    ("kind", "fields", "dialect", "blobs"),
    [
        ("BatchNorm", "batch_norm_param { scale_bias: true }", "nvidia", 13),
        ("BatchNorm", "batch_norm_param { scale_filler { value: 1 } }", "nvidia", 13),
        ("BN", "bn_param { slope_filler { value: 1 } }", "pspnet", 12),
        ("BN", "param { } " * 4, "pspnet", 12),
        ("BN", "bn_param { bn_mode: INFERENCE }", "segnet", 6),
    ],
)
def test_fields_tell_the_count_of_blobs_without_weights(kind, fields, dialect, blobs):
    net = prototxt(layer(kind, "norm", extra=fields))
    overview = inspect_legacy(net)
    assert (list(overview.dialects), overview.parameters) == ([dialect], blobs)
    assert run(ortops.convert(net, stand_in_weights=True), noise(1, 3, 8, 8))[0].any()


def test_a_norm_of_one_channel_takes_its_order_from_its_neighbour():
    fields = "batch_norm_param { scale_filler { value: 1 } }"
    net = prototxt(
        layer("BatchNorm", "wide", extra=fields),
        layer("Slice", "cut", "data", "first rest", "slice_param { slice_point: 1 }"),
        layer("BatchNorm", "narrow", "first", extra=fields),
    )
    wide = [np.ones(3), np.ones(3), np.ones(1), np.ones(3), np.ones(3)]
    narrow = np.float32([[1], [4], [1], [3], [10]])
    model = ortops.convert(net, caffemodel({"wide": wide, "narrow": list(narrow)}))
    close(run(model, np.full((1, 3, 8, 8), 5, "f4"))[-1], np.full((1, 1, 8, 8), 16), 1e-4)


def test_a_normalize_without_weights_asks_only_on_a_map():
    weights = caffemodel({"other": [noise(1)]})
    with pytest.raises(ortops.ConversionError, match='dialect="tsn" or dialect="happynear"'):
        ortops.convert(prototxt(layer("Normalize", "unit")), weights)
    model = ortops.convert(prototxt(layer("Normalize", "unit"), shape=(1, 2)), weights)
    close(run(model, np.float32([[3, 4]]))[0].ravel(), [0.6, 0.8])


@pytest.mark.parametrize(
    "text",
    [
        convolution(more="quantization_param { bw_params: 8 scale_in: 64 }"),
        "quantize: true\n" + convolution(),
    ],
)
def test_a_net_that_its_fork_rounds_converts_with_a_warning(text):
    with pytest.warns(ortops.ConversionWarning, match="float net"):
        model = ortops.convert(prototxt(text))
    close(run(model, x := noise(1, 3, 8, 8))[0][0, 0], x[0].sum(0))


def test_bayesian_dropout_draws_a_mask_for_each_copy():
    fields = "dropout_param { dropout_ratio: 0.2 sample_weights_test: true }"
    with pytest.warns(ortops.ConversionWarning, match="random"):
        model = ortops.convert(prototxt(layer("Dropout", "y", extra=fields), shape=(2, 10_000)))
    y = run(model, np.ones((2, 10_000), "f4"))[0]
    assert set(y.flat) == {0, 1.25} and 0.17 < (y == 0).mean() < 0.23 and (y[0] != y[1]).any()


def test_the_five_axis_blobs_of_c3d():
    kernel = noise(2, 3, 2, 1, 1)
    sizes = b"".join(varint(i << 3) + varint(n) for i, n in enumerate(kernel.shape, 1))
    weights = field(2, field(4, b"c") + field(6, sizes + field(6, kernel.tobytes())))
    net = """layers { name: "c" type: CONVOLUTION3D bottom: "data" top: "c"
        convolution_param { num_output: 2 kernel_size: 1 kernel_depth: 2 bias_term: false } }"""
    x = noise(1, 3, 2, 1, 1)
    model = ortops.convert(prototxt(net, shape=x.shape), weights)
    assert shape_of(model.graph.output[0]) == [1, 2, 1, 1, 1]
    close(run(model, x)[0].ravel(), kernel.reshape(2, -1) @ x.ravel())


@pytest.mark.parametrize(
    ("fields", "dialect"),
    [("moving_average: true", "cuhk_2015"), ("moving_average: true decay: 0.05", "caffemex")],
)
def test_a_decay_tells_two_moving_averages_apart(fields, dialect):
    net = prototxt(layer("BN", "y", extra=f"bn_param {{ {fields} }}"))
    assert list(inspect_legacy(net).dialects) == [dialect]


@pytest.mark.parametrize(
    ("kind", "bottoms", "fields", "cause"),
    [
        ("BN", "data", "bn_param { decay: 0.05 }", "moving_average is missing"),
        ("Sum", "data", "", "cannot take 1 inputs"),
        ("Resize", "data", "resize_param { height: 4 width: 4 }", "is missing"),
        ("ReLU", "data", "relu_param { relu6: true output_scale: 0.5 }", "'output_scale'"),
        ("Pooling", "data", "pooling_param { pool: AVE kernel_size: 2 dilation: 2 }", "takes MAX"),
        ("Normalization", "data", "normalization_param { norm: L1 }", "one value for each"),
    ],
)
def test_what_the_known_source_does_not_settle_is_refused(kind, bottoms, fields, cause):
    with pytest.raises(ortops.ConversionError, match=cause):
        ortops.convert(prototxt(layer(kind, "y", bottoms, extra=fields)), stand_in_weights=True)


def test_deeplab_may_reshape_its_stored_weights():
    weights, x = caffemodel({"c": [kernel := noise(1, 9)]}), noise(1, 3, 8, 8)
    with pytest.raises(ortops.ConversionError, match="needs weights of shape"):
        ortops.convert(prototxt(convolution()), weights)
    (y,) = run(ortops.convert(prototxt(convolution(more="strict_dim: false")), weights), x)
    close(y, np.einsum("oc,nchw->nohw", kernel.reshape(3, 3), x))


def test_a_plan_for_pruning_leaves_the_result_alone():
    nets = (prototxt(convolution(more=more)) for more in ("", "prune_param { prune_ratio: 0.9 }"))
    close(*(run(ortops.convert(net), noise(1, 3, 8, 8))[0] for net in nets))
