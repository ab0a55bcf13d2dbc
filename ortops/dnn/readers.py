"""`readNet` and its kin, from paths or buffers."""

import os
from typing import Any, TypeGuard

from ortops.dnn import opencv
from ortops.dnn.held_files import HeldFile
from ortops.dnn.net import Net
from ortops.dnn.source import NetSource

_FRAMEWORKS = ("caffe", "darknet")
_SUFFIXES = (".prototxt", ".caffemodel", ".cfg", ".weights")


def readNetFromCaffe(
    prototxt: Any = None,
    caffeModel: Any = None,
    *,
    bufferProto: Any = None,
    bufferModel: Any = None,
) -> Net:
    return _read(prototxt, bufferProto, caffeModel, bufferModel)


def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Net:
    return _read(cfgFile, bufferCfg, darknetModel, bufferModel, code=opencv.PARSING)


def readNet(*args: Any, **kwargs: Any) -> Any:
    """Take (model, config, framework) as paths, or (framework, bufferModel, bufferConfig).

    A format other than Caffe's or Darknet's gives OpenCV's own net.
    """
    second = args[1] if len(args) > 1 else kwargs.get("bufferModel")
    from_buffers = second is not None and not _is_path(second)
    files = ("bufferModel", "bufferConfig") if from_buffers else ("model", "config")
    order = ("framework", *files) if from_buffers else (*files, "framework")
    given = dict(zip(order, args, strict=False)) | kwargs
    sources = [given.get(name) for name in files]
    framework = given.get("framework")
    ours = framework.lower() in _FRAMEWORKS if framework else any(map(is_legacy_file, sources))
    if ours or opencv.cv2 is None:
        return _read(*sources)
    return opencv.native("readNet")(*args, **kwargs)


def is_legacy_file(source: object) -> bool:
    return _is_path(source) and os.fspath(source).endswith(_SUFFIXES)


def _is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def _read(*given: Any, code: int = opencv.UNSPECIFIED) -> Net:
    sources = [os.fspath(s) if _is_path(s) else bytes(s) for s in given if s is not None]
    if not (sources := [source for source in sources if source]):
        raise opencv.error("no definition was given", code=code)
    with opencv.refusals_as_errors(code):
        return Net(NetSource(list(map(HeldFile, sources, ("definition", "weights")))))
