"""Settle how pictures are prepared: by the user's word, or else by the definition's."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ortops.converter.conversion import Conversion
from ortops.converter.graph import Array
from ortops.core.files import File
from ortops.core.preprocess import Preprocess
from ortops.errors import ConversionError

_PLAIN = {"resize": "stretch", "channels": "bgr", "picture": "rgb", "align_corners": False}
_COMMON = {
    "--mean 104,117,123": "most ImageNet classifiers, and VGG-SSD",
    "--mean 104,177,123": "the res10 face detector",
    "--mean 127.5 --scale 1/127.5": "MobileNet-SSD",
    "--mean 103.94,116.78,123.68 --scale 0.017": "MobileNet and DenseNet classifiers",
    "--scale 1/255": "pixels from 0 to 1",
    "--mean FILE.binaryproto": "a mean picture",
    "--mean 0": "raw pixels from 0 to 255",
}


def settle(conversion: Conversion, preprocess: Preprocess) -> dict[str, Any]:
    """Return the settings as plain data. They have a "mean" only if someone has said it."""
    known, given = dict(conversion.preprocess), preprocess.given
    if "resize" in given:  # that is the whole geometry
        for key in ("central_fraction", "crops_mean", "fill"):
            known.pop(key, None)
    settings: dict[str, Any] = _PLAIN | known | given
    if "scale" in given and "mean_file" not in known:
        settings.setdefault("mean", 0)
    if "mean" not in settings:
        return settings
    if isinstance(settings["mean"], Path | bytes):
        conversion.files.append(file := File(settings["mean"], "mean"))
        settings["mean"] = Preprocess(mean=_read_mean(file)).mean
    crop = settings.get("crops_mean")
    if crop and np.ndim(settings["mean"]) == 3:
        fraction = np.minimum(np.divide(crop, np.shape(settings["mean"])[1:]), 1)
        settings.setdefault("central_fraction", fraction.tolist())
    for key in ("crops_mean", "mean_file", "unclear"):
        settings.pop(key, None)
    return {"scale": 1} | settings


def check_known(settings: Mapping[str, Any], *, in_graph: bool = True) -> None:
    """A wrong mean gives confident nonsense, so it is never guessed."""
    if "mean" in settings:
        return
    cause = settings.get("unclear", "its definition does not say")
    if "mean_file" in settings:
        cause = f"its mean_file {settings['mean_file']} is not under its folder or the working one"
    keywords = '"mean": ..., "scale": ...' + ("" if in_graph else ', "in_graph": False')
    raise ConversionError(
        f"how were pictures fed to this net? {cause[0].upper()}{cause[1:]}. Look at its training "
        f"file or demo, and give --mean and --scale, or preprocess={{{keywords}}}:",
        *(f"  {flags:<43}{nets}" for flags, nets in _COMMON.items()),
    )


def _read_mean(file: File) -> Array:
    from ortops.converter.frontends.caffe.caffemodel import read_blob

    file.check_genuine()
    data = file.read()
    is_array = data.startswith(b"\x93NUMPY")
    mean = np.load(io.BytesIO(data)) if is_array else read_blob(data, file.name)
    # The metadata may hold it whole, and a thousandth of a grey level is plenty.
    digits = 3 if np.abs(mean).max(initial=0) > 2 else 6
    return np.asarray(mean[0] if mean.ndim == 4 else mean, float).round(digits)
