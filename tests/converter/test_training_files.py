"""The inference net inside a training file, or inside a .caffemodel alone."""

import struct

import numpy as np
import pytest
from nets import PICTURE, YOLO, blob, caffemodel, close, command, field, layer, noise, run, varint

import ortops
from ortops.inspection import inspect_legacy

CONV = "convolution_param { num_output: 2 kernel_size: 1 }"
TRUNK = layer("Convolution", "c", extra=CONV)
WIDTH = "inner_product_param { num_output: 2 }"
DENSE = layer("InnerProduct", "f", extra=WIDTH)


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


def input_shapes(net, channels):
    weights = caffemodel({"c": [noise(2, channels, 1, 1), noise(2)]})
    inputs = ortops.convert(net.encode(), weights).graph.input
    return {x.name: [size.dim_value for size in x.type.tensor_type.shape.dim] for x in inputs}


@pytest.mark.parametrize(("first", "second"), [(3, 3), (3, 1), (1, 1)])
def test_the_weights_tell_the_channels_of_a_second_picture(first, second):
    net = feed("color depth label") + layer("Concat", "data", "color depth") + TRUNK
    wanted = {"color": [1, first, 4, 4], "depth": [1, second, 4, 4]}
    assert input_shapes(net, first + second) == wanted


def test_a_second_picture_of_open_size_has_its_own():
    larger = layer("Upsample", "up", extra="upsample_param { scale: 2 }")
    net = feed("data coarse", "") + larger + layer("Eltwise", "y", "up coarse")
    small, coarse = noise(1, 3, 2, 3), noise(1, 3, 4, 6)
    (y,) = run(ortops.convert(net.encode()), small, coarse)
    close(y, small.repeat(2, 2).repeat(2, 3) + coarse)


def test_an_input_that_is_no_picture_is_asked_for_with_its_flag():
    net = feed("color code") + layer("InnerProduct", "f", "color", extra=WIDTH)
    with pytest.raises(ortops.ConversionError, match="--input-shape code:1,"):
        inspect_legacy((net + layer("Concat", "y", "f code")).encode())


@pytest.mark.parametrize("rest", [3, 1])
def test_a_sliced_picture_holds_several_maps(rest):
    cut = layer("Slice", "s", "pair", "left data", "slice_param { slice_point: 3 }")
    assert input_shapes(feed("pair") + cut + TRUNK, rest) == {"pair": [1, 3 + rest, 4, 4]}


def test_kernels_of_three_sizes_mean_volumes():
    cube = layer("Convolution", "c", extra=CONV.replace("size: 1", "size: [1, 1, 1]"))
    assert overview(feed(fields=""), cube)[0] == {"data": [1, 3, "D", "H", "W"]}


def test_the_weights_tell_the_width_of_a_recurrent_layer():
    flags = "continuation_indicator_param { time_step: 1 batch_size: 3 }"
    net = feed(fields="") + layer("ContinuationIndicator", "flags", "", extra=flags)
    net += layer("LSTM", "y", "data flags", extra="recurrent_param { num_output: 2 }")
    assert overview(net)[1] == ["y"]
    with pytest.warns(ortops.ConversionWarning, match="one size"):
        model = ortops.convert(
            net.encode(), caffemodel({"y": [noise(8, 6), noise(8), noise(8, 2)]})
        )
    assert run(model, noise(1, 3, 2, 3))[0].shape == (1, 3, 2)


def test_a_dropout_that_is_guided_in_training_needs_no_guide():
    drop = layer(
        "GuidedDropout", "d", "c guide", "c", 'guided_dropout_param { type: "stochastic" }'
    )
    assert overview(feed(), feed("guide"), TRUNK, drop) == overview(feed(), TRUNK)


def test_augmentation_in_place_is_left_out():
    only = "include { phase: TRAIN }"
    jitter = layer("Jitter", "j", "data label", "data label", only)
    assert overview(feed(fields=only), jitter, TRUNK)[1] == ["c"]


def test_what_a_writer_reads_is_an_output():
    assert overview(feed(), TRUNK, 'layer { type: "MatWrite" bottom: "c" }')[1] == ["c"]


def test_training_layers_that_the_test_net_needs_are_kept():
    only = "include { phase: TRAIN }"
    net = feed() + layer("Power", "p", extra="power_param { scale: 2 } " + only)
    net += layer("ReLU", "r", "p", "p", only) + layer("TanH", "y", "p")
    net += layer("AbsVal", "unused", extra=only) + layer("AbsVal", "in_place", "y", "y", only)
    (y,) = run(ortops.convert(net.encode()), x := noise(1, 3, 4, 4))
    close(y, np.tanh(np.maximum(2 * x, 0)))


def test_a_copy_that_runs_on_mined_examples_is_left_out():
    shared = CONV + ' param { name: "w" }'
    net = [feed(), layer("Convolution", "c", extra=shared), layer("Miner", "hard", "data label")]
    assert overview(*net, layer("Convolution", "again", "hard", extra=shared))[1] == ["c"]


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


def test_a_memory_layer_that_lists_its_axes():
    memory = feed(fields="memory_data_param { dim: [8, 1, 4, 5, 6] }", kind="MemoryData")
    assert overview(memory, layer("ReLU", "y"))[0] == {"data": [1, 1, 4, 5, 6]}
