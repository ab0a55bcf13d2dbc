"""For each destination: its passes, its precision policy and its opsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx

from ortops import ops
from ortops.converter.graph.rewriting import Pass
from ortops.converter.passes import cpu, gpu
from ortops.converter.passes.bodies import attach_bodies, inline_bodies, refuse_python_ops
from ortops.converter.passes.names import name_weights
from ortops.converter.passes.precision import pack_weights
from ortops.core.options import Options, Target, Tune
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Destination:
    passes: Sequence[Pass] = ()
    half_arithmetic: bool = True  # or else float16 only halves the file


_TUNINGS: dict[Tune, Destination] = {
    None: Destination(),
    "cpu": Destination(cpu.PASSES, half_arithmetic=False),
    "gpu": Destination(gpu.PASSES),
}
_TARGETS: dict[Target, Sequence[Pass]] = {
    "onnxruntime": (attach_bodies,),
    "standard": (inline_bodies, refuse_python_ops),
}


def destination(options: Options) -> Destination:
    tuning = _TUNINGS[options.tune]
    # Tuning reads plain weights, so they are packed after it.
    packing = [] if options.precision == "float32" else [pack_weights]
    return replace(
        tuning, passes=[*tuning.passes, *packing, *_TARGETS[options.target], name_weights]
    )


def check_opset(opset: int) -> None:
    if opset < ops.OLDEST_OPSET or not _loads(opset):
        newest = next(filter(_loads, range(onnx.defs.onnx_opset_version(), 0, -1)))
        raise ConversionError(
            f"opset must lie between {ops.OLDEST_OPSET} and {newest}, the newest that this "
            f"ONNX Runtime loads, not {opset}"
        )


def _loads(opset: int) -> bool:
    if opset <= 21 or opset > onnx.defs.onnx_opset_version():  # every supported release loads 21
        return opset <= 21
    from ortops.session import InferenceSession

    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    trial = onnx.parser.parse_model(f"{header} trial (float x) => (float y) {{y = Identity(x)}}")
    try:
        InferenceSession(trial, providers=["CPUExecutionProvider"])
    except Exception:  # ONNX Runtime's errors share no narrower base
        return False
    return True
