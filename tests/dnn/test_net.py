"""`Net` beside OpenCV 4's."""

import shutil

import cv2
import numpy as np
import pytest
from nets import SSD, YOLO, caffemodel, cfg, layer, noise, prototxt, weights_for

import ortops
from ortops import dnn

pytestmark = pytest.mark.filterwarnings("error")

CONVOLUTION = "convolution_param { num_output: 4 kernel_size: 3 }"
DEFINITION = prototxt(
    layer("Convolution", "first", tops="x", extra=CONVOLUTION),
    layer("ReLU", "relu", "x", "x"),
    layer("Slice", "halves", "x", "left right"),
    layer("Silence", "quiet", "left", ""),
    layer("Sigmoid", "twin", "right", "a"),
    layer("TanH", "twin", "right", "b"),
    layer("InnerProduct", "dense", "b", "c", "inner_product_param { num_output: 2 }"),
)
WEIGHTS = caffemodel({"first": [noise(4, 3, 3, 3), noise(4)], "dense": [noise(2, 72), noise(2)]})
SECTIONS = cfg(
    "[convolutional] filters=4 size=3 pad=1 batch_normalize=1 activation=leaky",
    "[convolutional] filters=4 size=1 activation=mish",
    "[shortcut] from=-2 activation=relu",
    "[route] layers=-1 groups=2 group_id=1",
    "[maxpool] size=2 stride=2",
    "[upsample] stride=2",
    "[route] layers=-1,0",
    "[avgpool]",
    "[softmax]",
    "[cost]",
)


def both(definition, weights=b""):
    name = "readNetFromDarknet" if b"[net]" in definition else "readNetFromCaffe"
    return [getattr(m, name)(bytearray(definition), bytearray(weights)) for m in (dnn, cv2.dnn)]


def fed(nets, *arguments):
    for net in nets:
        net.setInput(*arguments)
    return nets


def contents(files):
    return [file.read_bytes() for file in files]


@pytest.mark.parametrize(
    "files",
    [contents(SSD), contents(YOLO), (DEFINITION, WEIGHTS), (SECTIONS, weights_for(SECTIONS))],
    ids=["ssd", "yolo", "caffe", "darknet"],
)
def test_layers_have_opencvs_names_ids_and_types(files, same):
    ours, theirs = both(*files)
    queries = "getLayerNames getUnconnectedOutLayers getUnconnectedOutLayersNames getLayerTypes"
    for query in [*queries.split(), "empty"]:
        same(getattr(ours, query)(), getattr(theirs, query)())
    for name in [*theirs.getLayerNames(), "_input"]:
        assert ours.getLayerId(name) == (number := theirs.getLayerId(name))
        assert ours.getLayer(number).type == theirs.getLayer(number).type
    assert ours.getLayerId("data") == theirs.getLayerId("data") == -1


@pytest.mark.parametrize(
    "names", [(), ("",), ("x",), ("relu",), ("halves",), ("quiet",), (["twin_1", "x", "x"],), ([],)]
)
def test_forward_takes_layer_names(names, same):
    ours, theirs = fed(both(DEFINITION, WEIGHTS), noise(2, 3, 8, 8))
    same(ours.forward(*names), theirs.forward(*names))


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((None,), {}),
        ((None, "halves"), {}),
        (([], "halves"), {}),
        ((["halves", "x"], None), {}),
        ((), {"outputName": "halves"}),
        ((), {"outputBlobs": None}),
        ((), {"outputBlobs": None, "outputName": "halves"}),
        ((), {"outBlobNames": ("halves", "dense")}),
    ],
)
def test_each_overload_of_forward(args, kwargs, same):
    ours, theirs = fed(both(DEFINITION, WEIGHTS), noise(2, 3, 8, 8))
    same(ours.forward(*args, **kwargs), theirs.forward(*args, **kwargs))


