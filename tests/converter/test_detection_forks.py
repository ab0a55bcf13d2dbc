"""Which fork a detection layer is taken for. tests/reference/ holds what each one computes."""

import json

import numpy as np
import pytest
from nets import close, layer, noise, prototxt, run, shape_of

import ortops
from ortops.inspection import inspect_legacy
from ortops.testing import run_layer

ONE_CELL = layer("Pooling", "cell", extra="pooling_param { global_pooling: true }")


def head(name, width):
    settings = f"convolution_param {{ num_output: {width} kernel_size: 1 }}"
    return layer("Convolution", f"{name}_map", "cell", extra=settings) + layer(
        "Flatten", name, f"{name}_map"
    )


def ssd(priors, boxes, values=4, classes=2, ends=True):
    output = f"detection_output_param {{ num_classes: {classes} code_type: CENTER_SIZE }}"
    return prototxt(
        ONE_CELL,
        head("loc", boxes * values),
        head("conf", boxes * classes),
        layer("PriorBox", "priors", "cell data", extra=f"prior_box_param {{ {priors} }}"),
        layer("DetectionOutput", "out", "loc conf priors", extra=output) * ends,
    )


def python_layer(param_str, module="rpn.proposal_layer"):
    settings = f'module: "{module}" layer: "ProposalLayer" param_str: {json.dumps(param_str)}'
    shapes = {"scores": [1, 12, 2, 2], "deltas": [1, 24, 2, 2], "im_info": [1, 3]}
    header = "".join(f'input: "{k}" input_shape {{ dim: {v} }}\n' for k, v in shapes.items())
    extra = f"python_param {{ {settings} }}"
    return (header + layer("Python", "rois", " ".join(shapes), extra=extra)).encode()


THREE_SIZES = "min_size: [32, 64, 128]"
OFFSETS = "min_size: 4 aspect_ratio: 0.3 flip: false offset_w: [0.2, 0.8] offset_h: [0.3, 0.7]"


@pytest.mark.parametrize(
    ("net", "dialects"),
    [
        (ssd(THREE_SIZES, 3), []),
        (ssd(THREE_SIZES, 3, classes=28), []),  # its scores are as wide as FaceBoxes' locations
        (ssd(THREE_SIZES, 21), ["faceboxes"]),
        (ssd(THREE_SIZES, 21, ends=False), ["faceboxes"]),
        (ssd("min_size: 4 aspect_ratio: 2", 3, classes=8), []),
        (ssd("min_size: 4 aspect_ratio: 2", 6), ["textboxes"]),
        (ssd("min_size: 4 aspect_ratio: 2", 3, values=12), ["textboxes_plusplus"]),
        (ssd(OFFSETS + " aspect_ratio: 0.5", 6), ["opencv"]),
        (ssd(OFFSETS + " aspect_ratio: 0.5", 8), ["tl_ssd"]),
        (python_layer("feat_stride: 8\nscales: [1, 2]"), ["py_faster_rcnn"]),
        (python_layer("feat_stride: 8\nscales: [1, 2]", "lib.SSH.proposal_layer"), ["ssh"]),
        (python_layer("feat_stride: 8\nscales: [1, 2]\nbase_size: 8"), ["rfcn_priv"]),
    ],
    ids=range(12),
)
def test_the_evidence_names_the_fork(net, dialects):
    report = inspect_legacy(net)
    assert not report.problems
    assert list(report.dialects) == dialects


def test_offsets_that_fit_two_forks_are_refused():
    [problem] = inspect_legacy(ssd(OFFSETS, 4)).problems
    assert 'dialect="opencv" or dialect="tl_ssd"' in problem
    assert not inspect_legacy(ssd(OFFSETS, 4), dialect="tl_ssd").problems


def test_a_width_that_fits_no_fork_is_refused():
    [problem] = inspect_legacy(ssd(THREE_SIZES, 20)).problems
    assert "3 priors need 12 values" in problem


def regions_net(kind, block, rois="1, 5"):
    pool = layer(kind, "y", "data rois", extra=f"{block} {{ pooled_h: 2 pooled_w: 2 }}")
    return prototxt(f'input: "rois" input_shape {{ dim: [{rois}] }}\n', pool)


@pytest.mark.parametrize(
    ("block", "named"),
    [
        ("roi_align_param", 'dialect="rfcn_priv" or dialect="cambricon"'),
        ("roi_pooling_param", 'dialect="mscnn"'),
    ],
)
def test_a_bare_roi_align_asks_for_its_fork(block, named):
    with pytest.raises(ortops.ConversionError, match=named):
        ortops.convert(regions_net("ROIAlign", block))


