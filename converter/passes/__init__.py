"""Rewrites of a lowered graph, one to a file."""

import onnx_ir as ir

from ortops.converter.passes.affine import fold_affine
from ortops.converter.passes.constants import fold_constants
from ortops.converter.passes.identities import drop_identities
from ortops.converter.passes.rewriting import prune
from ortops.converter.passes.symbols import name_sizes
from ortops.converter.passes.views import drop_round_trips


def simplify(model: ir.Model) -> None:
    """Apply the rewrites that help in every runtime."""
    prune(model.graph)
    fold_constants(model)
    fold_affine(model)
    drop_round_trips(model)
    name_sizes(model)
    drop_identities(model)
