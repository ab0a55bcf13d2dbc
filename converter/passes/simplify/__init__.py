"""Rewrites of a lowered graph, one to a file."""

import onnx_ir as ir

from ortops.converter.graph.rewriting import prune
from ortops.converter.passes.simplify.affine import fold_affine
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.converter.passes.simplify.identities import drop_identities
from ortops.converter.passes.simplify.symbols import name_sizes
from ortops.converter.passes.simplify.views import drop_round_trips


def simplify(model: ir.Model) -> None:
    """Apply the rewrites that help in every runtime."""
    prune(model.graph)
    fold_constants(model)
    fold_affine(model)
    drop_round_trips(model)
    name_sizes(model)
    drop_identities(model)
