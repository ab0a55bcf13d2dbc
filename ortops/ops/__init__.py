"""The `ai.ortops` op domain: signatures, Python kernels and standard-ONNX bodies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ortops.ops import prior_box, reorg
from ortops.ops.op import DOMAIN, VERSION
from ortops.ops.python_layer import python_op

if TYPE_CHECKING:
    import onnx

__all__ = ["DOMAIN", "VERSION", "functions", "python_op"]

OLDEST_OPSET = 13
BUILT_IN = (*reorg.OPS, *prior_box.OPS)


def functions(opset: int) -> list[onnx.FunctionProto]:
    """The bodies of the domain's ops, for a model that imports standard opset `opset`."""
    import onnx.parser  # Sessions do without onnx, which is slow to import.

    if opset < OLDEST_OPSET:
        raise ValueError(f"the {DOMAIN} ops need opset {OLDEST_OPSET} or later, not {opset}")
    header = f'<domain: "{DOMAIN}", opset_import: ["": {opset}]>'
    return [onnx.parser.parse_function(header + op.BODY) for op in (reorg, prior_box)]