def test_umats(same):
    nets = fed(both(DEFINITION, WEIGHTS), cv2.UMat(noise(1, 3, 8, 8)))
    same(*(net.forward() for net in nets))
    same(*(net.forward(["dense"], [cv2.UMat()])[0].get() for net in nets))
    same(*(net.forward([cv2.UMat()], "dense")[0].get() for net in nets))


def test_forward_and_retrieve_gives_every_top(same):
    ours, theirs = fed(both(DEFINITION, WEIGHTS), noise(1, 3, 8, 8))
    names = ["x", "halves"]
    same(ours.forwardAndRetrieve(names), theirs.forwardAndRetrieve(names))


def test_every_stage_of_a_darknet_section_can_be_read(same):
    files, x = (SECTIONS, weights_for(SECTIONS)), noise(2, 3, 12, 8)
    ours, _ = fed(both(*files), x)
    for name in ours.getLayerNames():
        _, theirs = fed(both(*files), x)
        theirs.enableFusion(False)  # once fused, OpenCV returns other values for inner layers
        same(ours.forward(name), theirs.forward(name))


@pytest.mark.parametrize(
    ("dtype", "scale", "mean"), [("u1", 0.5, (1, 2, 3)), ("f8", 2, 7), ("f4", 1, (3, 2, 1, 0))]
)
def test_set_input_scales_a_copy(dtype, scale, mean, same):
    x = noise(1, 3, 8, 8, low=0, high=9).astype(dtype)
    ours, theirs = fed(both(DEFINITION, WEIGHTS), x.copy(), "data", scale, mean)
    want = theirs.forward("x")
    ours.setInput(x, "data", scale, mean)
    x[:] = 0
    same(ours.forward("x"), want)


def test_several_inputs(same):
    nets = both(b'input: "a" input: "b"' + layer("Concat", "joined", "a b").encode())
    nets[0].setInput(noise(1, 2, 3, 3))
    with pytest.raises(dnn.error, match="the input 'b' is not set"):
        nets[0].forward()
    for size in (3, 5, 4):
        fed(nets, noise(1, 2, size, size), "a")
        ours, theirs = fed(nets, noise(1, size, size, size, seed=1), "b")
        same(ours.forward(), theirs.forward())


@pytest.mark.parametrize(("batch", "field"), [(1, b""), (3, b""), (1, b"clip: 1")])
def test_detection_output_is_sorted_and_padded(batch, field, picture, same):
    definition, weights = contents(SSD)
    definition = definition.replace(b"keep_top_k", field + b" keep_top_k")
    pictures = [picture[70:, 70:], picture * 0, picture[::-1]][:batch]
    ours, theirs = fed(both(definition, weights), cv2.dnn.blobFromImages(pictures, 1, (128, 128)))
    same(ours.forward(), theirs.forward())
    assert (ours.forward()[..., 3:].min() < 0) != bool(field)
    _, theirs = both(definition, weights)  # with nothing found, OpenCV repeats its last rows
    fed([ours, theirs], np.zeros((batch, 3, 128, 128)))
    same(ours.forward(), theirs.forward())


@pytest.mark.parametrize(("batch", "size"), [(1, (128, 128)), (2, (160, 96))])
def test_yolo_rows(batch, size, picture, same):
    blob = cv2.dnn.blobFromImages([picture] * batch, 1 / 255, size, swapRB=True)
    ours, theirs = fed(both(*contents(YOLO)), blob)
    names = [name for name in theirs.getLayerNames() if name.startswith("yolo")]
    same(ours.forward(names), theirs.forward(names), 1e-2)  # its batch norm has another epsilon


@pytest.mark.parametrize(
    "head",
    [
        "[region] coords=4 softmax=1 thresh=.3",
        "[yolo] mask=0,1 nms_threshold=.3",
        "[yolo] mask=0,1",
    ],
)
def test_heads_suppress_where_opencvs_do(head, same):
    anchors = "2,3,3,2" if "region" in head else "3,4,4,3"
    definition = cfg(
        "[convolutional] filters=14 size=1 activation=linear",
        f"{head} classes=2 num=2 anchors={anchors}",
    )
    weights = weights_for(definition)[:20] + noise(14 * 4).tobytes()
    ours, theirs = fed(both(definition, weights), noise(2, 3, 8, 8))
    same(ours.forward("permute_1"), theirs.forward("permute_1"))
    same(ours.forward(), theirs.forward())


