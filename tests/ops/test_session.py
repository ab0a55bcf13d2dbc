import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from ops.op_models import BAD, GOOD, build, layer_model, reorg_model, reorg_node

from ortops import kernels, ops
from ortops.session import InferenceSession, register

pytest.importorskip("onnxruntime_extensions")

EXPECTED = kernels.reorg(GOOD["x"], 2)


@pytest.mark.parametrize("reshape", [None, [1, 16, 2, 2]])
def test_a_model_is_a_path_bytes_or_a_proto(tmp_path, calls, reshape):
    model, path = reorg_model(reshape=reshape), tmp_path / "model.onnx"
    onnx.save(model, path)
    for source in (model, model.SerializeToString(), path, str(path)):
        session = InferenceSession(source, providers=["CPUExecutionProvider"])
        np.testing.assert_array_equal(session.run(output_names=["y"], input_feed=GOOD)[0], EXPECTED)
    assert len(calls) == 4


def test_external_data_is_found_when_the_op_is_last(tmp_path):
    nodes = [helper.make_node("Add", ["x", "w"], ["sum"]), reorg_node("sum")]
    weights = [numpy_helper.from_array(GOOD["x"], "w")]
    model = build(nodes, {"x": "float32"}, {"y": "float32"}, initializer=weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    (y,) = InferenceSession(tmp_path / "m.onnx").run(None, GOOD)
    np.testing.assert_array_equal(y, 2 * EXPECTED)


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="'cuda'"):
        InferenceSession(reorg_model(), backend="cuda")
    with pytest.raises(ValueError, match="'cuda'"):
        register(backend="cuda")
    with pytest.raises(TypeError, match="not int"):
        InferenceSession(3)
    with pytest.raises(Exception, match="NO_SUCHFILE"):
        InferenceSession(tmp_path / "absent.onnx")
    for content in (b"not a model", reorg_model().SerializeToString()[:-9]):
        with pytest.raises(Exception, match="INVALID_PROTOBUF"):
            InferenceSession(content)


def test_the_callers_options_keep_their_settings(calls):
    options = ort.SessionOptions()
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    session = InferenceSession(reorg_model(), options, backend="numpy")
    session.set_providers(["CPUExecutionProvider"])
    session.run(None, GOOD)
    assert calls == [("reorg", "numpy")]
    assert session.get_session_options().execution_mode == ort.ExecutionMode.ORT_SEQUENTIAL
    assert options.execution_mode == ort.ExecutionMode.ORT_PARALLEL
    assert options.enable_mem_reuse


def test_run_async_uses_the_sessions_backend(calls):
    results = queue.Queue()
    session = InferenceSession(reorg_model(), backend="numpy")
    session.run_async(None, GOOD, lambda *args: results.put(args), "tag")
    (y,), tag, message = results.get(timeout=60)
    np.testing.assert_array_equal(y, EXPECTED)
    assert (tag, message, calls) == ("tag", "", [("reorg", "numpy")])


def test_each_thread_gets_its_own_result_or_error():
    session = InferenceSession(reorg_model())
    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(session.run, None, feed) for feed in [GOOD, BAD] * 200]
    assert all(np.array_equal(run.result()[0], EXPECTED) for run in runs[::2])
    assert all(isinstance(run.exception(), ValueError) for run in runs[1::2])


def test_python_op_takes_params_and_several_arrays():
    def mix(a, b, *, gains, note):
        assert note == "é"
        return [a * gains[0], b * gains[1]]

    model = layer_model("Mix", mix, ("a", "b"), ("c", "d"), gains=[1234.5678, 2], note="é")
    c, d = InferenceSession(model).run(None, {"a": GOOD["x"], "b": BAD["x"]})
    np.testing.assert_array_equal(c, GOOD["x"] * 1234.5678)
    np.testing.assert_array_equal(d, BAD["x"] * 2)


def test_python_op_swaps_the_function_of_a_live_session():
    session = InferenceSession(layer_model("Swapped", np.negative))
    assert ops.python_op("Swapped", np.square, 1, 1) == "ai.ortops.python.Swapped.in1.out1"
    InferenceSession(layer_model("Swapped", np.add, ("a", "b")))
    np.testing.assert_array_equal(session.run(None, GOOD)[0], GOOD["x"] ** 2)


@pytest.mark.parametrize("args", [("a.b", 1, 1), ("", 1, 1), ("Fine", -1, 1), ("Fine", 1, 0)])
def test_python_op_refuses_a_bad_name_or_count(args):
    with pytest.raises(ValueError, match="Python op"):
        ops.python_op(args[0], np.negative, *args[1:])


def test_options_older_than_a_layer_are_explained():
    options = register()
    with pytest.raises(ValueError, match="'Late' was defined after"):
        InferenceSession(layer_model("Late", np.negative), options)


def test_a_stored_layer_needs_its_plugin_in_another_process(tmp_path, child):
    path = str(tmp_path / "model.onnx")
    onnx.save(layer_model("Plugged", np.negative), path)
    child(f"""
        message = str(failure(InferenceSession, {path!r}))
        assert "'Plugged'" in message and "plugin" in message
        ops.python_op("Plugged", np.negative, 1, 1)
        for session in InferenceSession({path!r}), ort.InferenceSession({path!r}, register()):
            assert (session.run(None, GOOD)[0] == -GOOD["x"]).all()
    """)


@pytest.mark.parametrize("registered", [False, True])
def test_an_accelerator_gets_the_bodies_unless_a_backend_is_named(calls, monkeypatch, registered):
    monkeypatch.setattr("ortops.session._HOST_PROVIDERS", set())  # The CPU stands in for a GPU.
    providers = [("CPUExecutionProvider", {})]
    mixed = layer_model("Before", np.negative, outputs=("a",))
    mixed = build([*mixed.graph.node, reorg_node("a")], {"x": "f4"}, {"y": "f4"})
    for model, sign in (reorg_model(), 1), (mixed, -1):
        session = InferenceSession(model, register() if registered else None, providers)
        np.testing.assert_array_equal(session.run(None, GOOD)[0], sign * EXPECTED)
    moved = InferenceSession(reorg_model())
    moved.set_providers(providers)
    moved.run(None, GOOD)
    assert calls == []
    InferenceSession(reorg_model(), None, providers, backend="numpy").run(None, GOOD)
    assert calls == [("reorg", "numpy")]


def test_an_optimized_file_opens_in_a_stock_session(tmp_path):
    for options in ort.SessionOptions(), register():
        options.optimized_model_filepath = path = str(tmp_path / "optimized.onnx")
        InferenceSession(reorg_model(reshape=[1, 16, 2, 2]), options)
        np.testing.assert_array_equal(ort.InferenceSession(path).run(None, GOOD)[0], EXPECTED)


def test_an_op_in_a_branch_cannot_overrun_a_bound_output(child):
    child("""
        branch = build([reorg_node(y="inner")], {}, dict(inner="f4")).graph
        node = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
        model = build([node, reorg_node(y="unused")], dict(c="?", x="f4"), dict(y="f4"))
        session = InferenceSession(model)
        binding = session.io_binding()
        binding.bind_cpu_input("c", np.array(True))
        binding.bind_cpu_input("x", GOOD["x"])
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(ramp(1, 16, 1, 1)))
        assert "shape" in str(failure(session.run_with_iobinding, binding))
    """)
