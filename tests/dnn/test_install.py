"""Whole programs in a fresh interpreter: with OpenCV 4, with OpenCV 5, and with none."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from nets import PICTURE, SSD, YOLO

PROGRAM = """
import json, sys
import cv2
{line}
picture, *files = sys.argv[1:]
picture = cv2.imread(picture)

net = dnn.readNetFromCaffe(*files[:2])
net.setPreferableBackend(dnn.DNN_BACKEND_OPENCV)
net.setInput(dnn.blobFromImage(picture, 1.0, (128, 128)))
rows = net.forward()[0, 0]
seconds = net.getPerfProfile()[0] / cv2.getTickFrequency()

model = {model}(dnn.readNet(*files[2:4]))
model.setInputParams(1 / 255, (128, 128), swapRB=True)
labels, scores, boxes = model.detect(picture, 0.5, 0.4)

other = dnn.readNet(files[4])
assert type(other).__module__ == "cv2.dnn"
assert isinstance(net, cv2.dnn.Net) and isinstance(model, cv2.dnn.DetectionModel)
other.setInput(rows)
assert 0 < seconds < 60 and dnn.DNN_BACKEND_HALIDE == 1
assert dnn.DNN_LAYOUT_NHWC == 4
print(json.dumps([cv2.__version__, other.forward()[:, 1:3].tolist(), labels.tolist(),
                  scores.tolist(), (boxes / 640).tolist()]))
"""
WAYS = {
    "original": ("dnn = cv2.dnn", "cv2.dnn_DetectionModel"),
    "import": ("from ortops import dnn", "dnn.DetectionModel"),
    "install": ("import ortops; ortops.dnn.install(); dnn = cv2.dnn", "cv2.dnn_DetectionModel"),
}


def python(code, *arguments, interpreter=sys.executable, **environment):
    command = [interpreter, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    other = tmp_path_factory.mktemp("onnx") / "relu.onnx"
    text = (
        '<ir_version: 8, opset_import: ["": 13]> g (float[50,7] x) => (float[50,7] y) {y=Relu(x)}'
    )
    onnx.save(onnx.parser.parse_model(text), other)

    def run(way, **environment):
        code = PROGRAM.format(line=WAYS[way][0], model=WAYS[way][1])
        return json.loads(python(code, PICTURE, *SSD, *YOLO, other, **environment))

    return run


@pytest.fixture(params=["4", "5"])
def opencv(request, tmp_path):
    """A major version, and the environment in which `import cv2` finds it."""
    if request.param == "4":
        return "4", {}
    if not (interpreter := os.environ.get("ORTOPS_OPENCV5_PYTHON")):
        pytest.skip("ORTOPS_OPENCV5_PYTHON names no interpreter with OpenCV 5")
    folder = Path(python("import cv2; print(cv2.__path__[0])", interpreter=interpreter))
    for part in [folder, *folder.parent.glob("opencv*.libs")]:  # without that environment's NumPy
        (tmp_path / part.name).symlink_to(part)
    return "5", {"PYTHONPATH": str(tmp_path)}


@pytest.mark.parametrize("way", ["import", "install"])
def test_one_line_keeps_a_program_working(way, opencv, program):
    version, *results = program(way, **opencv[1])
    assert version[0] == opencv[0]
    for got, want in zip(results, program("original")[1:], strict=True):
        np.testing.assert_allclose(got, want, atol=5e-3)


def test_nets_run_without_opencv():
    code = """if True:
        import sys, numpy
        sys.modules["cv2"] = None
        from ortops import dnn
        net = dnn.readNet(*sys.argv[1:])
        net.setInput(numpy.zeros((1, 3, 128, 128)))
        print(net.forward().shape, hasattr(dnn, "blobFromImage"))
    """
    assert python(code, *SSD) == "(1, 1, 50, 7) False"


def test_other_formats_work_as_before_install(opencv, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 13]> g (float[1,3,1,1] x) => (float[1,3,1,1] y)'
    onnx.save(onnx.parser.parse_model(text + "{y = Relu(x)}"), path := tmp_path / "relu.onnx")
    code = """if True:
        import abc, sys, cv2, numpy, ortops
        earlier = cv2.dnn.ClassificationModel(sys.argv[1])
        ortops.dnn.install()

        class Mine(cv2.dnn.ClassificationModel, abc.ABC):
            def classify(self, frame):
                return "mine", *super().classify(frame)

        for model in earlier, cv2.dnn_ClassificationModel(model=sys.argv[1]), Mine(sys.argv[1]):
            assert isinstance(model, cv2.dnn.ClassificationModel)
            assert not isinstance(model, cv2.dnn.DetectionModel)
            assert isinstance(model.setInputSize(1, 1), cv2.dnn.Model)
            print(model.classify(numpy.uint8([[[1, 9, 2]]])), end="")
        assert model.__class__ is Mine and not isinstance(earlier, Mine)
        assert isinstance(cv2.dnn.TextRecognitionModel(cv2.dnn.readNet(sys.argv[1])), cv2.dnn.Model)
    """
    assert python(code, path, **opencv[1]) == "(1, 9.0)(1, 9.0)('mine', 1, 9.0)"


def test_a_second_start_needs_neither_onnx_nor_the_converter(tmp_path):
    code = """if True:
        import sys, numpy
        from ortops import dnn
        for files in sys.argv[1:3], sys.argv[3:]:
            net = dnn.readNet(*files)
            net.setInput(numpy.full((1, 3, 128, 128), 0.5))
            print(net.getLayerNames(), net.forward().tolist(), net.getPerfProfile()[1].any())
        print(sorted({"onnx", "ortops.converter"} & set(sys.modules)))
    """
    cache = {"ORTOPS_CACHE": "on", "ORTOPS_CACHE_DIR": str(tmp_path)}
    cold, warm = (python(code, *SSD, *YOLO, **cache).splitlines() for _ in range(2))
    assert (warm[:2], warm[2], cold[2]) == (cold[:2], "[]", "['onnx', 'ortops.converter']")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_run_other_sizes_reload_and_exit():
    code = """if True:
        import multiprocessing, os, signal, sys, warnings, numpy
        from ortops import dnn
        warnings.filterwarnings("ignore", ".*fork")

        def run(side, net=None):
            signal.alarm(100)
            (net := net or first).setInput(numpy.zeros((1, 3, side, side)))
            return len(net.forward())

        first = dnn.readNet(*sys.argv[1:3])
        run(128)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(run, [128, 64]), flush=True)
        if not os.fork():
            first = dnn.readNet(*sys.argv[1:3])
            sys.exit(run(32) + run(32, dnn.readNet(*sys.argv[3:])))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(code, *YOLO, *SSD).splitlines() == ["[128, 32]", "9"]


