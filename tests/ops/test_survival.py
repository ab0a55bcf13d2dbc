"""Each way in which a Python op can kill the process, tried in a process of its own."""

import sys

import pytest

pytest.importorskip("onnxruntime_extensions")

posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def test_a_kernels_exception_comes_back_from_every_run_method(child):
    child("""
        import queue

        def bound(session, feed):
            binding = session.io_binding()
            binding.bind_cpu_input("x", feed["x"])
            binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(ramp(1, 16, 2, 2)))
            session.run_with_iobinding(binding)
            return binding.copy_outputs_to_cpu()[0]

        def with_values(session, feed):
            value = ort.OrtValue.ortvalue_from_numpy(feed["x"])
            return session.run_with_ort_values(None, {"x": value})[0].numpy()

        def plain(session, feed):
            return session.run(None, feed)[0]

        for reshape in None, [1, 16, 2, 2]:
            for mode in ort.ExecutionMode.ORT_SEQUENTIAL, ort.ExecutionMode.ORT_PARALLEL:
                options = ort.SessionOptions()
                options.execution_mode = mode
                session = InferenceSession(reorg_model(reshape=reshape), options)
                for run in plain, bound, with_values:
                    error = failure(run, session, BAD)
                    assert type(error) is ValueError and "(1, 4, 5, 4)" in str(error), error
                    assert run(session, GOOD)[0, 0, 0, 1] == 2
                assert "shape" in str(failure(bound, session, {"x": ramp(1, 4, 8, 8)}))

                messages = queue.Queue()
                session.run_async(None, BAD, lambda _, __, message: messages.put(message), None)
                assert messages.get(timeout=60).startswith("ValueError: stride")
    """)


def test_whatever_a_users_function_raises_or_returns(child):
    child("""
        for error in KeyError("mine"), SystemExit(3), KeyboardInterrupt(), MemoryError():
            def throw(x):
                raise error
            assert failure(InferenceSession(layer_model("Bad", throw)).run, None, GOOD) is error

        for result in None, [1.0], "text", (), (ramp(1), ramp(1)), np.array([1j]), np.array(["a"]):
            session = InferenceSession(layer_model("Bad", lambda x: result))
            assert isinstance(failure(session.run, None, GOOD), TypeError | ValueError)

        model = layer_model("Bad", np.negative)
        model.graph.node[0].attribute[0].s = b"\\xff"
        assert "ASCII" in str(failure(InferenceSession, model))
    """)


def test_a_result_larger_than_its_declared_shape(child):
    child("""
        domain = ops.python_op("Grow", lambda x: np.tile(x, 50), 1, 1)
        nodes = [
            helper.make_node("Sin", ["x"], ["a"]),
            helper.make_node("Cos", ["a"], ["b"]),
            helper.make_node("Grow", ["b"], ["c"], domain=domain, params="{}"),
            helper.make_node("Constant", [], ["flat"], value_ints=[-1]),
            helper.make_node("Reshape", ["c", "flat"], ["y"]),
        ]
        claims = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 4, 4, 4]) for n in "abc"]
        model = build(nodes, {"x": "f4"}, {"y": "f4"}, value_info=claims).SerializeToString()
        for session in [InferenceSession(model), ort.InferenceSession(model, register())] * 3:
            assert session.run(None, GOOD)[0].size == 64 * 50
    """)


def test_a_plain_session_raises_on_bad_input_and_logs_the_cause(child):
    done = child("""
        model = reorg_model(reshape=[1, 16, 2, 2]).SerializeToString()
        session = ort.InferenceSession(model, register())
        assert "Reshape" in str(failure(session.run, None, BAD))
        assert session.run(None, GOOD)[0].shape == (1, 16, 2, 2)
    """)
    assert "Reorg failed: ValueError('stride" in done.stderr


def test_float16_is_a_load_error(child):
    child("""
        assert "float16" in str(failure(InferenceSession, reorg_model(dtype="float16")))
    """)


