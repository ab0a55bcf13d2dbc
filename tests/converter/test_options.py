"""An option is honoured or refused, and all of them together make a key."""

import pickle

import numpy as np
import pytest
from nets import YOLO

import ortops
from ortops.converter import Nms, Options, caffe_layer
from ortops.core.fingerprints import fingerprint
from ortops.core.metadata import Metadata


@pytest.mark.parametrize(
    "option",
    [
        {"nms": 0.5},
        {"nms": "false"},
        {"nms": {"score": 0.5}},
        {"nms": {"score_threshold": "0.5"}},
        {"preprocess": "letterbox"},
        {"preprocess": {"align_corners": "no"}},
        {"preprocess": {"size": [4.5, 4]}},
        {"labels": {"circle", "square", "triangle"}},
        {"labels": {1: "circle", 2: "square", 3: "triangle"}},
        {"outputs": [3]},
        {"input_shapes": "1,3,64,64"},
        {"blobs": {"conv_0": "weights.npy"}},
        {"opset": "18"},
        {"opset": 17.5},
        {"tune": True},
        {"dialect": "klingon"},
    ],
)
def test_an_option_of_another_type_is_refused(option):
    with pytest.raises(ortops.ConversionError, match=r"must|no setting"):
        ortops.convert(*YOLO, **option)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="Did you mean 'labels'"):
        ortops.convert(*YOLO, label=["a"])


@pytest.mark.parametrize("nms", [{"score_threshold": 0.5}, Nms(np.float32(0.5))])
def test_thresholds_in_any_form(nms):
    recorded = Metadata.of(ortops.convert(*YOLO, nms=nms, opset=np.int64(17))).options
    assert (recorded["nms"]["score_threshold"], recorded["opset"]) == (0.5, 17)


def test_the_key_follows_every_input(tmp_path):
    (names := tmp_path / "a.names").write_text("a")
    variants = [
        {},
        {"labels": names},
        {"nms": True},
        {"nms": Nms(0.3)},
        {"blobs": {"a": [np.zeros(2000)]}},
        {"blobs": {"a": [np.eye(1, 2000, 1000)[0]]}},
        {"preprocess": {"mean": 1}},
        {"input_shapes": [1, 3, 8, 8]},
    ]
    keys = [Options.of(**variant).key() for variant in variants]
    assert keys == [pickle.loads(pickle.dumps(Options.of(**v))).key() for v in variants]
    names.write_text("b")
    keys.append(Options.of(labels=names).key())
    caffe_layer("KeyedLayer")(lambda x: x)
    keys.append(Options.of().key())
    assert len(set(keys)) == len(keys)


def test_plugins_that_differ_only_in_what_they_enclose():
    def scaling(factor):
        return lambda x: x * factor

    assert fingerprint(scaling(2)) == fingerprint(scaling(2)) != fingerprint(scaling(3))
