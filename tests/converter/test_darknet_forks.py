"""How a Darknet fork is recognised, and what is refused. tests/reference has their results."""

import io
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from nets import NAMES, PICTURE, YOLO, cfg, close, command, darknet_weights, noise, run, weights_for
from reference.cases import CASES

import ortops
from ortops.core.metadata import Metadata
from ortops.inspection import inspect_legacy

HEAD = "[conv] filters=6 size=1 activation=linear [yolo] classes=1 anchors=2,2 mask=0"
BY_NAME = {case.name.removeprefix("darknet/"): case for case in CASES}


def refusal(*files, **options):
    with pytest.raises(ortops.ConversionError) as caught:
        ortops.convert(*files, **options)
    return str(caught.value)


def converted(name, **options):
    case = BY_NAME[name]
    return ortops.convert(case.definition, case.weights(), **options)


@pytest.mark.parametrize(
    ("name", "dialect", "evidence"),
    [
        ("wongkinyiu", "wongkinyiu", "activation=silu"),
        ("spurslipu", "spurslipu", "[se]"),
        ("eriklindernoren", "eriklindernoren", "conv_0"),
        ("complex-yolo", "complex_yolo", "three numbers"),
        ("pjreddie-recurrent", "pjreddie", "0.2.0"),
        ("sowson-yolo4", "sowson", "lelu"),
    ],
)
def test_the_evidence_is_recorded(name, dialect, evidence):
    [(chosen, reason)] = Metadata.of(converted(name)).dialects.items()
    assert chosen == dialect
    assert evidence in reason


def test_a_stock_net_has_no_dialect():
    assert not Metadata.of(ortops.convert(*YOLO)).dialects


@pytest.mark.parametrize(
    ("sections", "choices"),
    [
        ("[maxpool] size=2 stride=2,1", ["darknet_ocr", "alexeyab"]),
        ("[conv] filters=10 size=1,3", ["ultralytics", "alexeyab", "wongkinyiu"]),
        (f"[empty] [route_lhalf] layers=-1 {HEAD}", ["ultralytics", "alexeyab", "wongkinyiu"]),
        ("[conv] filters=8 [region] classes=1 coords=6", ["singleshotpose", "pjreddie"]),
        ("[conv] size=3 stride_h=2", ["alexeyab"]),
        ("[conv] size=3 stride=2,1", ["alexeyab"]),
        ("[conv] size=3 ksize_w=1", ["alexeyab"]),
        ("[upsample] mode=bilinear", ["alexeyab"]),
    ],
)
@pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")
def test_where_two_meanings_fit_the_user_chooses(sections, choices):
    message = refusal(cfg(sections), stand_in_weights=True)
    assert [part.split('"')[0] for part in message.split('dialect="')[1:]] == choices
    for dialect in choices:
        assert not inspect_legacy(cfg(sections), dialect=dialect).problems


def test_naming_alexeyab_overrules_a_header():
    text = cfg("[conv] filters=6 activation=linear [region] classes=1")
    values = noise(24)
    files = [darknet_weights(values, version) for version in ((0, 2, 0), (0, 2, 5))]
    x = noise(1, 3, 8, 8)
    (own,), (other,) = (run(ortops.convert(text, file), x) for file in files)
    assert not np.allclose(own, other)
    close(run(ortops.convert(text, files[0], dialect="alexeyab"), x)[0], other)


def test_a_contrastive_loss_is_no_output():
    text = cfg(HEAD, "[route] layers=0 [contrastive] classes=1 temperature=1 yolo_layer=-2")
    assert [y.name for y in ortops.convert(text, weights_for(text)).graph.output] == ["yolo_1"]


def test_a_lone_cfg_needs_no_side_files():
    with pytest.warns(ortops.ConversionWarning, match="with trained weights, the tree 9k.tree"):
        ortops.convert(cfg("[softmax] tree=9k.tree"), stand_in_weights=True)
    assert "the tree 9k.tree must be" in refusal(cfg("[softmax] tree=9k.tree"))


def test_verify_knows_that_opencv_has_no_dialects():
    pytest.importorskip("cv2")
    case = BY_NAME["ultralytics"]
    files = case.definition, case.definition.with_suffix(".weights")
    result = command("verify", *files, "--dialect", "ultralytics", status=1)
    assert "dialect ultralytics" in " ".join(result.output.split())


def test_a_trainer_prepares_pictures_in_its_own_way():
    settings = Metadata.of(ortops.convert(*YOLO, dialect="ultralytics")).preprocess
    assert (settings["resize"], settings["fill"]) == ("letterbox", 114)


def test_a_trainer_applies_no_activation_that_it_lacks():
    text = cfg("[conv] activation=relu")
    assert "applies none" in refusal(text, weights_for(text), dialect="ultralytics")


def test_weights_that_a_trainer_does_not_save_are_asked_for():
    text = cfg("[conv] filters=2 activation=linear [implicit_add] filters=2 [route] layers=0")
    text += b"[shift_channels]\nfrom=1\n"
    weights = darknet_weights(np.zeros(8))
    assert "give the .pt checkpoint" in refusal(text, weights)
    model = ortops.convert(text, weights, blobs={"implicit_add_1": [np.float32([3, 4])]})
    close(run(model, noise(1, 3, 8, 8))[0][0, :, 0, 0], [3, 4])


def test_trained_weights_need_the_file_of_anchors():
    case = BY_NAME["rotate-yolov3-attention"]
    assert "anchors.txt must be" in refusal(case.definition.read_bytes(), case.weights())