def test_blobs_fill_gaps_in_the_weights_file(same):
    nets = fed(both(DEFINITION, caffemodel({"dense": [noise(2, 72), noise(2)]})), noise(1, 3, 8, 8))
    assert nets[0].getLayer("x").blobs == ()
    with pytest.raises(dnn.error, match="no weights for it"):
        nets[0].forward()
    for net in nets:
        net.getLayer(net.getLayerId("x")).blobs = [noise(4, 3, 3, 3)]
    same(nets[0].forward(), nets[1].forward())


@pytest.mark.parametrize(
    ("files", "names"),
    [((DEFINITION, WEIGHTS), ["x"]), ((SECTIONS, weights_for(SECTIONS)), ["conv_0", "conv_1"])],
    ids=["caffe", "darknet"],
)
def test_blobs_can_be_read_and_changed(files, names, same):
    ours, theirs = fed(both(*files), noise(1, 3, 8, 8))
    for name in theirs.getLayerNames():
        same(ours.getLayer(name).blobs, theirs.getLayer(name).blobs)
    before = ours.forward(names[-1])
    for net in (ours, theirs):
        for name in names:
            net.setParam(name, 0, net.getParam(name) * 2)
    same(ours.forward(names[-1]), theirs.forward(names[-1]))
    assert not np.allclose(ours.forward(names[-1]), before)


def test_perf_profile_has_a_time_for_each_layer():
    ours, theirs = fed(both(*contents(YOLO)), noise(1, 3, 128, 128))
    ours.forward(), theirs.forward()
    (total, layers), (their_total, their_layers) = ours.getPerfProfile(), theirs.getPerfProfile()
    assert type(total) is type(their_total)
    assert (layers.shape, layers.dtype) == (their_layers.shape, their_layers.dtype)
    assert layers.sum() == pytest.approx(total)
    types = np.array([ours.getLayer(name).type for name in ours.getLayerNames()])
    assert (layers[types == "Convolution"] > 0).all() and not layers[types == "BatchNorm"].any()


@pytest.mark.parametrize(("framework", "files"), [("caffe", SSD), ("darknet", YOLO)])
def test_every_way_to_read(framework, files, tmp_path, same):
    definition, weights = (shutil.copy(file, tmp_path) for file in files)
    text, binary = contents(files)
    read = getattr(dnn, f"readNetFrom{framework.title()}")
    nets = [
        read(definition, weights),
        read(*files),
        read(np.frombuffer(text, np.uint8), bufferModel=binary),
        dnn.readNet(definition, weights),
        dnn.readNet(model=weights, config=definition, framework=framework),
        dnn.readNet(framework, np.frombuffer(binary, np.uint8), bytearray(text)),
    ]
    shutil.rmtree(tmp_path)
    first, *others = (net.forward() for net in fed(nets, noise(1, 3, 64, 64)))
    for result in others:
        same(result, first, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.forward("first"), "OpenCV calls it 'x'"),
        (lambda net: net.forward("rellu"), "Did you mean 'relu'"),
        (lambda net: net.forward(), "call setInput first"),
        (lambda net: net.setInput(noise(1), "date"), "no input is named 'date'"),
        (lambda net: net.setInput(None), "must be an array"),
        (lambda net: net.getLayer(-1), "no layer has the id -1"),
        (lambda net: fed([net], noise(1, 3, 9, 9))[0].forward(), "layer 'dense'"),
        (lambda _: dnn.Net().forward(), "empty"),
        (lambda _: dnn.readNetFromCaffe("absent.prototxt"), "cannot read it"),
        (lambda _: dnn.readNetFromDarknet(""), "no definition"),
    ],
)
def test_errors_are_opencvs_and_ours(call, message, capfd):
    with pytest.raises(cv2.error, match=message) as caught:
        call(dnn.readNetFromCaffe(DEFINITION, WEIGHTS))
    assert isinstance(caught.value, ortops.ConversionError)
    assert capfd.readouterr() == ("", "")


