"""The inference net inside a training file, or inside a .caffemodel alone."""

import struct

import numpy as np
import pytest
from nets import PICTURE, YOLO, blob, caffemodel, close, command, field, layer, noise, run, varint

import ortops
from ortops.inspection import inspect_legacy

CONV = "convolution_param { num_output: 2 kernel_size: 1 }"
TRUNK = layer("Convolution", "c", extra=CONV)
DENSE = layer("InnerProduct", "f", extra="inner_product_param { num_output: 2 }")


def feed(tops="data label", fields="transform_param { crop_size: 4 }", kind="Data"):
    return layer(kind, tops.split()[0], "", tops, fields)


def overview(*layers):
    found = inspect_legacy("".join(layers).encode())
    assert not found.problems
    return found.inputs, list(found.outputs)


@pytest.mark.parametrize(
    "layers",
    [
        [
            feed(),
            TRUNK,
            layer("MarginInnerProduct", "m", "c label"),
            layer("XLoss", "l", "m label"),
        ],
        [feed("label data"), TRUNK, layer("SoftmaxWithLoss", "l", "c label")],
        [feed("truth"), feed("data"), TRUNK, layer("EuclideanLoss", "l", "c truth")],
        [
            feed("data maps"),
            layer("Slice", "s", "maps", "mask wanted"),
            TRUNK,
            layer("Eltwise", "masked", "c mask"),
            layer("EuclideanLoss", "l", "masked wanted"),
        ],
        [
            'input: "data" input_shape { dim: [1, 3, 4, 4] } input: "y" input_shape { dim: 1 }',
            TRUNK,
            layer("SoftmaxWithLoss", "l", "c y"),
        ],
    ],
    ids=["unknown layer", "label first", "own data layer", "masked loss", "declared"],
)
def test_what_only_the_loss_needs_is_left_out(layers):
    assert overview(*layers) == ({"data": [1, 3, 4, 4]}, ["c"])


def test_a_second_true_input_is_asked_for_with_its_flag():
    net = feed("color depth label") + layer("Concat", "data", "color depth") + TRUNK
    with pytest.raises(ortops.ConversionError, match="--input-shape depth:1,"):
        inspect_legacy(net.encode())


def test_a_size_is_asked_for_only_when_nothing_tells_it():
    net = (feed(fields="") + DENSE).encode()
    assert not inspect_legacy(net).problems
    with pytest.warns(ortops.ConversionWarning, match="one size"):
        ortops.convert(net, caffemodel({"f": [noise(2, 12), noise(2)]}))
    with (
        pytest.warns(ortops.ConversionWarning),
        pytest.raises(ortops.ConversionError, match="--input-shape data:1,3,224,224"),
    ):
        ortops.convert(net, stand_in_weights=True)


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ("new_length: 5 num_segments: 3 modality: FLOW", [1, 30, 4, 4]),
        ("new_length: 1 num_segments: 3 modality: RGB", [1, 9, 4, 4]),
        ("new_length: 16", [1, 3, 16, 4, 4]),
    ],
)
def test_the_frames_of_a_video_layer(fields, shape):
    fields = f"video_data_param {{ {fields} }} transform_param {{ crop_size: 4 }}"
    assert overview(feed(fields=fields, kind="VideoData"), layer("ReLU", "y"))[0] == {"data": shape}


def test_the_batch_is_kept_where_the_net_regroups_it():
    fields = "data_param { batch_size: 6 } transform_param { crop_size: 2 }"
    groups = layer("Reshape", "y", extra="reshape_param { shape { dim: [-1, 3, 3, 2, 2] } }")
    assert overview(feed(fields=fields), groups)[0] == {"data": [6, 3, 2, 2]}


def test_a_sampler_of_proposals_passes_them_through():
    sampler = layer("ProposalTarget", "t", "rois gt_boxes", "picked labels")
    pool = layer(
        "ROIPooling", "p", "data picked", extra="roi_pooling_param { pooled_h: 1 pooled_w: 1 }"
    )
    inputs, outputs = overview(feed("data rois gt_boxes"), sampler, pool)
    assert (inputs["rois"], list(inputs), outputs) == (["R", 5], ["data", "rois"], ["p"])


def numbers(**values):
    return b"".join(varint(int(key[1:]) << 3) + varint(value) for key, value in values.items())


def stored(kind, name, bottoms="", tops="", more=b"", blobs=()):
    message = field(1, name.encode()) + field(2, kind.encode()) + numbers(n10=0) + more
    message += b"".join(field(3, bottom.encode()) for bottom in bottoms.split())
    message += b"".join(field(4, top.encode()) for top in (tops or name).split())
    return field(100, message + b"".join(field(7, blob(np.float32(b))) for b in blobs))


