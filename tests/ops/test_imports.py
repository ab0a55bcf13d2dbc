"""What gets imported, and life without onnxruntime-extensions."""

import pytest


def test_a_session_imports_neither_onnx_nor_opencl(child):
    pytest.importorskip("onnxruntime_extensions")
    child(
        prelude="",
        code="""
        import sys, numpy as np
        from ortops.session import InferenceSession

        assert not [name for name in sys.modules if "onnxruntime_extensions" in name]
        session = InferenceSession("golden.onnx")
        feed = {"x": np.ones((1, 4, 2, 2), np.float32)}
        session.run(None, feed)
        assert "pyopencl" not in sys.modules
        assert "onnx" not in sys.modules or sys.platform == "win32"

        import onnxruntime_extensions  # The whole package can still follow.
        assert onnxruntime_extensions.get_library_path()
        assert session.run(None, feed)[0].sum() == 16
        """,
    )


def test_without_the_extensions_the_bodies_run(child):
    child("""
        import sys
        from ortops import kernels
        sys.modules["onnxruntime_extensions"] = None

        (y,) = InferenceSession(reorg_model()).run(None, GOOD)
        assert (y == kernels.reorg(GOOD["x"], 2)).all()
        for attempt in (
            register,
            lambda: InferenceSession(reorg_model(), backend="numpy"),
            lambda: InferenceSession(reorg_model(), backend="opencl"),
            lambda: InferenceSession(layer_model("Layer", np.negative)),
        ):
            error = failure(attempt)
            assert isinstance(error, ImportError) and "3.14" in str(error), error
    """)
