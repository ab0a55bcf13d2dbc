"""OpenCV 4 as a reference, and the places where it is known to differ from the originals."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ortops.converter import Array, Definition, Record

# A layer type, the keys that bring the difference about (none: any use), and what OpenCV does.
KNOWN_DIFFERENCES = (
    ("convolutional maxpool", "stride_x stride_y", "It ignores stride_x and stride_y"),
    ("convolutional maxpool", "antialiasing", "It ignores antialiasing"),
    ("convolutional Deconvolution", "dilation", "It ignores dilation"),
    ("convolutional", "share_index", "It ignores share_index, and so misreads the weights"),
    ("maxpool", "maxpool_depth", "It ignores maxpool_depth"),
    ("maxpool", "", "Its size does not default to the stride"),
    ("reorg Reorg", "reverse", "It ignores reverse"),
    ("shortcut", "weights_type", "It ignores shortcut weights, and so misreads the weights"),
    ("shortcut", "", "It adds only the first source"),
    ("softmax", "", "It normalises along channels, not over the whole map"),
    ("PriorBox", "img_size img_h img_w", "It ignores img_size, img_h and img_w"),
    ("PriorBox", "", "It clips by default, and does not truncate sizes to whole pixels"),
    ("DetectionOutput", "eta", "It keeps more boxes than eta allows"),
    ("DetectionOutput", "objectness_score", "It gives other rows for RefineDet's five bottoms"),
    ("Convolution", "pad_w pad_h", "It ignores pad_w or pad_h given alone"),
    ("Convolution", "group", "It is wrong for a 3x3 depthwise kernel on a 1x1 map"),
    ("Pooling", "pad_w pad_h", "It keeps the last window on an axis without padding"),
    ("InnerProduct", "transpose", "It is wrong with transpose"),
    ("Scale", "bias_term", "It is wrong for two bottoms with a bias"),
    ("LRN", "", "It is wrong with k, and with the default parameters"),
    ("MVN", "eps", "It is wrong with a large eps"),
    ("Log", "base scale shift", "It is wrong with base, scale or shift"),
    ("Axpy", "", "It scales the third bottom instead of the second"),
)
EPSILON_DIFFERENCE = "Its batch norm adds 1e-6 to the variance, where Darknet adds 1e-5"


def record_layers(net: Definition, inputs: Mapping[str, Array]) -> dict[Record, Array]:
    """Return the first output of each layer that OpenCV has too."""
    try:
        import cv2
    except ImportError as error:
        raise ValueError(
            "there is no reference: give a recorded .npz, or install 'opencv-python-headless<5'"
        ) from error
    if not cv2.__version__.startswith("4."):
        raise ValueError(f"OpenCV {cv2.__version__} cannot read this model; give a recorded .npz")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.1").write_text(net.file.text(), "utf-8")
        if net.weights_file:
            (folder / "model.2").write_bytes(net.weights_file.read())
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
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


def known_difference(record: Record, earlier: Sequence[Record], error: float | None) -> str | None:
    """Name the known fault of OpenCV's that would explain a first divergence at this layer."""
    matches = [
        (bool(needs), text)
        for types, needs, text in KNOWN_DIFFERENCES
        if record.type in types.split() and (not needs or record.has(*needs.split()))
    ]
    specific = next((text for keyed, text in matches if keyed), None)
    # The epsilon's error is small and grows from layer to layer, so it can surface anywhere.
    drifts = any("batch_normalize" in other.fields for other in (*earlier, record))
    if (
        not specific
        and drifts
        and error is not None
        and (error < 0.01 or record.has("batch_normalize"))
    ):
        return EPSILON_DIFFERENCE
    return specific or next((text for _, text in matches), None)
