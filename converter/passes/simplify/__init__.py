"""Rewrites that help in every runtime, one to a file."""

from ortops.converter.graph.rewriting import drop_identities, prune
from ortops.converter.passes.simplify.affine import fold_affine
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.converter.passes.simplify.symbols import name_sizes
from ortops.converter.passes.simplify.views import drop_round_trips

SIMPLIFY = (
    prune,  # first, since a dead reader would keep a layer from being fused
    fold_constants,  # before fold_affine, which needs constant scales
    fold_affine,
    drop_round_trips,
    name_sizes,
    drop_identities,  # last: the two before it leave some
)
