import json

import numpy as np
import onnxruntime as ort
import pytest

import ortops

INPUT = 'input: "x" input_shape { dim: [1, 3, 16, 16] }\n'


def layer(kind, name, bottoms, top, fields=""):
    listed = "".join(f'bottom: "{bottom}" ' for bottom in bottoms.split())
    return f'layer {{ name: "{name}" type: "{kind}" {listed} top: "{top}" {fields} }}\n'


def convolution(name, bottom, group=1, more=""):
    fields = f"convolution_param {{ num_output: 8 kernel_size: 3 pad: 1 group: {group} }} {more}"
    return layer("Convolution", name, bottom, name, fields)


def residual_net(depth):
    text, trunk = INPUT + convolution("stem", "x"), "stem"
    for i in range(depth):
        text += convolution(f"c{i}", trunk, group=1 + 7 * (i % 2))
        text += layer("BatchNorm", f"b{i}", f"c{i}", f"c{i}")
        text += layer("Scale", f"s{i}", f"c{i}", f"c{i}", "scale_param { bias_term: true }")
        text += layer("Eltwise", f"e{i}", f"{trunk} c{i}", trunk := f"e{i}")
    return text


def plain_cfg(depth):
    block = "[convolutional]\nfilters=8\nsize=3\npad=1\nbatch_normalize=1\nactivation=leaky\n"
    return "[net]\nwidth=16\nheight=16\nchannels=3\n" + block * depth


def run(model):
    session = ort.InferenceSession(model.SerializeToString())
    x = np.random.default_rng(1).random((1, 3, 16, 16), np.float32)
    return session.run(None, {session.get_inputs()[0].name: x})


@pytest.mark.parametrize("text", [residual_net(100), plain_cfg(150)], ids=["caffe", "darknet"])
def test_a_deep_net_stays_in_range(text):
    (y,) = run(ortops.convert(text.encode(), stand_in_weights=True))
    assert 0.1 < y.std() < 20


def test_the_file_is_marked_and_the_same_each_time():
    first, second = (ortops.convert(plain_cfg(2).encode(), stand_in_weights=True) for _ in "12")
    assert first == second
    options = next(entry.value for entry in first.metadata_props if entry.key == "ortops.options")
    assert json.loads(options)["stand_in_weights"] is True


def test_shared_and_supplied_weights_are_kept():
    shared = 'param { name: "w" } param { name: "b" }'
    text = INPUT + convolution("a", "x", more=shared) + convolution("b", "x", more=shared)
    text += convolution("own", "x")
    blobs = {"own": [np.zeros((8, 3, 3, 3)), np.full(8, 7)]}
    a, b, own = run(ortops.convert(text.encode(), stand_in_weights=True, blobs=blobs))
    assert a.any() and (a == b).all() and (own == 7).all()


def test_they_come_only_on_request_and_within_a_limit():
    text = INPUT + layer("InnerProduct", "f", "x", "f", "inner_product_param { num_output: 9 }")
    with pytest.raises(ortops.ConversionError, match="--stand-in-weights"):
        ortops.convert(text.encode())
    with pytest.raises(ortops.ConversionError, match="limit"):
        ortops.convert(text.replace("9", "99999999").encode(), stand_in_weights=True)