APP = """
import multiprocessing, sys
{first}

def layers(files):
    from cv2.dnn import readNetFromDarknet
    return readNetFromDarknet.__module__, readNetFromDarknet(*files).getLayerNames()[0]

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv[1], sys.theirs, *layers(sys.argv[2:]), *pool.apply(layers, [sys.argv[2:]]))
    sys.exit(7)
"""


@pytest.mark.parametrize(
    ("program", "first"), [(["app.py"], "import cv2"), (["-m", "app"], "import ortops.dnn")]
)
def test_exec_runs_a_program_and_its_workers_unedited(program, first, tmp_path):
    (tmp_path / "app.py").write_text(APP.format(first=first))
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.theirs = 'kept'")
    command = [sys.executable, "-m", "ortops", "exec", *program, "--help", *YOLO]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.split() == ["--help", "kept", *["ortops.dnn.readers", "conv_0"] * 2]


@pytest.mark.parametrize(("files", "framework"), [(SSD, "caffe"), (YOLO, "darknet")])
def test_a_first_start_imports_only_its_own_front_end(files, framework):
    program = """
import sys, numpy
from ortops import dnn
net = dnn.readNet(*sys.argv[1:])
net.setInput(numpy.zeros((1, 3, 128, 128)))
net.forward()
print(*[name.split(".")[-2] for name in sys.modules if name.endswith(".forks")])
"""
    assert python(program, *files, ORTOPS_CACHE="off") == framework
