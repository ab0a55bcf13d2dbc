"""`DetectionModel` and its kin beside OpenCV 4's."""

import cv2
import pytest
from nets import SSD, YOLO, caffemodel, layer, noise, prototxt

from ortops import dnn

pytestmark = pytest.mark.filterwarnings("error")


def both(kind, *layers, shape=(1, 3, 24, 32)):
    convolution = "convolution_param { num_output: 5 kernel_size: 3 stride: 2 }"
    definition = prototxt(layer("Convolution", "maps", extra=convolution), *layers, shape=shape)
    weights = caffemodel({"maps": [noise(5, 3, 3, 3), noise(5)]})
    files = bytearray(definition), bytearray(weights)
    return [getattr(m, kind)(m.readNetFromCaffe(*files)) for m in (dnn, cv2.dnn)]


@pytest.mark.parametrize("thresholds", [(), (0.06, 0.4), (2,)])
def test_ssd(thresholds, picture, same):
    ours, theirs = (m.DetectionModel(*map(str, SSD)) for m in (dnn, cv2.dnn))
    same(ours.detect(picture[70:], *thresholds), theirs.detect(picture[70:], *thresholds))


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("thresholds", [(), (0.3, 0.01), (0.5, 0.4), (2, 0.4)])
def test_yolo(thresholds, across, picture, same, monkeypatch):
    ours, theirs = (m.DetectionModel(*map(str, YOLO)) for m in (dnn, cv2.dnn))
    for model in (ours, theirs):
        model.setInputParams(size=(128, 96), scale=1 / 255, swapRB=True)
        model.setNmsAcrossClasses(across)
    same(ours.getNmsAcrossClasses(), theirs.getNmsAcrossClasses())
    same(ours.predict(picture), theirs.predict(picture), 1e-2)
    # From the same rows, so that OpenCV's batch-norm epsilon cannot move a box by a pixel.
    monkeypatch.setattr(ours, "_predict", theirs.predict)
    same(ours.detect(picture, *thresholds), theirs.detect(picture, *thresholds))


@pytest.mark.parametrize("softmax", [False, True])
def test_classify(softmax, picture, same):
    pool = layer(
        "Pooling", "pool", "maps", extra="pooling_param { pool: AVE global_pooling: true }"
    )
    ours, theirs = both("ClassificationModel", pool)
    for model in (ours, theirs):
        model.setEnableSoftmaxPostProcessing(softmax)
        model.setInputScale(0.01).setInputMean((90, 100, 110)).setInputSwapRB(True)
        model.setInputCrop(True).setInputSize(20, 30)
    same(ours.classify(picture), theirs.classify(picture))
    same(ours.getEnableSoftmaxPostProcessing(), theirs.getEnableSoftmaxPostProcessing())


def test_segment_and_estimate(same):
    picture = noise(50, 70, 3, low=0, high=255).astype("u1")
    ours, theirs = both("SegmentationModel")
    same(ours.segment(picture), theirs.segment(picture))
    ours, theirs = both("KeypointsModel")
    threshold = float(ours.predict(picture)[0][0, :-1].max((1, 2)).mean())
    same(ours.estimate(picture, threshold), theirs.estimate(picture, threshold))


def test_refusals(picture):
    with pytest.raises(dnn.error, match="input size is not specified"):
        dnn.DetectionModel(*YOLO).detect(picture)
    with pytest.raises(dnn.error, match="not Convolution"):
        both("DetectionModel")[0].detect(picture)


def test_a_subclass_may_take_other_arguments(picture):
    class Shapes(dnn.DetectionModel):
        def __init__(self):
            super().__init__(*SSD)

    assert len(Shapes().detect(picture)[0]) == 6


@pytest.mark.parametrize("scale", [0.01, (0.01,), (0.01, 0, 0, 0), (0.01, 0.02, 0.03)])
def test_a_lone_scale_is_spread_over_the_channels(scale, picture, same):
    models = both("Model")
    for model in models:
        model.setInputScale(scale)
    same(*(model.predict(picture) for model in models))


def test_umat_frames(picture, same):
    frame = cv2.UMat(picture)
    ours, theirs = (m.DetectionModel(*map(str, SSD)) for m in (dnn, cv2.dnn))
    same(ours.detect(frame), theirs.detect(picture))
    ours, theirs = both("SegmentationModel")
    same(ours.segment(frame).get(), theirs.segment(picture))


def test_none_stands_for_the_default(picture, same):
    ours, theirs = (m.DetectionModel(*map(str, SSD)) for m in (dnn, cv2.dnn))
    for model in ours, theirs:
        model.setInputParams(None, (128, 128), mean=None, swapRB=None)
    same(found := ours.detect(picture, None, None), theirs.detect(picture, None, None))
    assert len(found[0])
