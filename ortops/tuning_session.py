"""The public session. It tunes a converted file as it opens on the CPU, and so sits above both."""

from __future__ import annotations

import gc
import io
import logging
import math
from typing import TYPE_CHECKING, Any

import onnxruntime as ort

from ortops import session
from ortops.core.metadata import Metadata

if TYPE_CHECKING:
    import onnx

_PRODUCER = b"\x12\x06ortops"  # `producer_name`, which follows the IR version in a file
_MANY_WEIGHTS = 2**24
log = logging.getLogger("ortops")


class InferenceSession(session.InferenceSession):
    """ONNX Runtime's session with the Python ops registered, and safe from their failures.

    `model` is a path, a file's content or a ModelProto. `backend` is where the kernels run.
    On the CPU, a model that ortops converted gets the rewrites of `tune="cpu"` in memory, unless
    `tune` is False.
    """

    _model_path: Any
    _model_bytes: Any

    def __init__(self, model: Any, *args: Any, tune: bool = True, **kwargs: Any) -> None:
        if not isinstance(tune, bool):
            raise TypeError(f"tune must be True or False, not {tune!r}")
        self._tune = tune
        super().__init__(model, *args, **kwargs)

    def _create_inference_session(self, *args: Any, **kwargs: Any) -> None:
        options = self._sess_options
        asked, options.intra_op_num_threads = options.intra_op_num_threads, self._threads
        try:
            super()._create_inference_session(*args, **kwargs)
        finally:
            options.intra_op_num_threads = asked  # The session has a copy.
        # A change of providers starts from the model as it was given, which may be just a path.
        path = self._given if isinstance(self._given, str) else None
        self._model_path, self._model_bytes = path, None if path else self._given

    def _prepare(
        self, source: str | bytes, options: ort.SessionOptions, providers: Any
    ) -> str | bytes:
        self._given, self._threads = source, options.intra_op_num_threads
        # The rewrites count on ONNX Runtime's own, and stay out of a GPU and of a saved model.
        optimizing = options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        if self._tune and optimizing and not session.prefers_bodies(options, providers):
            try:
                tuned, self._threads = _tuned(source, self._threads)
                if tuned:
                    if sum(math.prod(x.dims) for x in tuned.graph.initializer) > _MANY_WEIGHTS:
                        gc.collect()  # frees the original's, before serialising copies them twice
                    source = tuned.SerializeToString()
            except Exception:  # it runs as it stands, or ONNX Runtime says what is wrong with it
                log.info("The model was left untuned", exc_info=True)
        return super()._prepare(source, options, providers)


def _tuned(source: str | bytes, threads: int) -> tuple[onnx.ModelProto | None, int]:
    with open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
        if _PRODUCER not in file.read(16):
            return None, threads
        import onnx

        file.seek(0)
        model = onnx.ModelProto.FromString(file.read())
    graph, converted = model.graph, Metadata.of(model).options
    inputs = {x.name for x in graph.input}  # a weight among them may change from run to run
    if (
        converted.get("tune")
        or converted.get("precision") != "float32"
        or not any(node.op_type.startswith("Conv") for node in graph.node)
        or any(x.data_location or x.name in inputs for x in graph.initializer)
    ):
        return None, threads
    from ortops.converter import tune_for_session

    return tune_for_session(model, threads)
