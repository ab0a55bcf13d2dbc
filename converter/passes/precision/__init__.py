"""Smaller number formats. Inputs, outputs, box decoding and the custom ops stay float32."""

import logging
from typing import Literal, TypeAlias

import onnx_ir as ir

from ortops.converter.passes.precision.drift import Baseline, describe
from ortops.converter.passes.precision.float16 import to_float16
from ortops.converter.passes.precision.int8 import to_int8
from ortops.converter.passes.precision.samples import Calibration, Samples, generated
from ortops.converter.passes.precision.storage import pack_weights, round_to_halves
from ortops.core.metadata import Metadata
from ortops.errors import ConversionError

__all__ = ["Calibration", "Precision", "check_calibration", "lower_precision", "pack_weights"]

Precision: TypeAlias = Literal["float32", "float16", "int8"]

log = logging.getLogger("ortops")
_COMPARED = 8  # samples on which the results are compared with float32's


def check_calibration(precision: Precision, calibration: Calibration | None) -> None:
    if precision == "float32" and calibration is not None:
        raise ConversionError("calibration goes with the precision int8, or float16")
    if precision == "int8" and calibration is None:
        raise ConversionError("int8 needs calibration: a folder of typical pictures")


def lower_precision(
    model: ir.Model,
    precision: Precision,
    calibration: Calibration | None,
    metadata: Metadata,
    *,
    for_cpu: bool = False,
) -> None:
    """Lower a float32 model's precision, and record in the metadata how far its outputs moved."""
    if precision == "float32":
        return
    log.info("Running the model in float32")
    given = generated(model, metadata) if calibration is None else calibration
    samples = Samples(given, model, metadata)
    baseline = Baseline(model, list(samples.take(_COMPARED)))
    if precision == "int8":
        to_int8(model, samples, baseline, metadata)
        samples.warn_if_raw()
    elif not for_cpu:  # a CPU has no fast float16 arithmetic, so there only the file is halved
        log.info("Converting to float16")
        to_float16(model, baseline.samples)
    round_to_halves(model.graph)
    log.info("Comparing the results with float32's")
    metadata.drift = baseline.drift(model, metadata, precision)
    for name, figures in metadata.drift.items():
        log.info("%r %s", name, describe(figures))