def test_results_outlive_later_calls():
    net = dnn.readNetFromCaffe(prototxt(layer("Dropout", "unchanged")))
    inputs = [noise(1, 3, 8, 8, seed=seed) for seed in range(3)]
    np.testing.assert_array_equal([fed([net], x)[0].forward() for x in inputs], inputs)


@pytest.mark.parametrize(
    "call",
    [
        lambda net, _: fed([net], noise(1, 3, 8, 8))[0].forward("absent"),
        lambda net, _: net.forward(),
        lambda net, _: fed([net], noise(1, 3, 20, 20))[0].forward(),
        lambda net, _: net.getLayer("absent"),
        lambda net, _: net.getLayer(77),
        lambda net, _: net.getParam("x", 5),
        lambda net, _: net.setInput(noise(1), "absent"),
        lambda net, _: fed([net], noise(1, 3, 8, 8))[0].forwardAsync(),
        lambda net, _: net.getInputDetails(),
        lambda net, _: net.getOutputDetails(),
        lambda net, _: net.addLayer("x", "ReLU", cv2.CV_32F, {}),
        lambda _, module: module.readNetFromCaffe("absent"),
        lambda _, module: module.readNetFromDarknet("absent"),
    ],
)
def test_errors_carry_opencvs_codes(call):
    ours, theirs = both(DEFINITION, WEIGHTS)
    with pytest.raises(cv2.error) as their_error:
        call(theirs, cv2.dnn)
    code = their_error.value.code
    with pytest.raises(cv2.error) as our_error:
        call(ours, dnn)
    with pytest.raises(cv2.error):  # it leaves its own fields on the class
        cv2.resize(np.zeros((0, 0), np.uint8), (2, 2))
    assert (our_error.value.code, our_error.value.err) == (code, str(our_error.value))


def test_it_passes_for_opencvs_and_has_its_methods():
    net = dnn.readNet(*SSD)
    assert isinstance(net, cv2.dnn_Net) and isinstance(net, dnn.Net)
    assert isinstance(net.getLayer(1), cv2.dnn.Layer)
    assert isinstance(cv2.dnn.Net(), dnn.Net)
    assert [name for name in dir(cv2.dnn.Net) if not hasattr(net, name)] == []


def test_a_bare_crop_starts_at_the_corner_though_heds_fork_would_shift_it(same):
    padded = "pooling_param { pool: MAX kernel_size: 3 pad: 2 }"
    definition = prototxt(layer("Pooling", "wide", extra=padded), layer("Crop", "y", "wide data"))
    same(*(net.forward() for net in fed(both(definition), noise(1, 3, 8, 8))))


def test_a_misspelt_key_warns_each_net_once():
    definition = cfg("[convolutional] filters=1 size=1 activaton=linear")
    weights = weights_for(cfg("[convolutional] filters=1 size=1"))
    for _ in range(2):
        net = dnn.readNetFromDarknet(definition, weights)
        with pytest.warns(ortops.ConversionWarning, match="activaton") as caught:
            for side in 4, 5:
                fed([net], noise(1, 3, side, side))[0].forward()
        assert [warning.filename for warning in caught] == [__file__]


def test_loosely_typed_arguments_mean_what_they_do_in_opencv(same):
    results = []
    for module in dnn, cv2.dnn:
        net = module.readNet(*map(str, SSD))
        for call, argument in (net.setInput, "text"), (net.forward, 0), (net.getLayer, np.ones(1)):
            with pytest.raises(cv2.error):
                call(argument)
        net.setInput(noise(1, 3, 128, 128), None, None, None)
        first = next(filter(lambda each: each.blobs, map(net.getLayer, net.getLayerNames())))
        last = net.getLayerNames()[-1].encode()
        results.append((net.forward(last).shape, net.getParam(first.name, None), first.empty()))
    same(*results)
