"""Rewrites that help in every runtime, one to a file."""

from ortops.converter.graph.rewriting import drop_identities, prune
from ortops.converter.passes.simplify.affine import fold_affine
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.converter.passes.simplify.pads import keep_margins_out_of_pools
from ortops.converter.passes.simplify.views import drop_round_trips

SIMPLIFY = (
    prune,  # first, since a dead reader would keep a layer from being fused
    fold_constants,  # before fold_affine, which needs constant scales
    fold_affine,
    drop_round_trips,
    drop_identities,  # drop_round_trips leaves some
    keep_margins_out_of_pools,  # last, since an Identity would hide the pool
)
