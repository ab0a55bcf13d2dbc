"""One symbolic file is right at every size, and default shapes are usable."""

import warnings

import pytest
from nets import (
    SSD,
    YOLO,
    caffemodel,
    cfg,
    close,
    layer,
    noise,
    prototxt,
    run,
    shape_of,
    weights_for,
)

import ortops

SYMBOLIC = ["N", 3, "H", "W"]
POOLS = prototxt(
    layer("Pooling", "ave", extra="pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"),
    layer("Pooling", "max", "ave", extra="pooling_param { kernel_size: 3 stride: 2 }"),
    layer("Interp", "up", "max", extra="interp_param { zoom_factor: 2 }"),
    layer("Crop", "crop", "data up", extra="crop_param { offset: 2 }"),
    layer("Eltwise", "sum", "crop up"),
    layer("Reshape", "rows", "sum", extra="reshape_param { shape { dim: [0, -1, 3] } }"),
    shape=(1, 3, 32, 32),
)
RESIDUAL = cfg(
    "[conv] filters=4 size=3 pad=1",
    "[conv] filters=14 size=3 stride=2 pad=1",
    "[shortcut] from=-2",
    "[maxpool] size=2 stride=1",
    "[yolo] classes=2 num=2 anchors=3,4,7,5",
)


@pytest.mark.parametrize(
    ("files", "sizes"),
    [
        ((POOLS,), [(17, 23), (30, 19), (41, 42)]),
        ((RESIDUAL, weights_for(RESIDUAL)), [(7, 9), (12, 6), (21, 13)]),
        (SSD, [(97, 131), (150, 75), (64, 64)]),
        (YOLO, [(48, 80), (176, 112)]),
    ],
    ids=["pools", "residual", "ssd", "yolo"],
)
@pytest.mark.parametrize("stock", [False, True])
def test_one_file_matches_static_conversions(files, sizes, stock):
    with warnings.catch_warnings(action="error"):
        model = ortops.convert(*files, input_shapes=SYMBOLIC)
    assert shape_of(model.graph.input[0]) == SYMBOLIC
    for batch, size in enumerate(sizes, 1):
        x = noise(batch, 3, *size, low=0, high=255 if files is SSD else 1)
        (want,) = run(ortops.convert(*files, input_shapes={"data": x.shape}), x)
        close(run(model, x, stock=stock)[0], want, 1e-4)


@pytest.mark.parametrize(
    ("kind", "extra", "blobs"),
    [
        ("Interp", "interp_param { height: 4 width: 4 }", []),
        ("Reshape", "reshape_param { shape { dim: [0, 12, 4, 4] } }", []),
        ("Reshape", "reshape_param { shape { dim: [1, -1] } }", []),
        ("InnerProduct", "inner_product_param { num_output: 2 }", [noise(2, 192), noise(2)]),
    ],
)
def test_a_layer_that_ties_the_size_is_named(kind, extra, blobs):
    files, x = (
        (prototxt(layer(kind, "knot", extra=extra)), caffemodel({"knot": blobs})),
        noise(1, 3, 8, 8),
    )
    with pytest.warns(ortops.ConversionWarning, match="'knot'.*ties the net"):
        model = ortops.convert(*files, input_shapes=SYMBOLIC)
    assert shape_of(model.graph.input[0]) == SYMBOLIC
    close(run(model, x)[0], run(ortops.convert(*files), x)[0])


def test_a_connected_section_takes_its_size_from_the_cfg():
    text, x = cfg("[maxpool] stride=2", "[connected] output=3"), noise(2, 3, 8, 8)
    with pytest.warns(ortops.ConversionWarning, match="'connected_1'.*ties the net"):
        model = ortops.convert(text, weights_for(text), input_shapes=SYMBOLIC)
    close(run(model, x)[0][:1], run(ortops.convert(text, weights_for(text)), x[:1])[0])


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (prototxt(layer("ReLU", "y")), [1, 3, 8, 8]),
        (prototxt(layer("ReLU", "y"), shape=(64, 3, 8, 8)), ["N", 3, 8, 8]),
        (prototxt(layer("ReLU", "y"), shape=(1, 3, 1, 1)), [1, 3, "H", "W"]),
        (prototxt(layer("ReLU", "y"), shape=(20, 4)), [20, 4]),
        (cfg("[logistic]", net="batch=64 subdivisions=8"), [1, 3, 8, 8]),
    ],
)
def test_default_shapes(text, shape):
    assert shape_of(ortops.convert(text).graph.input[0]) == shape


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"date": [1, 3, 8, 8]}, "Did you mean 'data'"),
        ([1, 3, -1, 8], "positive number or a name"),
        ([1, 3, 2, 2], "smaller than"),
    ],
)
def test_bad_shapes(shapes, cause):
    text = prototxt(layer("Pooling", "y", extra="pooling_param { kernel_size: 5 }"))
    with pytest.raises(ortops.ConversionError, match=cause):
        ortops.convert(text, input_shapes=shapes)
