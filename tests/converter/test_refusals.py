"""Each broken model is refused with its cause."""

import gzip
import io
import os
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from nets import SSD, YOLO, caffemodel, cfg, darknet_weights, layer, noise, prototxt, weights_for

import ortops


def refusal(*files, **options):
    with pytest.raises(ortops.ConversionError) as caught:
        ortops.convert(*files, **options)
    return str(caught.value)


def archive(kind):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as file:
            file.writestr("a", "b")
    else:
        with tarfile.open(fileobj=buffer, mode="w") as file:
            file.addfile(tarfile.TarInfo("a"))
    return buffer.getvalue()


@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda _: b"\n\n<!DOCTYPE html><html>", "web page"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (lambda _: archive("zip"), "zip archive"),
        (lambda _: archive("tar"), "tar archive"),
        (gzip.compress, "gzip archive"),
        (lambda _: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:600] + b"\xff" * 8 + data[608:], "NaN"),
    ],
)
def test_spoiled_weights(files, spoil, cause, tmp_path):
    (path := tmp_path / "spoiled").write_bytes(spoil(files[1].read_bytes()))
    message = refusal(files[0], path)
    assert cause in message
    assert str(path) in message


def test_the_other_frameworks_weights():
    assert "does not start like a Darknet" in refusal(YOLO[0], SSD[1])
    assert "not a Caffe binary" in refusal(SSD[0], YOLO[1])


def test_files_that_are_no_definition(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.cfg")
    assert "not a regular file" in refusal(tmp_path)
    assert "save it as UTF-8" in refusal(YOLO[0].read_text().encode("utf-16"), YOLO[1])
    assert "neither a Caffe" in refusal(b"classes=80\n")
    assert "solver" in refusal(b'net: "a.prototxt" base_lr: 0.1')
    assert "no weights file was given" in refusal(YOLO[0])
    assert "no weights file was given" in refusal(SSD[0])


TWO_LAYERS = cfg("[conv] filters=2", "[conv] filters=3")  # 8 and 9 weights


def test_darknet_weights_of_another_length():
    short = refusal(TWO_LAYERS, weights_for(TWO_LAYERS, extra=-3))
    assert (
        "14 weights, but the cfg needs 17; they ran out in layer 'conv_1' (<definition>:7)" in short
    )
    assert "too long: it holds 19 weights, but the cfg needs 17" in refusal(
        TWO_LAYERS, weights_for(TWO_LAYERS, extra=2)
    )


def test_a_cut_needs_only_the_weights_before_it():
    weights = weights_for(TWO_LAYERS, extra=-9)
    assert ortops.convert(TWO_LAYERS, weights, outputs=["conv_0"]).graph.output[0].name == "conv_0"
    assert "ran out in layer 'conv_0'" in refusal(TWO_LAYERS, weights[:-4], outputs=["conv_0"])


@pytest.mark.parametrize("classes", [1, 80])
def test_the_class_count_that_would_fit(classes):
    text = YOLO[0].read_bytes().replace(b"classes=3", b"classes=%d" % classes)
    assert f"set filters={2 * (classes + 5)} there, or classes=3 here" in refusal(text, YOLO[1])
    head = text.rindex(b"filters=16")
    text = text[:head] + text[head:].replace(b"16", b"%d" % (2 * (classes + 5)), 1)
    assert "They fit classes=3 exactly, with filters=16" in refusal(text, YOLO[1])


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ("[empty] [route] layers=-2", ":7: layer 'route_1' (route): layers: -2 is out of range"),
        ("[empty] [shortcut] from=1", ":7: layer 'shortcut_1' (shortcut): from: 1 is out of range"),
        ("[empty] [maxpool] stride=2 [route] layers=0,1", "[1,3,8,8] and [1,3,4,4] do not join"),
        ("[empty] [maxpool] stride_x=2 [shortcut] from=0", "do not join"),
        ("[orconv]", ":5: layer 'orconv_0' (orconv): this layer type is not supported"),
        (
            "[conv] activation=leeky",
            "'leeky' is unknown. Did you mean 'leaky'",
        ),
        ("[conv] coordconv=1", "coordconv: it changes the result"),
        ("[conv] activation=leaky#x", "reads the comment as part of 'leaky'"),
        ("[empty] [route] layers=-1#a,b", "comma in the comment"),
        ("[conv] filters=many", "'many' is not a number"),
        ("[conv] dontload=1", "leaves its weights random"),
        ("[conv] filters=4 groups=2", "3 channels cannot be divided into 2 groups"),
        ("[conv] size=3 dilation=2", "coherent only at an odd size with pad=1"),
        ("[reorg_old] [reorg]", "ambiguous"),
        ("[conv", ":5: '[conv' is not a [section] header"),
    ],
)
def test_broken_cfg(sections, cause):
    assert cause in refusal(cfg(sections), darknet_weights(np.ones(4)))


def test_a_key_that_darknet_ignores_gets_its_nearest_spelling():
    with pytest.warns(ortops.ConversionWarning, match=":6: .*ignores the key 'strid'.*'stride'"):
        ortops.convert(cfg("[maxpool] strid=2"))


