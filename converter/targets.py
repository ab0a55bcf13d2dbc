"""For each destination: its passes, its precision policy and its opsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx

from ortops.converter.graph.models import ir_version_for
from ortops.converter.graph.rewriting import Pass
from ortops.converter.passes import cpu, gpu
from ortops.converter.passes.bodies import attach_bodies, inline_bodies, refuse_python_ops
from ortops.converter.passes.names import name_weights
from ortops.converter.passes.opsets import OLDEST, WORKING, lower_opset, stamp_ir_version
from ortops.converter.passes.portable import PORTABLE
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
    "standard": (inline_bodies, refuse_python_ops, *PORTABLE),
}
_ROUNDING = "s = Constant<value_float = 1.0>() q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)"


def destination(options: Options) -> Destination:
    tuning = _TUNINGS[options.tune]
    # Tuning reads plain weights, so they are packed after it.
    packing = [] if options.precision == "float32" else [pack_weights]
    # No other pass knows the old opsets.
    last = [name_weights, lower_opset(options.opset), stamp_ir_version]
    return replace(tuning, passes=[*tuning.passes, *packing, *_TARGETS[options.target], *last])


def check_opset(options: Options) -> None:
    opset = options.opset
    if opset < OLDEST or not _loads(opset):
        newest = next(filter(_loads, range(onnx.defs.onnx_opset_version(), 0, -1)))
        raise ConversionError(
            f"opset must lie between {OLDEST} and {newest}, the newest that this "
            f"ONNX Runtime loads, not {opset}"
        )
    if opset < WORKING and options.target != "standard":
        raise ConversionError(f"opset {opset} needs target='standard'; others start at {WORKING}")
    if opset < WORKING and options.precision == "int8":
        raise ConversionError(
            f"int8 needs opset {WORKING}, the first with a scale for each channel"
        )
    if options.precision == "int8" and not _loads(opset, _ROUNDING):
        newest = next(n for n in range(opset, 0, -1) if _loads(n, _ROUNDING))
        raise ConversionError(
            f"this ONNX Runtime has no QuantizeLinear at opset {opset}; int8 needs {newest} or less"
        )


def _loads(opset: int, body: str = "y = Identity(x)") -> bool:
    if opset <= 21 or opset > onnx.defs.onnx_opset_version():  # every supported release loads 21
        return opset <= 21
    from ortops.session import InferenceSession

    header = f'<ir_version: {ir_version_for(opset)}, opset_import: ["": {opset}]>'
    trial = onnx.parser.parse_model(f"{header} trial (float x) => (float y) {{{body}}}")
    try:
        InferenceSession(trial, providers=["CPUExecutionProvider"])
    except Exception:  # ONNX Runtime's errors share no narrower base
        return False
    return True
