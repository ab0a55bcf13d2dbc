"""Run a file in another runtime, in a process of its own: worker.py RUNTIME FOLDER OUTPUT...

The folder holds model.onnx and feeds-N.npz, and gets results-N.npz. Needs only NumPy and the
runtime.
"""

import sys
from pathlib import Path

import numpy as np

REFUSED = 3


def opencv(path, names):
    import cv2

    if not cv2.__version__.startswith("5."):
        sys.exit(f"this is OpenCV {cv2.__version__}, not 5")
    net = cv2.dnn.readNetFromONNX(path)

    def run(feeds):
        for name, x in feeds.items():
            net.setInput(x, name)
        return net.forward(names)

    return run


def openvino(path, names):
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO may send usage data
    import openvino as ov

    model = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda feeds: list(map(model(feeds).__getitem__, names))


if __name__ == "__main__":
    runtime, folder, *names = sys.argv[1:]
    try:
        run = {"opencv": opencv, "openvino": openvino}[runtime](f"{folder}/model.onnx", names)
        for path in sorted(Path(folder).glob("feeds-*.npz")):
            results = run(dict(np.load(path)))
            np.savez(path.with_name(path.name.replace("feeds", "results")), *results)
    except Exception as error:  # each runtime has its own kinds
        if isinstance(error, ImportError):
            raise
        print(error, file=sys.stderr)
        sys.exit(REFUSED)