def test_a_head_of_more_than_boxes_is_not_suppressed():
    metadata = Metadata.of(converted("complex-yolo", labels=["car", "bike"]))
    assert (metadata.task, metadata.coordinates, metadata.classes) == ("other", 6, 2)
    with pytest.raises(ortops.ConversionError, match="6 coordinates"):
        converted("complex-yolo", nms=True)


def test_a_checkpoint_does_not_tell_its_trainer():
    with pytest.raises(ortops.ConversionError, match='dialect="ultralytics" or'):
        ortops.convert(cfg(HEAD), BY_NAME["spurslipu-checkpoint"].weights())


@pytest.mark.parametrize("name", ["ultralytics-checkpoint", "wongkinyiu-yolor"])
def test_a_checkpoint_that_is_cut_or_another_nets(name):
    case, options = BY_NAME[name], {"dialect": "ultralytics"}
    assert "truncated or damaged" in refusal(case.definition, case.weights()[:-200], **options)
    assert "belong to this definition" in refusal(cfg(HEAD), case.weights(), **options)


def test_a_checkpoint_is_never_run(tmp_path):
    class Folder:
        def __reduce__(self):
            return shutil.rmtree, (str(tmp_path),)

    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"model": Folder()}))
    assert "holds no state dict" in refusal(cfg(HEAD), content.getvalue())
    assert tmp_path.exists()


@pytest.mark.parametrize("shape", [[2, 3, 4, 5], ["N", 3, "H", "W"]])
def test_states_carry_over_between_calls(shape):
    model = converted("conv-lstm", input_shapes=shape)
    session, states = ortops.InferenceSession(model.SerializeToString()), Metadata.of(model).states
    assert list(states) == [x.name for x in model.graph.input[1:]]
    feeds = {x.name: np.zeros((2, x.shape[1], 4, 5), np.float32) for x in session.get_inputs()}
    results = []
    for _ in range(2):
        result, *following = session.run(["conv_lstm_1", *states.values()], feeds)
        feeds |= dict(zip(states, following, strict=True))
        results.append(result)
    assert not np.allclose(*results)
    close(results[1], feeds["conv_lstm_1_hidden_in"])


def test_a_state_follows_a_symbolic_size():
    text = cfg("[conv] size=3 stride=2 pad=1 [crnn] pad=1")
    model = ortops.convert(text, weights_for(text), input_shapes=["N", 3, "H", "W"])
    assert run(model, noise(2, 3, 9, 6), noise(2, 1, 5, 3))[1].shape == (2, 1, 5, 3)
    with pytest.raises(Exception, match="Reshape"):  # ONNX Runtime's errors share no base
        run(model, noise(2, 3, 9, 6), noise(2, 1, 1, 3))


def tree_net(folder, head, chances):
    (folder / "t.tree").write_text("animal -1\nplant -1\ndog 0\ncat 0\nfern 1\n")
    conv = f"[conv] filters={len(chances)} activation=linear"
    (folder / "t.cfg").write_bytes(cfg(conv, head, "tree=t.tree", shape=(3, 1, 1)))
    return folder / "t.cfg", darknet_weights([*np.log(chances), *[0] * 3 * len(chances)])


@pytest.mark.parametrize(
    ("dialect", "scores"),
    [(None, [0.99, 0.01, 0.891, 0.099, 0.01]), ("pjreddie", [0, 0, 0.891, 0.099, 0.01])],
)
def test_a_tree_is_multiplied_out_before_it_is_ranked(tmp_path, dialect, scores):
    files = tree_net(tmp_path, "[softmax]", [0.99, 0.01, 0.9, 0.1, 1])
    for model in files, [ortops.convert(*files, dialect=dialect)]:
        options = {"dialect": dialect} if model is files else {}
        close(ortops.load(*model, **options)(PICTURE).all_scores, scores)


def test_a_tree_gives_each_box_one_class(tmp_path):
    files = tree_net(tmp_path, "[region] classes=5", [1] * 5 + [0.99, 0.01, 0.9, 0.1, 1])
    for model in files, [ortops.convert(*files)], [ortops.convert(*files, nms=True)]:
        result = ortops.load(*model)(PICTURE)
        assert result.classes.tolist() == [2]
        close(result.scores, [0.891])
    assert not len(ortops.load(*files, score_threshold=0.6)(PICTURE).boxes)  # objectness is 0.5
    with pytest.raises(ortops.ConversionError, match="is fixed"):
        ortops.load(ortops.convert(*files, nms=True), score_threshold=0.1)


@pytest.mark.parametrize("named", ["data/obj.names", "/moved/away/obj.names", "data\\obj.names"])
def test_a_data_file_supplies_the_names(tmp_path, named):
    (tmp_path / "data").mkdir()
    shutil.copy(NAMES, tmp_path / "data/obj.names")
    (data := tmp_path / "data/obj.data").write_text(f"#names=x\nclasses = 3\nnames = {named}\n")
    assert Metadata.of(ortops.convert(*YOLO, labels=data)).labels == NAMES.read_text().split()
    command("convert", data, *YOLO, "-o", tmp_path / "out.onnx")
    assert ortops.load(tmp_path / "out.onnx").labels == NAMES.read_text().split()
    command("inspect", data, *YOLO)
    command("convert", data, *YOLO, "-o", data, status=1)


def test_a_data_file_cannot_name_just_any_file(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "private").write_text("a\nb\nc\n")
    (data := tmp_path / "model/obj.data").write_text("names = ../private\n")
    assert "must be a .names file" in refusal(*YOLO, labels=data)
    data.write_text("classes = 3\n")
    assert "has no line" in refusal(*YOLO, labels=data)
