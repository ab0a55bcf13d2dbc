"""Rewrites that pay on ONNX Runtime's CPU provider."""

import onnx_ir as ir

from ortops.converter.targets import inline_bodies


def tune_for_cpu(model: ir.Model) -> None:
    inline_bodies(model)
