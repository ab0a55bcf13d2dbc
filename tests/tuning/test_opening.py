"""`ortops.InferenceSession` tunes a default file as it opens on the CPU, and only then."""

import json
import logging

import onnx
import onnxruntime as ort
import pytest
from nets import SSD, YOLO, close, noise

import ortops

FACES = b"""
input: "data" input_shape { dim: [1, 3, 24, 24] }
layer { name: "a" type: "Convolution" bottom: "data" top: "a"
        convolution_param { num_output: 8 kernel_size: 3 } }
layer { name: "b" type: "PReLU" bottom: "a" top: "b" }
layer { name: "c" type: "LRN" bottom: "b" top: "c" }
layer { name: "d" type: "Reorg" bottom: "c" top: "d" reorg_param { reorg_stride: 2 } }
"""
FEED = {"data": noise(1, 3, 24, 24)}


def convert(**options):
    blobs = {"a": [noise(8, 3, 3, 3), noise(8)], "b": [noise(8)]}
    return ortops.convert(FACES, blobs=blobs, **options)


@pytest.fixture
def options(tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    return options


def operators_run(session):
    session.run(None, FEED)
    with open(session.end_profiling()) as file:
        return {event["args"].get("op_name") for event in json.load(file)}


@pytest.mark.parametrize("form", ["path", "bytes", "proto"])
def test_the_session_is_tuned_and_the_model_is_not(form, options, tmp_path):
    model, path = convert(), tmp_path / "a.onnx"
    path.write_bytes(content := model.SerializeToString())
    given = {"path": path, "bytes": content, "proto": model}[form]
    session, stock = ortops.InferenceSession(given, options), ort.InferenceSession(content)
    assert not operators_run(session) & {"LRN", "PRelu"}
    close(session.run(None, FEED)[0], stock.run(None, FEED)[0], 1e-5)
    assert session.get_modelmeta().custom_metadata_map == stock.get_modelmeta().custom_metadata_map
    assert path.read_bytes() == model.SerializeToString() == content
    assert {"LRN", "PRelu", "Reorg"} <= {node.op_type for node in model.graph.node}


def test_the_python_ops_still_run(options):
    pytest.importorskip("onnxruntime_extensions")
    assert "Reorg" in operators_run(ortops.InferenceSession(convert(), options))


@pytest.mark.parametrize("reason", ["asked", "level", "saved", "foreign", "overridable", "gpu"])
def test_the_model_runs_as_it_stands(reason, options, tmp_path, monkeypatch):
    model = convert()
    if reason == "level":
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    elif reason == "saved":
        options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    elif reason == "foreign":
        model.producer_name = "other"
    elif reason == "overridable":
        [weight] = (x for x in model.graph.initializer if x.name == "a/weight")
        model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, 1, weight.dims))
    session = ortops.InferenceSession(model, options, tune=reason != "asked")
    if reason == "gpu":
        monkeypatch.setattr("ortops.session.prefers_bodies", lambda *_: True)
        session.set_providers(["CPUExecutionProvider"])
    assert "LRN" in operators_run(session)


@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
@pytest.mark.parametrize("shape", [[2, 3, 128, 128], ["N", 3, "H", "W"]], ids=["fixed", "open"])
def test_whole_models_keep_their_interface_and_results(files, shape, caplog):
    model, feed = ortops.convert(*files, input_shapes=shape), {"data": noise(2, 3, 128, 128)}
    with caplog.at_level(logging.INFO, "ortops"):
        sessions = [ortops.InferenceSession(model, tune=tune) for tune in (True, False)]
    assert "untuned" not in caplog.text
    tuned, plain = ([str(x) for x in (*s.get_inputs(), *s.get_outputs())] for s in sessions)
    assert tuned == plain
    for got, expected in zip(*(session.run(None, feed) for session in sessions), strict=True):
        close(got, expected, 1e-4)


@pytest.mark.parametrize(
    ("side", "asked", "used"), [(24, 0, 1), (24, 2, 2), (402, 0, 0), ("S", 0, 0)]
)
def test_a_tiny_net_gets_one_thread_unless_the_user_chose(side, asked, used):
    options = ort.SessionOptions()
    options.intra_op_num_threads = asked
    session = ortops.InferenceSession(convert(input_shapes=[1, 3, side, side]), options)
    assert session.get_session_options().intra_op_num_threads == used
    assert options.intra_op_num_threads == asked


def test_a_damaged_file_gets_onnx_runtimes_own_error():
    with pytest.raises(Exception, match="INVALID_PROTOBUF"):
        ortops.InferenceSession(convert().SerializeToString()[:200])
