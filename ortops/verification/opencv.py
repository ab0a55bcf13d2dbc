"""OpenCV 4 as a reference."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ortops.converter import Array, Definition, Record

_EPSILON_GAP = np.float32(1e-5 - 1e-6)  # what Darknet adds to a variance, less what OpenCV adds
_VARIANCE_BLOB = {"convolutional": 3, "connected": 4}


def record_layers(
    net: Definition, blobs: Mapping[str, Sequence[Array]], inputs: Mapping[str, Array]
) -> dict[Record, Array]:
    """Return the first output of each layer that OpenCV has too."""
    try:
        import cv2
    except ImportError as error:
        raise ValueError(
            "there is no reference: give a recorded .npz, or install 'opencv-python-headless<5'"
        ) from error
    if not cv2.__version__.startswith("4."):
        raise ValueError(f"OpenCV {cv2.__version__} cannot read this model; give a recorded .npz")
    if not net.file.framework:
        raise ValueError("OpenCV needs the .prototxt too; give it, or a recorded .npz")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.1").write_text(net.file.text(), "utf-8")
        if net.weights_file:
            (folder / "model.2").write_bytes(_with_our_epsilon(net, net.weights_file.read(), blobs))
        np.savez(folder / "inputs.npz", np.array(list(inputs)), *inputs.values())
        worker = Path(__file__).with_name("opencv_worker.py")
        command = [sys.executable, "-P", str(worker), net.framework, name]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2] or "it crashed"
            raise ValueError(f"OpenCV cannot run this model ({reason}); give a recorded .npz")
        with np.load(folder / "results.npz") as results:
            keys = (r.name if net.framework == "caffe" else i for i, r in enumerate(net.layers))
            found = {f"layer:{key}": record for key, record in zip(keys, net.layers, strict=True)}
            return {record: results[key] for key, record in found.items() if key in results}


def _with_our_epsilon(
    net: Definition, weights: bytes, blobs: Mapping[str, Sequence[Array]]
) -> bytes | bytearray:
    """Raise a Darknet file's variances, so that OpenCV's batch norm divides as Darknet's does."""
    if net.framework != "darknet":
        return weights
    raised, position = bytearray(weights), 0
    for record in net.layers:
        own = blobs.get(record.name, ())
        if record.type in _VARIANCE_BLOB and len(own) == 5:
            scale, mean, variance = own[_VARIANCE_BLOB[record.type] - 2 :][:3]
            start = weights.find(
                found := scale.tobytes() + mean.tobytes() + variance.tobytes(), position
            )
            if start >= 0:
                position = start + len(found)
                raised[position - variance.nbytes : position] = (variance + _EPSILON_GAP).tobytes()
    return raised


def in_our_layout(record: Record, theirs: Array, ours: Array) -> Array:
    """Undo OpenCV's ways of presenting a result, which are no difference in substance."""
    if record.type == "DetectionOutput":  # it pads with rows of zeros
        rows = theirs[:, :, theirs[0, 0, :, 1:].any(axis=1)]
        return ours if not rows.size and (ours[..., 1] < 0).all() else rows
    if record.type in ("yolo", "region") and theirs.size == ours.size:
        theirs = theirs.reshape(ours.shape)  # it sets low class scores to zero
        dropped = (theirs == 0) & (np.arange(ours.shape[2]) >= 5)
        return np.where(dropped & ((ours < 0.21) | (record.type == "region")), ours, theirs)
    return theirs
