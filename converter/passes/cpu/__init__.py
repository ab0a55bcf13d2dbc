"""Rewrites that pay on ONNX Runtime's CPU provider, one to a file."""

import onnx_ir as ir

from ortops.converter.graph.nodes import static_sizes
from ortops.converter.graph.rewriting import drop_identities
from ortops.converter.passes.bodies import inline_bodies, inline_plainly
from ortops.converter.passes.cpu.batches import with_batch_unrolled
from ortops.converter.passes.cpu.broadcasts import expand_constants
from ortops.converter.passes.cpu.concats import split_concats
from ortops.converter.passes.cpu.deconvolution import split_deconvolutions
from ortops.converter.passes.cpu.groups import merge_groups
from ortops.converter.passes.cpu.heads import merge_heads
from ortops.converter.passes.cpu.lrn import expand_lrn
from ortops.converter.passes.cpu.nchwc import enlarge_gates, fuse_activations
from ortops.converter.passes.cpu.nhwc import convert_to_nhwc
from ortops.converter.passes.cpu.padding import pad_channels
from ortops.converter.passes.cpu.pointwise import merge_pointwise
from ortops.converter.passes.cpu.pools import cascade_pools, pool_early
from ortops.converter.passes.cpu.powers import expand_powers
from ortops.converter.passes.cpu.prelu import expand_prelu
from ortops.converter.passes.cpu.softmax import expand_softmax
from ortops.converter.passes.cpu.subsampling import subsample_early
from ortops.converter.passes.cpu.top_k import gather_before_decoding

_REWRITES = (
    # These settle which convolutions there are, and so come before padding and layout.
    subsample_early,
    cascade_pools,
    drop_identities,  # those that the pools leave would hide producers from what follows
    pool_early,  # before expand_prelu, whose sums it could not pass
    merge_pointwise,
    expand_softmax,
    split_deconvolutions,
    merge_heads,
    expand_prelu,  # before pad_channels, which can pad its expansion but not a PRelu
    merge_groups,  # likewise: only dense convolutions bound a padded stretch
    pad_channels,  # before convert_to_nhwc, whose costs count the padded channels
    convert_to_nhwc,
    drop_identities,
    # These take what stayed in NCHW; convert_to_nhwc would not recognise their results.
    expand_lrn,
    expand_powers,  # after both kinds of LRN, which end in a Pow
    split_concats,
    fuse_activations,  # after split_concats, which makes sums of convolutions
    enlarge_gates,
    gather_before_decoding,
    expand_constants,  # after gather_before_decoding, which leaves fewer rows to expand to
)
rewrite_for_cpu = with_batch_unrolled(_REWRITES)


def _inline_if_fixed(model: ir.Model) -> bool:
    """Priors of a fixed size become constants, which the rewrites can read."""
    custom = (x for node in model.graph if node.domain for x in node.outputs)
    return all(static_sizes(x) is not None for x in custom) and inline_bodies(model)


PASSES = (_inline_if_fixed, rewrite_for_cpu, inline_plainly)
