"""The public session. It tunes a converted file as it opens on the CPU, and so sits above both."""

from __future__ import annotations

import io
import logging
from typing import Any

import onnxruntime as ort

from ortops import session
from ortops.core.metadata import Metadata

_PRODUCER = b"\x12\x06ortops"  # `producer_name`, which follows the IR version in a file
log = logging.getLogger("ortops")


class InferenceSession(session.InferenceSession):
    """ONNX Runtime's session with the Python ops registered, and safe from their failures.

    `model` is a path, a file's content or a ModelProto. `backend` is where the kernels run.
    On the CPU, a model that ortops converted gets the rewrites of `tune="cpu"` in memory, unless
    `tune` is False.
    """

    def __init__(self, model: Any, *args: Any, tune: bool = True, **kwargs: Any) -> None:
        if not isinstance(tune, bool):
            raise TypeError(f"tune must be True or False, not {tune!r}")
        self._tune = tune
        super().__init__(model, *args, **kwargs)

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        stored = self._stored  # what suits the CPU would slow a GPU
        self._model_path, self._model_bytes = (
            (stored, None) if isinstance(stored, str) else (None, stored)
        )
        super().set_providers(providers, provider_options)

    def _prepare(
        self, source: str | bytes, options: ort.SessionOptions, providers: Any
    ) -> str | bytes:
        self._stored = source
        # The rewrites count on ONNX Runtime's own, and stay out of a GPU and of a saved model.
        optimizing = options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        if self._tune and optimizing and not session.prefers_bodies(options, providers):
            try:
                source = _tuned(source, options.intra_op_num_threads) or source
            except Exception:  # it runs as it stands, or ONNX Runtime says what is wrong with it
                log.info("The model was left untuned", exc_info=True)
        return super()._prepare(source, options, providers)


def _tuned(source: str | bytes, threads: int) -> bytes | None:
    with open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
        if _PRODUCER not in file.read(16):
            return None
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
        return None
    from ortops.converter import tune_for_session

    tuned = tune_for_session(model, threads)
    return None if tuned is None else bytes(tuned.SerializeToString())
