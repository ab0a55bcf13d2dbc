"""Whole nets beside OpenCV 4, on layers where it agrees with the original frameworks."""

import cv2
import numpy as np
import pytest
from nets import SSD, caffemodel, cfg, close, layer, noise, prototxt, run, weights_for

import ortops


def buffers(*files):
    return [np.frombuffer(data, np.uint8) for data in files]


@pytest.mark.parametrize(
    ("kind", "fields", "shapes"),
    [
        ("Convolution", "num_output: 6 kernel_size: 3 stride: 2 pad: 1", [(6, 4, 3, 3), (6,)]),
        ("Convolution", "num_output: 6 kernel_size: 3 group: 2 dilation: 2", [(6, 2, 3, 3), (6,)]),
        ("Convolution", "num_output: 2 kernel_h: 1 kernel_w: 4 bias_term: false", [(2, 4, 1, 4)]),
        (
            "Deconvolution",
            "num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2",
            [(4, 3, 4, 4), (6,)],
        ),
    ],
)
def test_convolutions_with_their_normalization(kind, fields, shapes):
    filters = shapes[-1][0]
    text = prototxt(
        layer(kind, "conv", extra=f"convolution_param {{ {fields} }}"),
        layer("BatchNorm", "norm", "conv", "conv"),
        layer("Scale", "scale", "conv", "conv", "scale_param { bias_term: true }"),
        layer("LRN", "lrn", "conv", extra="lrn_param { local_size: 3 alpha: 0.1 beta: 0.75 }"),
        shape=(1, 4, 9, 11),
    )
    weights = caffemodel(
        {
            "conv": [noise(*shape) for shape in shapes],
            "norm": [noise(filters, seed=1), noise(filters, low=0.5), [3]],
            "scale": [noise(filters, seed=2), noise(filters, seed=3)],
        }
    )
    net, x = cv2.dnn.readNetFromCaffe(*buffers(text, weights)), noise(1, 4, 9, 11)
    net.enableFusion(False)  # OpenCV folds a scale into a grouped deconvolution wrongly
    net.setInput(x)
    close(run(ortops.convert(text, weights), x)[0], net.forward(), 1e-4)


def test_a_darknet_backbone():
    text = cfg(
        "[convolutional] filters=8 size=3 stride=1 pad=1 activation=mish",
        "[maxpool] size=2 stride=2",
        "[convolutional] filters=8 size=1 stride=1 pad=1 activation=leaky",
        "[shortcut] from=-2 activation=linear",
        "[route] layers=0",
        "[reorg] stride=2",
        "[route] layers=-1,-3",
        "[upsample] stride=2",
        shape=(3, 8, 12),
    )
    weights, x = weights_for(text), noise(1, 3, 8, 12)
    net = cv2.dnn.readNetFromDarknet(*buffers(text, weights))
    net.setInput(x)
    close(run(ortops.convert(text, weights), x)[0], net.forward(), 1e-4)


@pytest.mark.parametrize("target", ["onnxruntime", "standard"])
def test_the_sample_ssd(target):
    x = cv2.dnn.blobFromImage(cv2.imread(str(SSD[0].with_name("shapes.png"))), size=(128, 128))
    net = cv2.dnn.readNet(*map(str, SSD))
    net.setInput(x)
    want = net.forward()[0, 0]
    want = want[np.lexsort((-want[:, 2], want[:, 1]))]  # Caffe's order: by label, then score
    model = ortops.convert(*SSD, target=target, input_shapes=x.shape)
    assert any(node.op_type == "PriorBox" for node in model.graph.node) == (target != "standard")
    for stock in (False, True):
        close(run(model, x, stock=stock)[0][0, 0], want[want[:, 2] > 0], 1e-4)
