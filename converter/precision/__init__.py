"""Smaller number formats."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import onnx_ir as ir

from ortops.converter.deploy.metadata import Metadata
from ortops.converter.legacy.files import Source
from ortops.errors import ConversionError

Precision: TypeAlias = Literal["float32"]
Calibration: TypeAlias = Source | Sequence[Source]


def lower_precision(
    model: ir.Model, precision: Precision, calibration: Calibration | None, metadata: Metadata
) -> ir.Model:
    if calibration is not None:
        raise ConversionError("calibration= goes with precision='int8' only")
    return model
