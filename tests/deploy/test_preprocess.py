import json

import cv2
import numpy as np
import pytest
from nets import (
    PICTURE,
    SAMPLES,
    SSD,
    YOLO,
    blob,
    cfg,
    close,
    iou,
    layer,
    noise,
    prototxt,
    run,
    shape_of,
)

import ortops
from ortops.converter import Preprocess
from ortops.core.pictures import read_picture

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 21, 34, 3), np.uint8)


def fed(preprocess, pixels=PIXELS, shape=(1, 3, 8, 12), **options):
    """Return what a Caffe net would be fed, as [H, W, C]."""
    text = prototxt(layer("Dropout", "seen"), shape=shape)
    if not isinstance(preprocess, Preprocess):
        preprocess = {"mean": 0} | ({} if preprocess is True else preprocess)
    return run(ortops.convert(text, preprocess=preprocess, **options), pixels)[0][0].transpose(
        1, 2, 0
    )


def resized(width, height):
    return cv2.resize(PIXELS[0].astype(np.float32), (width, height))


def test_caffe_takes_bgr_with_mean_and_scale():
    got = fed({"mean": [10, 20, 30], "scale": 0.5})
    close(got, (resized(12, 8)[..., ::-1] - [10, 20, 30]) * 0.5, 1e-3)


@pytest.mark.parametrize("order", [{"channels": "rgb"}, {"picture": "bgr"}])
def test_channel_order(order):
    close(fed(Preprocess(mean=0, **order)), resized(12, 8), 1e-3)


def test_a_grey_net_gets_the_luminance():
    close(
        fed(True, shape=(1, 1, 8, 12))[..., 0],
        cv2.cvtColor(resized(12, 8), cv2.COLOR_RGB2GRAY),
        1e-3,
    )


def test_letterbox_and_crop_keep_the_aspect():
    boxed = fed({"resize": "letterbox", "channels": "rgb"}, shape=(1, 3, 12, 12))
    close(boxed, np.pad(resized(12, 7), [(2, 3), (0, 0), (0, 0)], constant_values=127.5), 1e-3)
    cropped = fed({"resize": "crop", "channels": "rgb"}, shape=(1, 3, 12, 12))
    close(cropped, resized(19, 12)[:, 3:15], 1e-3)


def test_darknet_aligns_corners_and_scales_to_one():
    model = ortops.convert(cfg("[empty]", shape=(3, 11, 12)), preprocess={"resize": "stretch"})
    close(run(model, PIXELS)[0], PIXELS[:, ::2, ::3].transpose(0, 3, 1, 2) / 255)


def test_a_symbolic_net_resizes_to_its_declared_or_a_given_size():
    assert fed(True, input_shapes=["N", 3, "H", "W"]).shape == (8, 12, 3)
    assert fed({"size": (5, 6)}, input_shapes=["N", 3, "H", "W"]).shape == (5, 6, 3)
    close(fed({"channels": "rgb"}, shape=(1, 3, 1, 1)), PIXELS[0])


def test_a_mean_picture_is_cropped_to_the_centre(tmp_path):
    (path := tmp_path / "mean.binaryproto").write_bytes(blob(mean := noise(1, 3, 10, 16) * 99))
    close(fed(True) - fed({"mean": path}), mean[0, :, 1:9, 2:14].transpose(1, 2, 0), 1e-3)


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_boxes_refer_to_the_original_picture(files, resize):
    model = ortops.convert(*files, nms=True, preprocess={"resize": resize, "mean": 0})
    assert shape_of(model.graph.input[0]) == [1, "image_height", "image_width", 3]
    pixels = read_picture(PICTURE)
    rows = run(model, pixels[None], stock=True)[0][0, 0]
    boxes = rows[rows[:, 2] > 0.5, 3:] * np.tile(pixels.shape[1::-1], 2)
    for truth in json.loads((SAMPLES / "shapes.json").read_text()):
        assert max(iou(box, np.array(truth["box"])) for box in boxes) > 0.7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"maen": 1}, "Did you mean 'mean'"),
        ({"resize": "fit"}, "one of stretch, letterbox, crop"),
        ({"mean": [1, 2]}, "the net has 3 channels"),
        ({"scale": float("nan")}, "finite"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ortops.ConversionError, match=cause):
        fed(settings)