@pytest.mark.parametrize("declared", ["1, 4", "1, 5"])
def test_a_dummy_region_stands_for_any_number(declared):
    model = ortops.convert(regions_net("ROIPooling", "roi_pooling_param", declared))
    assert shape_of(model.graph.input[1]) == ["R", 5]
    x = noise(1, 3, 8, 8)
    [y] = run(model, x, np.float32([[0, 0, 0, 7, 7], [0, 2, 2, 3, 3]]))
    close(y[1], x[0, :, 2:4, 2:4])


@pytest.mark.parametrize(
    "param_str",
    [
        "'feat_stride': 8 \n'scales': !!python/tuple [1, 2]",
        "feat_stride: 8  # a comment\nscales:\n  - 1\n  - 2",
        "{'feat_stride': 8, 'scales': (1, 2)}",
    ],
)
def test_param_str_as_yaml_or_python(param_str):
    inputs = noise(1, 12, 2, 2), noise(1, 24, 2, 2), np.float32([[64, 64, 1]])
    want = run_layer("Python:ProposalLayer", *inputs, feat_stride=8, scales=[1, 2])
    close(run(ortops.convert(python_layer(param_str)), *inputs)[0], want)


@pytest.mark.parametrize("param_str", ["a: &x [1, 2]\nscales: *x", "[1, 2]", "scales: [1, 2"])
def test_other_param_str_is_refused(param_str):
    with pytest.raises(ortops.ConversionError, match="cannot read param_str"):
        ortops.convert(python_layer(param_str))


@pytest.mark.parametrize("opset", [13, 22])
def test_a_bin_is_rounded_before_the_region_start_is_added(opset):
    """7 * (57 / 7) is just above 57 in float32, which adding 7 would hide."""
    x = np.arange(80).reshape(1, 1, -1, 1)
    y = run_layer("ROIPooling", x, [[0, 0, 7, 0, 63]], pooled_h=7, pooled_w=1, opset=opset)
    assert y.ravel()[-1] == 64


def test_rows_in_pixels_are_not_described_as_a_table():
    fields = {"num_classes": 2, "variance_encoded_in_target": True, "normalized_bbox": False}
    model = ortops.testing.layer_model("DetectionOutput", (1, 4), (1, 2), (1, 1, 4), **fields)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert not json.loads(metadata.get("ortops.detections", "[]"))


def test_detectnet_with_no_covered_cell():
    settings = 'layer: "ClusterDetections" param_str: "8, 8, 1, 2, 1, 0.2, 1, 3"'
    boxes = layer("Tile", "boxes", "first", extra="tile_param { tiles: 4 }")
    net = prototxt(
        layer("Slice", "slice", tops="first rest", extra="slice_param { slice_point: 1 }"),
        boxes,
        layer("Python", "y", "data boxes", "a b c", f"python_param {{ {settings} }}"),
    )
    with pytest.raises(ortops.ConversionError, match='"detectnet" or dialect="detectnet_2019"'):
        ortops.convert(net)
    [rows] = run(ortops.convert(net, dialect="detectnet", outputs=["a"]), noise(1, 3, 8, 8))
    close(rows, np.zeros((1, 50, 5)))


@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align_past_the_opsets_that_onnx_runtime_has(sampling_ratio):
    x, rois = noise(2, 3, 6, 8), [[0, 1, 0.5, 7.5, 4], [1, -3, -2, 12, 9], [1, 2, 2, 2, 2]]
    fields = {"pooled_h": 2, "pooled_w": 3, "sampling_ratio": sampling_ratio}
    want = run_layer("ROIAlign", x, rois, **fields)
    close(run_layer("ROIAlign", x, rois, opset=22, **fields), want)


def frcnn(anchors):
    shapes = {"scores": [1, 2 * anchors, 1, 1], "deltas": [1, 4 * anchors, 1, 1], "im_info": [1, 3]}
    inputs = "".join(f'input: "{name}" input_shape {{ dim: {s} }} ' for name, s in shapes.items())
    return (inputs + layer("FrcnnProposal", "rois", " ".join(shapes))).encode()


def test_anchors_that_lie_in_another_file_are_asked_for():
    with pytest.raises(ortops.ConversionError, match='"frcnn_voc" or dialect="frcnn_default"'):
        ortops.convert(frcnn(9))
    with pytest.raises(ortops.ConversionError, match="blobs="):
        ortops.convert(frcnn(1), dialect="frcnn_voc")
    blobs = {"rois": [np.float32([[10, 20, 49, 79]])]}
    model = ortops.convert(frcnn(1), dialect="frcnn_voc", blobs=blobs)
    still, info = np.zeros((1, 4, 1, 1), np.float32), np.float32([[100, 100, 1]])
    (rois,) = run(model, np.ones((1, 2, 1, 1), np.float32), still, info)
    assert rois.ravel().tolist() == [0, 10, 20, 50, 80]
