"""Faster R-CNN and R-FCN in OpenCV's manner: Proposal, then DetectionOutput in pixels."""

import cv2
import numpy as np
import pytest
from nets import caffemodel, layer, noise

from ortops import dnn

pytestmark = pytest.mark.filterwarnings("error")

CLASSES = 3


def convolution(name, bottom, outputs, kernel=1):
    fields = f"num_output: {outputs} kernel_size: {kernel} stride: {kernel} bias_term: false"
    return layer("Convolution", name, bottom, extra=f"convolution_param {{ {fields} }}")


def reshape(name, bottom, *dims):
    shape = " ".join(f"dim: {size}" for size in dims)
    return layer("Reshape", name, bottom, extra=f"reshape_param {{ shape {{ {shape} }} }}")


def dense(name, outputs):
    fields = f"inner_product_param {{ num_output: {outputs} bias_term: false }}"
    return layer("InnerProduct", name, "pooled", extra=fields)


def voted(name, outputs):
    pooling = f"psroi_pooling_param {{ spatial_scale: 0.125 output_dim: {outputs} group_size: 2 }}"
    return [
        convolution(f"{name}_maps", "features", 4 * outputs),
        layer("PSROIPooling", f"{name}_bins", f"{name}_maps rois", extra=pooling),
        layer("Pooling", name, f"{name}_bins", extra="pooling_param { pool: AVE kernel_size: 2 }"),
    ]


ROI_POOLING = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.125 }"
HEADS = {
    "faster-rcnn": [
        layer("ROIPooling", "pooled", "features rois", extra=ROI_POOLING),
        dense("scores", CLASSES),
        dense("offsets", 4 * CLASSES),
    ],
    "r-fcn": [*voted("scores", CLASSES), *voted("offsets", 4 * CLASSES)],
}
WEIGHTS = {
    "features": [noise(4, 3, 8, 8) / 8],
    "rpn_scores": [noise(8, 4, 1, 1, seed=1)],
    "rpn_offsets": [noise(16, 4, 1, 1, seed=2) / 10],
    "scores_maps": [noise(4 * CLASSES, 4, 1, 1, seed=3) * 4],
    "offsets_maps": [noise(16 * CLASSES, 4, 1, 1, seed=4) / 10],
}
DENSE = {"scores": [noise(CLASSES, 16, seed=5)], "offsets": [noise(4 * CLASSES, 16, seed=6) / 20]}


def nets(head):
    proposal = """proposal_param { feat_stride: 8 base_size: 8 ratio: 0.5 ratio: 2 scale: 2
        scale: 4 post_nms_topn: 40 nms_thresh: 0.7 }"""
    detection = f"""detection_output_param {{ num_classes: {CLASSES} share_location: false
        background_label_id: 0 nms_param {{ nms_threshold: 0.3 }} code_type: CENTER_SIZE
        keep_top_k: 10 variance_encoded_in_target: true normalized_bbox: false }}"""
    layers = [
        'input: "data" input_shape { dim: 1 dim: 3 dim: 64 dim: 64 }',
        'input: "im_info" input_shape { dim: 1 dim: 3 }',
        convolution("features", "data", 4, kernel=8),
        convolution("rpn_scores", "features", 8),
        convolution("rpn_offsets", "features", 16),
        reshape("pairs", "rpn_scores", 0, 2, -1, 0),
        layer("Softmax", "odds", "pairs"),
        reshape("objectness", "odds", 0, 8, -1, 0),
        layer("Proposal", "proposal", "objectness rpn_offsets im_info", "rois", proposal),
        *HEADS[head],
        layer("Softmax", "probabilities", "scores"),
        reshape("conf", "probabilities", 1, -1),
        reshape("loc", "offsets", 1, -1),
        layer("Slice", "parts", "rois", "images corners", "slice_param { slice_point: 1 }"),
        reshape("priors", "corners", 1, 1, -1, 1),
        layer("DetectionOutput", "out", "loc conf priors", extra=detection),
    ]
    weights = caffemodel(WEIGHTS | (DENSE if head == "faster-rcnn" else {}))
    files = bytearray("\n".join(layers).encode()), bytearray(weights)
    return [module.readNetFromCaffe(*files) for module in (dnn, cv2.dnn)]


@pytest.mark.parametrize("head", HEADS)
def test_any_size_gives_opencvs_regions_and_detections(head, same, conversions):
    ours, theirs = nets(head)
    same(ours.getUnconnectedOutLayersNames(), theirs.getUnconnectedOutLayersNames())
    for size in (64, 96), (80, 48), (24, 16):  # the last has too few regions, and is padded
        for net in ours, theirs:
            net.setInput(noise(1, 3, *size))
            net.setInput(np.float32([[*size, 1.6]]), "im_info")
        same(ours.forward(["proposal", "out"]), theirs.forward(["proposal", "out"]))
        if size == (64, 96):
            settled = len(conversions)
    assert len(conversions) == settled


@pytest.mark.parametrize("head", HEADS)
def test_a_detection_model_feeds_im_info(head, same):
    picture, results = noise(90, 120, 3, low=0, high=255).astype(np.uint8), []
    for module, net in zip((dnn, cv2.dnn), nets(head), strict=True):
        model = module.DetectionModel(net)
        model.setInputParams(1 / 128, (96, 72), (128, 128, 128))
        results.append(model.detect(picture, 0.3))
    same(*results)
    assert len(results[0][0]) > 2