CONV = "convolution_param { num_output: 2 kernel_size: 1 %s }"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            layer("ReLU", "y", "dtaa"),
            ":2: layer 'y' (ReLU): no earlier layer produces its bottom 'dtaa'. Did you mean",
        ),
        (layer("ReLU", "y") + layer("TanH", "z", tops="y"), "another layer produces its top 'y'"),
        (layer("Flatten", "y") + layer("Eltwise", "z", "data y"), "do not join"),
        (layer("LosslessPool", "y") + layer("ReLU", "z"), "(LosslessPool): this layer type is not"),
        (layer("ReLU", "y", "data data"), "cannot take 2 inputs"),
        (layer("Convolution", "conv", extra=CONV % "dilatoin: 2"), "'dilatoin' is unknown"),
        (
            layer("ReLU", "y", extra="quantization_param { bits: 2 }"),
            "'quantization_param' is unknown",
        ),
        (layer("Pooling", "y", extra="pooling_param { pool: AVG }"), "Did you mean 'AVE'"),
        (layer("Convolution", "conv", extra=CONV % "num_output: 3"), "given again"),
        (
            layer("Convolution", "conv", extra=CONV % "group: 1 kernel_size: 3"),
            "[2, 3, 1, 3], but <weights> has [2, 3, 1, 1]",
        ),
        (
            layer("Convolution", "conv", extra=CONV % "bias_term: false"),
            "takes 1 weight blobs, but 2",
        ),
        (layer("Convolution", "conv1", extra=CONV % ""), "has no weights for it"),
        (
            layer("Convolution", "c", extra=CONV % "weight_filler { type: 'xavier' }"),
            "has no weights for it",
        ),
        (layer("Scale", "s"), "has no weights for it"),
        (layer("ReLU", "y") + "layers { }", "mixes 'layer' and 'layers'"),
        ("layer { name: 'y'\n", "'}' that closes the block at line 2"),
    ],
)
def test_broken_prototxt(text, cause):
    assert cause in refusal(prototxt(text), caffemodel({"conv": [noise(2, 3, 1, 1), noise(2)]}))


def test_everything_unsupported_is_listed_at_once():
    lines = refusal(cfg("[orconv]", "[conv] coordconv=1 activation=spicy", "[dwt]")).split("\n")
    assert [line.split(":")[1] for line in lines] == ["5", "7", "8", "9"]
    text = prototxt(layer("Odd", "a"), layer("ReLU", "b", "a", extra="relu_param { x: 1 y: 2 }"))
    assert len(refusal(text).split("\n")) == 3


def test_a_python_layer_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "models_own_code.py").write_text("class Own: pass")
    monkeypatch.syspath_prepend(tmp_path)
    extra = "python_param { module: 'models_own_code' layer: 'Own' }"
    assert "(Python:Own): this layer type" in refusal(prototxt(layer("Python", "y", extra=extra)))
    assert "models_own_code" not in sys.modules
    call = "feat_stride: !!python/object/apply:print [1]"
    extra = f"python_param {{ layer: 'ProposalLayer' param_str: '{call}' }}"
    assert "cannot read param_str" in refusal(prototxt(layer("Python", "y", extra=extra)))


@pytest.mark.parametrize("name", ["../outside.tree", "link.tree", "pipe.tree", "absent.tree"])
def test_side_files_stay_under_the_cfgs_folder(name, tmp_path, monkeypatch):
    (folder := tmp_path / "model").mkdir()
    monkeypatch.chdir(folder)
    (tmp_path / "outside.tree").write_text("a -1\n")
    (folder / "link.tree").symlink_to(tmp_path / "outside.tree")
    os.mkfifo(folder / "pipe.tree")
    (folder / "a.cfg").write_bytes(cfg(f"[softmax] tree={name}", shape=(1, 1, 1)))
    assert "must be a regular file under the definition's folder" in refusal(folder / "a.cfg")


def test_names_cannot_steer_a_terminal():
    message = refusal(prototxt(layer("\\033[2J", "\\033]0;x\\007\\n")))
    assert message.isprintable()
    assert r"\x1b[2J" in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (cfg("[empty]") + b"#" * 2**23, "larger than the limit of 8 MiB"),
        (prototxt("a { " * 40), "nest deeper than the limit of 32"),
        (cfg("[empty] " * 50_001), "the limit is 50,000"),
        (prototxt(layer("ReLU", "data") * 50_001), "the limit is 50,000"),
        (
            prototxt(
                layer(
                    "DummyData", "y", "", extra="dummy_data_param { shape { dim: [99999, 99999] } }"
                )
            ),
            "the limit is 16,777,216",
        ),
        (cfg("[yolo] num=2000000000"), "the limit is 1,024"),
        (cfg("[lrn] " * 5, shape=(4096, 1, 1)), "the limit is 67,108,864"),
        (cfg("[conv] filters=100000 [conv] filters=100000"), "the cfg needs 10,000,500,000"),
    ],
    ids=["size", "nesting", "sections", "layers", "constant", "anchors", "constants", "weights"],
)
def test_limits(text, cause):
    weights = darknet_weights(np.ones(4)) if text.startswith(b"[") else None
    assert cause in refusal(text, weights)


@pytest.mark.parametrize(
    "option",
    [{"target": "gpu"}, {"tune": "tpu"}, {"precision": "int4"}, {"opset": 5}, {"opset": 99}],
)
def test_bad_options(option):
    assert refusal(*YOLO, **option).startswith(f"{next(iter(option))} must")


def test_a_wrong_length_is_named_even_if_it_spoils_a_later_layer_first():
    def net(classes):
        head = f"[conv] filters={classes + 5} [yolo] classes={classes}"
        return cfg("[empty]", head, "[route] layers=0 [conv] batch_normalize=1 filters=4", head)

    negative = darknet_weights(-np.ones((len(weights_for(net(7))) - 20) // 4))
    assert "They fit classes=7 exactly" in refusal(net(2), negative)
    assert "variance is negative" in refusal(net(7), negative)


def test_a_misspelt_key_is_reported_beside_the_refusal_that_it_causes():
    with pytest.warns(ortops.ConversionWarning, match="'fliters'.*'filters'"):
        assert "too long" in refusal(cfg("[conv] fliters=2"), darknet_weights(np.ones(8)))
