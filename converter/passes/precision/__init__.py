"""Smaller number formats. Inputs, outputs, box decoding and the custom ops stay float32."""

import logging

from ortops.converter.conversion import Conversion
from ortops.converter.passes.precision.drift import Baseline, describe
from ortops.converter.passes.precision.float16 import to_float16
from ortops.converter.passes.precision.int8 import to_int8
from ortops.converter.passes.precision.samples import Samples
from ortops.converter.passes.precision.storage import pack_weights, round_to_halves
from ortops.core.options import Options

__all__ = ["lower_precision", "pack_weights"]

log = logging.getLogger("ortops")
_COMPARED = 8  # samples on which the results are compared with float32's


def lower_precision(conversion: Conversion, options: Options, *, half_arithmetic: bool) -> None:
    """Lower a float32 model's precision, and record how far its outputs moved."""
    model, precision, decoding = conversion.model, options.precision, conversion.decoding
    if precision == "float32":
        return
    log.info("Running the model in float32")
    samples = Samples(conversion, options)
    baseline = Baseline(model, list(samples.take(_COMPARED)))
    if precision == "int8":
        conversion.options["int8"] = to_int8(model, samples, baseline, decoding)
    elif half_arithmetic:
        log.info("Converting to float16")
        to_float16(model, baseline.samples)
    round_to_halves(model.graph)
    log.info("Comparing the results with float32's")
    conversion.drift = baseline.drift(model, decoding, precision)
    for name, figures in conversion.drift.items():
        log.info("%r %s", name, describe(figures))
