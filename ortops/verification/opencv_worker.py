"""Record every layer of a model in OpenCV 4. It runs alone, since OpenCV can crash on a model."""

import sys
from pathlib import Path

import cv2
import numpy as np

_ACTIVATIONS = ("ReLU", "Mish", "Swish", "Sigmoid", "TanH")


def record(framework: str, folder: Path) -> None:
    read = cv2.dnn.readNetFromCaffe if framework == "caffe" else cv2.dnn.readNetFromDarknet
    net = read(*(str(path) for path in sorted(folder.glob("model.*"))))
    net.enableFusion(False)
    net.enableWinograd(False)
    inputs, *arrays = np.load(folder / "inputs.npz").values()
    for name, values in zip(inputs.tolist(), arrays, strict=True):
        net.setInput(values, name if framework == "caffe" else "")
    types = {name: net.getLayer(net.getLayerId(name)).type for name in net.getLayerNames()}
    names = [name for name, kind in types.items() if kind != "Silence"]
    results, section = {}, 0
    for name, values in zip(names, net.forward(names), strict=True):
        # A Darknet section is several layers there, and its activation has the next number.
        if framework == "darknet" and (number := name.rpartition("_")[2]).isdecimal():
            section = int(number) - (types[name] in _ACTIVATIONS)
        results[f"layer:{name if framework == 'caffe' else section}"] = values
    np.savez(folder / "results.npz", **results)


if __name__ == "__main__":
    try:
        record(sys.argv[1], Path(sys.argv[2]))
    except cv2.error as error:
        sys.exit(" ".join(str(error.err or error).split()))
