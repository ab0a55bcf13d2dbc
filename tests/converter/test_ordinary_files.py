"""Files as people save them give the same graph as clean ones."""

import re

import pytest
from nets import SSD, YOLO, caffemodel, cfg, layer, noise, prototxt, weights_for

import ortops

EDITS = {
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "tabs": lambda text: text.replace(b"\n", b"\t\n\t"),
    "GBK": lambda text: "# 模型配置\n".encode("gbk") + text,
    "Latin-1": lambda text: text.replace(b"\n\n", "\n# größe\x85 x\n".encode("latin-1")),
    "comments after numbers": lambda text: re.sub(rb"(\d)\n", rb"\1 # was 7\n", text),
    "no final newline": bytes.rstrip,
    "letter case": lambda text: re.sub(rb"(?m)^\[\w+\]", lambda m: m[0].upper(), text),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_edited_text(files, edit):
    edited = EDITS[edit](files[0].read_bytes())
    assert ortops.convert(edited, files[1]).graph == ortops.convert(*files).graph


@pytest.mark.parametrize("suffixes", [(".TXT", ".backup"), (".pbtxt", ""), (".CFG", ".WEIGHTS")])
@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_names_order_and_argument_types_change_no_byte(files, suffixes, tmp_path):
    want = ortops.convert(*files).SerializeToString()
    text, weights = (tmp_path / f"mon modèle 模型{suffix}" for suffix in suffixes)
    text.write_bytes(files[0].read_bytes())
    weights.write_bytes(files[1].read_bytes())
    for pair in (
        (weights, text),
        (str(text), str(weights)),
        (weights.read_bytes(), text.read_bytes()),
    ):
        assert ortops.convert(*pair).SerializeToString() == want


@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "卷积"), ("gbk", r"\xbe\xed\xbb\xfd")])
def test_layer_names_beyond_ascii(encoding, name):
    stored = "卷积".encode(encoding)
    marker = b"@" * len(stored)
    text = prototxt(layer("PReLU", marker.decode())).replace(marker, stored)
    weights = caffemodel({marker.decode(): [noise(3)]}).replace(marker, stored)
    assert ortops.convert(text, weights).graph.output[0].name == name


@pytest.mark.filterwarnings("error")
def test_training_and_display_settings_pass_quietly():
    text = cfg(
        "[conv] filters=7 stopbackward=1 xnor=0",
        "[yolo] classes=2 jitter=.3 random=1",
        net="mosaic=1",
    )
    assert ortops.convert(text, weights_for(text)).graph.output[0].name == "yolo_1"
    extra = "param { lr_mult: 0 } propagate_down: false relu_param { engine: CUDNN }"
    assert ortops.convert(prototxt(layer("ReLU", "y", extra=extra))).graph.node[0].op_type == "Relu"
