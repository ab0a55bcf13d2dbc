"""Smaller number formats. Inputs, outputs, box decoding and the custom ops stay float32."""

import logging

from ortops.converter.conversion import Conversion
from ortops.converter.passes.precision.drift import Baseline, describe
from ortops.converter.passes.precision.float16 import to_float16
from ortops.converter.passes.precision.int8 import to_int8
from ortops.converter.passes.precision.samples import Samples
from ortops.converter.passes.precision.storage import pack_weights, round_to_halves
from ortops.core.options import Options
from ortops.errors import ConversionError

__all__ = ["lower_precision", "pack_weights"]

log = logging.getLogger("ortops")
_COLLAPSED = 3  # times the tolerated drift


def lower_precision(conversion: Conversion, options: Options, *, half_arithmetic: bool) -> None:
    """Lower a float32 model's precision, and record how far its outputs moved."""
    if options.precision == "float32":
        return
    log.info("Running the model in float32")
    samples = Samples(conversion, options)
    baseline = Baseline(conversion.model, conversion.decoding, samples.for_comparing())
    if options.precision == "int8":
        drift = to_int8(conversion, samples, baseline, portable=options.target == "standard")
    else:
        log.info("Converting to float16")
        if half_arithmetic:
            to_float16(conversion.model, baseline.samples, for_gpu=options.tune == "gpu")
        round_to_halves(conversion.model.graph)
        drift = baseline.compare(conversion.model)
    lines = [  # the scores get their name later
        f"{'detections' if name == conversion.decoding.scores else name!r} {describe(figures)}"
        for name, figures in drift.figures.items()
    ]
    if drift.excess > _COLLAPSED:
        raise ConversionError(
            f"the results collapse in {options.precision}: {'; '.join(lines)}. Check the "
            "preprocessing and the calibration, or use a higher precision"
        )
    conversion.drift, conversion.speedup = drift.figures, drift.speedup
    for line in lines:
        log.info("%s", line)
