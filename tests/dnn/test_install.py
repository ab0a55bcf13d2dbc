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
assert type(other).__module__ == type(dnn.Model(other)).__module__ == "cv2.dnn"
other.setInput(rows)
assert 0 < seconds < 60 and dnn.DNN_BACKEND_HALIDE == 1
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