def test_registering_again_and_reloading(child):
    child("""
        import importlib, sys

        options = register()
        assert register(options) is options
        sessions = [InferenceSession(reorg_model(), options) for _ in range(2)]
        sessions.append(InferenceSession(reorg_model(), sessions[0].get_session_options()))
        names = [name for name in sys.modules if name.startswith(("ortops.ops", "ortops.session"))]
        for name in names:
            importlib.reload(sys.modules[name])
        sessions.append(sys.modules["ortops.session"].InferenceSession(reorg_model(), options))
        for name in [name for name in sys.modules if name.startswith("ortops")]:
            del sys.modules[name]
        sessions.append(importlib.import_module("ortops.session").InferenceSession(reorg_model()))

        for session in sessions:
            assert session.run(None, GOOD)[0].shape == (1, 16, 2, 2)
            assert type(failure(session.run, None, BAD)) is ValueError
    """)


@posix
@pytest.mark.parametrize(
    "kind", ["InferenceSession(model)", "ort.InferenceSession(model, options)"]
)
def test_a_signal_handlers_exception_is_raised_by_the_run(child, kind):
    """From the first run on. A handler runs once for each signal, and stays installed."""
    child(f"""
        import signal

        raised = []

        def handler(*_):
            raised.append([KeyboardInterrupt(), SystemExit(3), TimeoutError()][len(raised) % 3])
            raise raised[-1]

        def run_until_interrupted(seconds):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            while True:
                assert session.run(None, feed)[0].shape == (1, 256, 16, 16)

        nodes = [helper.make_node("Sin", ["x"], ["a"]), reorg_node("a", "b"), reorg_node("b")]
        model = build(nodes, dict(x="f4"), dict(y="f4")).SerializeToString()
        options, feed = register(backend="numpy"), dict(x=ramp(1, 16, 64, 64))
        session = {kind}
        signal.signal(signal.SIGALRM, handler)
        for i in range(300):
            assert failure(run_until_interrupted, 1e-4 + i * 3e-6) is raised[i]
            assert len(raised) == i + 1 and signal.getsignal(signal.SIGALRM) is handler
    """)


@posix
def test_a_storm_of_signals_in_a_plain_session(child):
    child("""
        import signal, sys

        def handler(_, frame):
            while frame:
                if frame.f_code.co_name == "dispatch":
                    hits.append(frame.f_lineno)
                    raise KeyboardInterrupt
                frame = frame.f_back

        def run():
            try:
                session.run(None, GOOD)
                len("")
            except BaseException:
                pass

        hits, session = [], ort.InferenceSession(reorg_model().SerializeToString(), register())
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 5e-5, 5e-5)
        while len(hits) < 2000:
            run()
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)


@posix
def test_a_forked_child_runs_frees_and_exits(child):
    child("""
        import gc, os, signal, sys

        options = ort.SessionOptions()
        options.intra_op_num_threads = 3
        nodes = [helper.make_node("MatMul", ["x", "x"], ["a"]), reorg_node("a")]
        model, feed = build(nodes, dict(x="f4"), dict(y="f4")), dict(x=ramp(1, 4, 128, 128) % 3)
        sessions = [InferenceSession(model, options, backend="numpy") for _ in range(3)]
        (expected,), _, _ = (session.run(None, feed) for session in sessions)
        if not os.fork():
            signal.alarm(60)
            sessions[1].set_providers(["CPUExecutionProvider"])
            sessions.append(InferenceSession(model, options))
            assert all((session.run(None, feed)[0] == expected).all() for session in sessions)
            del sessions[0]
            gc.collect()
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """)


def test_a_users_own_extension_op_still_runs(child):
    child("""
        from onnxruntime_extensions import onnx_op

        onnx_op(op_type="mine::Twice")(lambda x: 2 * x)
        nodes = [helper.make_node("Twice", ["x"], ["a"], domain="mine"), reorg_node("a")]
        session = InferenceSession(build(nodes, dict(x="f4"), dict(y="f4")))
        assert session.run(None, GOOD)[0].sum() == 2 * GOOD["x"].sum()
    """)


def test_runs_while_the_interpreter_exits(child):
    done = child("""
        import atexit, threading, time

        atexit.register(lambda: print(failure(session.run, None, GOOD)))
        inside = threading.Event()

        def slow(x):
            inside.set()
            time.sleep(0.3)
            print("finished")
            return x

        session = InferenceSession(layer_model("Slow", slow))
        threading.Thread(target=session.run, args=(None, GOOD), daemon=True).start()
        inside.wait()
    """)
    assert done.stdout == "finished\nPython ops cannot run while the interpreter is exiting\n"