def snapshot(*layers):
    data = stored("Data", "data", "", "data label", field(100, numbers(n3=2)))
    return field(1, b"net") + data + b"".join(layers)


def test_a_training_snapshot_converts_alone():
    slope = varint(1 << 3 | 5) + struct.pack("<f", 0.5)
    net = snapshot(
        stored("Convolution", "c", "data", "", field(106, numbers(n1=1, n2=0, n4=1)), [[[[[2]]]]]),
        stored("BatchNorm", "b", "c", "c", field(139, numbers(n1=0)), [[1], [4], [1]]),
        stored("ReLU", "r", "c", "c", field(123, slope)),
        stored("Split", "c_r_0_split", "c", "c_r_0_split_0 c_r_0_split_1"),
        stored("SoftmaxWithLoss", "loss", "c_r_0_split_0 label"),
        stored("Accuracy", "accuracy", "c_r_0_split_1 label"),
    )
    model = ortops.convert(net)
    assert [y.name for y in model.graph.output] == ["c"]
    close(run(model, np.float32([[[[0, 1], [2, 3]]]]))[0].ravel(), [-0.25, 0.5, 1.5, 2.5], 1e-4)


def test_a_v1_snapshot_converts_alone():
    head = field(3, b"data") + b"".join(numbers(n4=size) for size in (1, 1, 2, 2))
    pool = field(2, b"data") + field(3, b"p") + field(4, b"p") + numbers(n5=17)
    net = head + field(2, pool + field(19, numbers(n1=1, n2=2)))
    close(run(ortops.convert(net), np.float32([[[[0, 1], [2, 3]]]]))[0].ravel(), [1.5])


@pytest.mark.parametrize(
    "unclear",
    [
        stored("Pooling", "y", "data", "", field(121, numbers(n2=2, n13=1))),
        stored("ReLU", "y", "data", "", field(148, numbers(n1=1))),
        stored("Upsample", "y", "data", "", field(137, numbers(n1=2, n6=5))),
    ],
    ids=["rounding mode", "a fork's block", "a fork's field"],
)
def test_a_number_that_forks_dispute_is_refused(unclear):
    with pytest.raises(ortops.ConversionError, match=r"only a \.prototxt can name"):
        ortops.convert(snapshot(unclear))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([YOLO[1]], "Darknet weights file; give its definition"),
        ([snapshot(stored("ReLU", "y", "data"))[:-3]], "truncated"),
        ([YOLO[1], YOLO[0].read_text().encode("utf-16")], "<definition>: it is not UTF-8"),
        ([bytes(range(200, -1, -1))], "neither"),
        ([caffemodel({"c": [noise(2)]})], "holds weights alone"),
    ],
)
def test_other_lone_files_are_named_for_what_they_are(files, cause):
    with pytest.raises(ortops.ConversionError, match=cause):
        ortops.convert(*files)


def test_one_file_of_the_two_runs_on_a_picture(tmp_path):
    pool = stored("Pooling", "p", "data", "", field(121, numbers(n1=1, n12=1)))
    (tmp_path / "snapshot").write_bytes(snapshot(pool))
    assert "shapes.png" in command("run", tmp_path / "snapshot", PICTURE).output
    assert "shapes.png" in command("run", YOLO[0], PICTURE, "--stand-in-weights", "--json").output


def test_several_data_layers_for_training_only():
    fields = "transform_param { crop_size: 4 } include { phase: TRAIN }"
    pair = feed("data unused", fields), feed("right unused", fields)
    inputs, outputs = overview(*pair, layer("Concat", "both", "data right"))
    assert (list(inputs), outputs) == (["data", "right"], ["both"])


def test_a_data_layers_regions_need_no_shape():
    pool = layer("ROIPooling", "p", "data boxes", "p", "roi_pooling_param {pooled_h:2 pooled_w:2}")
    inputs, _ = overview(feed("data boxes"), pool)
    assert list(inputs["boxes"]) == ["R", 5]


def test_an_input_layer_replaces_a_bare_input_line():
    given = feed("data", "input_param { shape { dim: [1, 3, 4, 5] } }", "Input")
    inputs, _ = overview('input: "data"', given, TRUNK)
    assert list(inputs["data"]) == [1, 3, 4, 5]


def test_a_solver_that_holds_its_net():
    assert overview("base_lr: 0.1 net_param {", feed(), TRUNK, "}") == overview(feed(), TRUNK)
